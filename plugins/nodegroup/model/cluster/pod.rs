//! What is kept of a Pod.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerStatus, NodeSelector, PodSpec, PodStatus, Toleration};
use kube::core::Selector;
use teardown::object::status::{containers, pod_is_finished, pod_is_ready, why_pending};
use teardown::object::{Malformed, Meta, Object, Uid, Usage};

use super::{HostPort, PeerRules};

/// The label by which a Deployment's ReplicaSet tells its pods from those of other revisions.
pub const HASH: &str = "pod-template-hash";
/// Takes the place of [`HASH`], with its value, on a pod that waits for its replacement.
pub const DETACHED: &str = "teardown/detached";
/// Labels a pod that only holds room for the replacement of another, with the UID of that one's controller.
pub const PLACEHOLDER: &str = "teardown/placeholder";

pub fn names_hash(selector: &Selector) -> bool {
    selector.to_string().contains(HASH)
}

pub struct Pod {
    /// With its body only while it terminates, when a stall may have to be explained.
    pub object: Arc<Object>,
    pub node: Option<String>,
    pub pending: bool,
    pub finished: bool,
    pub ready: bool,
    /// Why it is not ready, to follow its name in a sentence.
    pub why_not_ready: String,
    /// When it last became ready or ceased to be.
    pub ready_changed: Option<Timestamp>,
    /// The scheduler has found no node for it, and is not making room on one.
    pub unschedulable: bool,
    /// A container crashes, or cannot be pulled or made.
    pub failing: bool,
    /// It is meant to run to an end.
    pub runs_once: bool,
    pub critical: bool,
    pub priority: i32,
    pub preempts: bool,
    pub started: Option<Timestamp>,
    pub grace_seconds: Option<u32>,
    pub requests: Usage,
    /// The names of its emptyDir volumes that are on disk.
    pub empty_dirs: Vec<String>,
    /// Claims that its replacement would mount too.
    pub claims: Vec<String>,
    /// Claims that are made for this pod alone.
    pub ephemeral_claims: Vec<String>,
    pub has_devices: bool,
    /// Its replacement would use the very same ResourceClaim.
    pub shares_devices: bool,
    pub placement: Placement,
}

/// What a pod asks of a node, apart from room.
#[derive(PartialEq)]
pub struct Placement {
    pub selector: teardown::object::Labels,
    pub affinity: Option<NodeSelector>,
    pub tolerations: Vec<Toleration>,
    pub host_ports: Vec<HostPort>,
    pub peers: Option<Box<PeerRules>>,
}

impl Placement {
    pub fn of(meta: &Meta, spec: PodSpec) -> Self {
        Self {
            host_ports: HostPort::all_of(&spec),
            peers: PeerRules::of(meta, &spec),
            selector: spec.node_selector.unwrap_or_default(),
            affinity: spec.affinity.and_then(|affinity| {
                affinity.node_affinity?.required_during_scheduling_ignored_during_execution
            }),
            tolerations: spec.tolerations.unwrap_or_default(),
        }
    }
}

impl Pod {
    pub fn of(object: &Arc<Object>) -> Result<Self, Malformed> {
        let (spec, status) = object.spec_and_status::<PodSpec, PodStatus>()?;
        let volumes = || spec.volumes.iter().flatten();
        let on_disk = volumes().filter(|volume| {
            let medium = volume.empty_dir.as_ref().map(|dir| dir.medium.as_deref());
            matches!(medium, Some(None | Some("")))
        });
        let claims = volumes().filter_map(|volume| volume.persistent_volume_claim.as_ref());
        let ephemeral = volumes().filter(|volume| volume.ephemeral.is_some());
        let ephemeral = ephemeral.map(|volume| format!("{}-{}", object.name(), volume.name));
        let class = spec.priority_class_name.as_deref();
        let grace = spec.termination_grace_period_seconds;
        let without_body = || Object::clone(object).without_body().into();
        let ready = pod_is_ready(&status);
        let condition = |name| status.conditions.iter().flatten().find(|it| it.type_ == name);
        let is_refused = condition("PodScheduled")
            .is_some_and(|it| it.reason.as_deref() == Some("Unschedulable"));
        let mut devices = spec.resource_claims.iter().flatten();
        Ok(Self {
            object: if object.meta.is_terminating() { object.clone() } else { without_body() },
            pending: status.phase.as_deref().is_none_or(|phase| phase == "Pending"),
            finished: pod_is_finished(&status),
            ready,
            why_not_ready: if ready { String::new() } else { why_not_ready(&status) },
            ready_changed: condition("Ready")
                .and_then(|it| Some(it.last_transition_time.as_ref()?.0)),
            unschedulable: is_refused
                && spec.node_name.is_none()
                && status.nominated_node_name.is_none(),
            failing: !ready && containers(&status).any(is_failing),
            runs_once: matches!(spec.restart_policy.as_deref(), Some("Never" | "OnFailure")),
            priority: spec.priority.unwrap_or_default(),
            preempts: spec.preemption_policy.as_deref() != Some("Never"),
            has_devices: devices.clone().next().is_some(),
            shares_devices: devices.any(|claim| claim.resource_claim_name.is_some()),
            critical: matches!(class, Some("system-cluster-critical" | "system-node-critical")),
            started: status.start_time.map(|time| time.0).or(object.meta.creation_timestamp),
            grace_seconds: grace.and_then(|grace| grace.try_into().ok()),
            requests: Usage::requested_by(&spec),
            empty_dirs: on_disk.map(|volume| volume.name.clone()).collect(),
            claims: claims.map(|claim| claim.claim_name.clone()).collect(),
            ephemeral_claims: ephemeral.collect(),
            node: spec.node_name.clone().filter(|name| !name.is_empty()),
            placement: Placement::of(&object.meta, spec),
        })
    }

    pub fn meta(&self) -> &Meta {
        &self.object.meta
    }

    pub fn name(&self) -> &str {
        self.object.name()
    }

    pub fn namespace(&self) -> &str {
        self.object.namespace().unwrap_or_default()
    }

    pub fn uid(&self) -> &Uid {
        self.object.uid()
    }

    pub fn owner(&self) -> Option<&Uid> {
        self.meta().owner().map(|owner| &owner.uid)
    }

    pub fn is_terminating(&self) -> bool {
        self.meta().is_terminating()
    }

    pub fn is_detached(&self) -> bool {
        self.meta().label(DETACHED).is_some()
    }

    pub fn is_placeholder(&self) -> bool {
        self.meta().label(PLACEHOLDER).is_some()
    }

    /// It runs or is going to, and so takes room on its node.
    pub fn is_live(&self) -> bool {
        !self.finished && !self.is_terminating()
    }

    /// The eviction API consults budgets for no other pod.
    pub fn is_running(&self) -> bool {
        !self.pending && self.is_live()
    }
}

/// `ml/worker-0`.
impl fmt::Display for Pod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace(), self.name())
    }
}

/// Between two crashes it may run for a moment.
fn is_failing(container: &ContainerStatus) -> bool {
    let reason =
        container.state.as_ref().and_then(|state| state.waiting.as_ref()?.reason.as_deref());
    let is_stuck =
        reason.is_some_and(|reason| !["ContainerCreating", "PodInitializing"].contains(&reason));
    is_stuck || (!container.ready && container.restart_count >= 3)
}

fn why_not_ready(status: &PodStatus) -> String {
    why_pending(status).unwrap_or_else(|| match status.phase.as_deref() {
        Some("Running") => "runs but is not ready".into(),
        _ => "has not started".into(),
    })
}
