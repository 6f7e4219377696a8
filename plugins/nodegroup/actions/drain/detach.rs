//! Taking a pod from its ReplicaSet, so that its replacement starts, and giving it back.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::json;
use teardown::Step;
use teardown::cluster::{ApiError, Cluster};
use teardown::object::Object;
use teardown::plan::{Effect, Subject, Verb};
use teardown::run::actions::{Edit, Issue, Patch};
use teardown::run::{Action, Context, Outcome};

use crate::model::{ClusterIndex, DETACHED, HASH, Pod, Scope};
use crate::survey::cluster::for_undoing;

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

pub fn detached_in<'a>(
    index: &'a ClusterIndex,
    scope: &Scope,
) -> impl Iterator<Item = &'a Arc<Pod>> {
    let pods =
        index.nodes.values().filter(|node| scope.has(node)).flat_map(|node| index.pods_on(node));
    pods.filter(|pod| pod.is_detached() && !pod.is_terminating())
}

/// For a drain that has failed or been stopped. It reads afresh, as its watches may be behind.
pub fn put_all_back(subject: Subject, scope: Scope) -> Step {
    let find = move |cluster: Cluster| {
        let scope = scope.clone();
        async move {
            let index = for_undoing(&cluster).await?.index;
            Ok(detached_in(&index, &scope).map(|pod| put_back(pod)).collect())
        }
    };
    Step::new(
        Verb::CHECK,
        subject,
        "after a failure, that no pod stays detached",
        Issue::found_by(find),
    )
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
