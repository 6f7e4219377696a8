//! Questions that are worth a request only once a replacement is late.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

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

/// Once its step has ended, the answer holds.
pub type Inquiry = (Answer, Step);
pub type Answer = Arc<AtomicBool>;

/// `is_expected` is the answer for a user who may not list events.
pub fn is_node_coming(pod: &Pod, is_expected: bool) -> Inquiry {
    let query =
        Query::of::<Event>(Some(pod.namespace())).field("involvedObject.uid", pod.uid().as_str());
    let is_sign = |event: &Object| {
        Ok(event
            .parse::<Event>()?
            .reason
            .is_some_and(|reason| SCALE_UP_REASONS.contains(&&*reason)))
    };
    let search = Search {
        query,
        is_sign: Box::new(is_sign),
        if_unseen: is_expected,
        answer: Answer::default(),
    };
    search.about(pod, "whether an autoscaler is adding a node for it")
}

/// Leader election names the holder after its host, which in a pod is the pod's name.
pub fn holds_lease(replacement: &Pod, old: Vec<String>) -> Inquiry {
    let is_sign = move |lease: &Object| {
        let holder = lease.spec::<LeaseSpec>()?.holder_identity.unwrap_or_default();
        Ok(old.iter().any(|name| holder.starts_with(name)))
    };
    let query = Query::of::<Lease>(None).field_not("metadata.namespace", "kube-node-lease");
    let search =
        Search { query, is_sign: Box::new(is_sign), if_unseen: false, answer: Answer::default() };
    search.about(replacement, "whether it waits for a Lease of the old pod")
}

type Test = dyn Fn(&Object) -> Result<bool, Malformed> + Send + Sync;

struct Search {
    query: Query,
    is_sign: Box<Test>,
    if_unseen: bool,
    answer: Answer,
}

impl Search {
    fn about(self, pod: &Pod, reason: &str) -> Inquiry {
        (self.answer.clone(), Step::new(Verb::CHECK, &pod.object, reason, self))
    }
}

#[async_trait]
impl Action for Search {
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
        self.answer.store(is_so, Relaxed);
        Ok(Outcome::Done)
    }
}
