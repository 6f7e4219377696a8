//! Questions that are worth a request only once a replacement is late.

use anyhow::Result;
use async_trait::async_trait;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::api::core::v1::Event;
use teardown::Step;
use teardown::cluster::Query;
use teardown::inventory::list;
use teardown::object::{Malformed, Object};
use teardown::plan::{Effect, Verb};
use teardown::run::{Action, Context, Outcome};

use crate::model::Pod;

/// What cluster-autoscaler and Karpenter record on a pod for which they launch a node.
const SCALE_UP_REASONS: [&str; 2] = ["TriggeredScaleUp", "Nominated"];

/// `is_expected` is the answer for a user who may not list events.
pub fn is_node_coming(pod: &Pod, is_expected: bool) -> Step {
    let query =
        Query::of::<Event>(Some(pod.namespace())).field("involvedObject.uid", pod.uid().as_str());
    let is_sign = |event: &Object| {
        Ok(event
            .parse::<Event>()?
            .reason
            .is_some_and(|reason| SCALE_UP_REASONS.contains(&&*reason)))
    };
    let inquiry = Inquiry { query, is_sign: Box::new(is_sign), if_unseen: is_expected };
    Step::new(Verb::CHECK, &pod.object, "whether an autoscaler is adding a node for it", inquiry)
}

/// Leader election names the holder after its host, which in a pod is the pod's name.
pub fn holds_lease(replacement: &Pod, old: Vec<String>) -> Step {
    let is_sign = move |lease: &Object| {
        let holder = lease.spec::<LeaseSpec>()?.holder_identity.unwrap_or_default();
        Ok(old.iter().any(|name| holder.starts_with(name)))
    };
    let query = Query::of::<Lease>(None).field_not("metadata.namespace", "kube-node-lease");
    let inquiry = Inquiry { query, is_sign: Box::new(is_sign), if_unseen: false };
    Step::new(
        Verb::CHECK,
        &replacement.object,
        "whether it waits for a Lease of the old pod",
        inquiry,
    )
}

pub fn is_yes(answer: &Result<Outcome>) -> bool {
    matches!(answer, Ok(Outcome::Done))
}

type Test = dyn Fn(&Object) -> Result<bool, Malformed> + Send + Sync;

struct Inquiry {
    query: Query,
    is_sign: Box<Test>,
    if_unseen: bool,
}

#[async_trait]
impl Action for Inquiry {
    fn effect(&self) -> Effect {
        Effect::Reads
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let signs = list(context.cluster(), &self.query, |object| {
            Ok((self.is_sign)(&object)?.then_some(()))
        });
        let signs = context.wait(signs).await?.ok();
        let is_so = signs
            .as_ref()
            .and_then(|signs| signs.all())
            .map_or(self.if_unseen, |signs| !signs.is_empty());
        Ok(if is_so { Outcome::Done } else { Outcome::Needless("there is no sign of that".into()) })
    }
}
