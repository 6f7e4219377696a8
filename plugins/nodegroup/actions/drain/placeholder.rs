//! A pod that asks for the same node as another's replacement will, and runs nothing.

use anyhow::Result;
use async_trait::async_trait;
use k8s_openapi::api::core::v1 as core;
use serde_json::{Map, Value, json};
use teardown::Step;
use teardown::cluster::ApiError;
use teardown::error::Notice;
use teardown::object::Resource;
use teardown::plan::{Effect, Subject, Verb};
use teardown::run::actions::{Create, Delete};
use teardown::run::{Action, Context, Outcome};

use crate::model::placement::NodeRequirements;
use crate::model::{
    ClusterIndex, DO_NOT_DISRUPT, HOSTNAME, Node, PLACEHOLDER, Pod, Surroundings, Term,
};

/// Away from the app's quota, its Services and its injectors.
pub const NAMESPACE: &str = "kube-system";
/// That node is not its owner: Karpenter would take it for a static pod.
const DRAINED_NODE: &str = "teardown/placeholder-of-node";
/// After `kill -9`, it holds its node no longer than this.
const LIFETIME_SECONDS: u32 = 3600;

pub fn name_for(pod: &Pod) -> String {
    format!("teardown-placeholder-{}", pod.uid().as_str())
}

pub fn create(pod: &Pod, node: &Node, index: &ClusterIndex, surroundings: &Surroundings) -> Step {
    let (resource, name) = (Resource::of::<core::Pod>(), name_for(pod));
    let subject = Subject::named(&resource, Some(NAMESPACE), &name);
    let create =
        Create::new(resource, Some(NAMESPACE), &name, manifest(pod, node, index, surroundings));
    Step::new(Verb("reserve", "reserved"), subject, format!("room for {pod}"), Reserve(create))
}

pub fn remove(placeholder: &Pod) -> Step {
    let delete = Delete::unsurveyed(&placeholder.object).grace_seconds(Some(0));
    let step = delete.backed_up_in(None).without_waiting().step("a drain's placeholder");
    Step { verb: Verb("release", "released"), ..step }
}

/// The name of the node whose drain made it.
pub fn node_of(placeholder: &Pod) -> Option<&str> {
    placeholder.meta().annotation(DRAINED_NODE)
}

fn manifest(pod: &Pod, node: &Node, index: &ClusterIndex, surroundings: &Surroundings) -> Value {
    let labels = json!({PLACEHOLDER: pod.owner()});
    let siblings = json!({"matchLabels": labels});
    let is_own = |term: &&Term| term.matches(pod.meta(), &surroundings.namespaces);
    let peers = || pod.placement.peers.iter();
    let apart = peers().flat_map(|rules| &rules.anti_affinity).filter(is_own);
    let apart = apart.map(|term| term.topology_key.as_str());
    let apart = apart.chain(pod.placement.host_ports.first().map(|_| HOSTNAME));
    let apart = apart.map(|key| json!({"topologyKey": key, "labelSelector": siblings}));
    // Only a preference: the app's other pods, which would even it out, are not counted here.
    let spread = peers().flat_map(|rules| &rules.spread).map(|spread| {
        json!({
            "topologyKey": spread.term.topology_key,
            "maxSkew": spread.max_skew,
            "labelSelector": siblings,
            "whenUnsatisfiable": "ScheduleAnyway",
        })
    });
    let amounts =
        pod.requests.iter().map(|(name, amount)| (name.into(), format!("{amount}m").into()));
    let required = "requiredDuringSchedulingIgnoredDuringExecution";
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "labels": labels,
            "annotations": {DO_NOT_DISRUPT: "true", DRAINED_NODE: node.name()},
        },
        "spec": {
            "containers": [{
                "name": "placeholder",
                "image": "registry.k8s.io/pause:3.10",
                // Being scheduled is all that it is for.
                "imagePullPolicy": "Never",
                "resources": {"limits": Map::from_iter(amounts)},
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            }],
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "automountServiceAccountToken": false,
            "restartPolicy": "Never",
            "activeDeadlineSeconds": LIFETIME_SECONDS,
            "nodeSelector": pod.placement.selector,
            "tolerations": pod.placement.tolerations,
            "affinity": {
                "nodeAffinity": {required: NodeRequirements::of(pod, index, &surroundings.volumes).affinity()},
                "podAntiAffinity": {required: Vec::from_iter(apart)},
            },
            "topologySpreadConstraints": Vec::from_iter(spread),
        },
    })
}

/// A drain can do without, so a refusal is no failure.
struct Reserve(Create);

#[async_trait]
impl Action for Reserve {
    fn effect(&self) -> Effect {
        Effect::Writes
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let Err(error) = self.0.create(context).await else { return Ok(Outcome::Done) };
        match error.downcast_ref::<ApiError>() {
            Some(ApiError::Refused(_)) => {
                let why = "placeholder pods were refused, so nodes are launched only as pods move";
                context.warn(Notice::new(why));
                Ok(Outcome::Needless(format!("{error:#}")))
            }
            _ => Err(error),
        }
    }
}
