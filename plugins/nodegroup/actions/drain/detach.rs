//! Taking a pod from its ReplicaSet, so that its replacement starts, and giving it back.

use anyhow::Result;
use async_trait::async_trait;
use serde_json::json;
use teardown::Step;
use teardown::cluster::ApiError;
use teardown::object::Object;
use teardown::plan::{Effect, Verb};
use teardown::run::actions::{Edit, Patch};
use teardown::run::{Action, Context, Outcome};

use crate::model::{DETACHED, HASH, Pod};

const PUT_BACK: Verb = Verb("reattach", "reattached");

pub fn detach(pod: &Pod) -> Step {
    let patch = Patch::new(&pod.object, |pod| Ok(relabel(pod, HASH, DETACHED)));
    let reason = "from its ReplicaSet, so that its replacement starts while it serves";
    Step::new(Verb("detach", "detached"), &pod.object, reason, Detach(patch))
}

pub fn put_back(pod: &Pod) -> Step {
    let patch = Patch::new(&pod.object, |pod| Ok(relabel(pod, DETACHED, HASH)));
    patch.step(PUT_BACK, "to the ReplicaSet that a drain detached it from")
}

/// The ReplicaSet stays its owner, so that it never outlives its app.
fn relabel(pod: &Object, from: &str, to: &str) -> Edit {
    let (Some(hash), Some(owner), false) =
        (pod.meta.label(from), pod.meta.owner(), pod.meta.is_terminating())
    else {
        return Edit::Unneeded;
    };
    let mut owners = pod.meta.owner_references.clone();
    for reference in owners.iter_mut().filter(|reference| reference.uid == owner.uid) {
        reference.controller = to == HASH;
    }
    Edit::Merge(json!({"metadata": {"labels": {from: null, to: hash}, "ownerReferences": owners}}))
}

/// A policy may forbid the edit. The pod can still be evicted, so that is no failure.
struct Detach(Patch);

#[async_trait]
impl Action for Detach {
    fn effect(&self) -> Effect {
        Effect::Writes
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let is_refused = |error: &ApiError| error.is_forbidden() || error.is_denial();
        match self.0.perform(context).await {
            Err(error) if error.downcast_ref().is_some_and(is_refused) => {
                Ok(Outcome::Needless(format!("{error:#}")))
            }
            other => other,
        }
    }
}
