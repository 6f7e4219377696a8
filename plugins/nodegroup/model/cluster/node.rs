//! What is kept of a Node.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{NodeSpec, NodeStatus, Taint};
use teardown::object::{Labels, Malformed, Object, Usage};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
/// Karpenter honours it on pods and on nodes.
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
pub const EXCLUDED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    /// Its kubelet does not report, so nothing there can be stopped.
    Unreachable,
    NotReady,
    Ready,
}

pub struct Node {
    pub object: Arc<Object>,
    pub health: Health,
    pub cordoned: bool,
    pub taints: Vec<Taint>,
    pub allocatable: Usage,
    /// Empty where no cloud has set it.
    pub provider_id: String,
    pub version: String,
}

impl Node {
    pub fn of(object: &Arc<Object>) -> Result<Self, Malformed> {
        let (spec, status) = object.spec_and_status::<NodeSpec, NodeStatus>()?;
        let ready = status.conditions.iter().flatten().find(|condition| condition.type_ == "Ready");
        Ok(Self {
            object: object.clone(),
            health: match ready.map(|condition| condition.status.as_str()) {
                Some("True") => Health::Ready,
                Some("Unknown") => Health::Unreachable,
                _ => Health::NotReady,
            },
            cordoned: spec.unschedulable.unwrap_or_default(),
            taints: spec.taints.unwrap_or_default(),
            allocatable: Usage::of(status.allocatable.as_ref()),
            provider_id: spec.provider_id.unwrap_or_default(),
            version: status.node_info.map(|info| info.kubelet_version).unwrap_or_default(),
        })
    }

    pub fn name(&self) -> &str {
        self.object.name()
    }

    /// The provider id in the form that providers use for members. AWS's has a zone, which may be
    /// empty or another account's name for it, so there it is the instance id alone.
    pub fn machine(&self) -> &str {
        Self::machine_in(&self.provider_id)
    }

    pub fn machine_in(provider_id: &str) -> &str {
        let instance = provider_id.strip_prefix("aws://").and_then(|path| path.rsplit('/').next());
        instance.unwrap_or(provider_id)
    }

    pub fn labels(&self) -> &Labels {
        &self.object.meta.labels
    }

    pub fn is_ready(&self) -> bool {
        self.health == Health::Ready
    }

    /// A node of Fargate's is made for one pod, and takes no other.
    pub fn takes_pods(&self) -> bool {
        self.is_ready()
            && !self.cordoned
            && !self.object.meta.is_terminating()
            && self.object.meta.label("eks.amazonaws.com/compute-type") != Some("fargate")
    }

    pub fn forbids_disruption(&self) -> bool {
        self.object.meta.annotation(DO_NOT_DISRUPT) == Some("true")
    }

    /// What its replacement is expected to look like: the same, but healthy and of another name.
    pub fn successor(&self) -> Self {
        let mut object = Object::clone(&self.object).without_body();
        let name = format!("{} (new)", self.name());
        let own = [Some(self.name()), self.object.meta.label(HOSTNAME)];
        for value in object.meta.labels.values_mut().filter(|value| own.contains(&Some(value))) {
            value.clone_from(&name);
        }
        object.meta.name = name;
        let lasting = self.taints.iter().filter(|it| !it.key.starts_with("node.kubernetes.io/"));
        Self {
            object: object.into(),
            health: Health::Ready,
            cordoned: false,
            taints: lasting.cloned().collect(),
            allocatable: self.allocatable.clone(),
            provider_id: String::new(),
            version: String::new(),
        }
    }

    /// From external load balancers.
    pub fn is_excluded(&self) -> bool {
        self.labels().contains_key(EXCLUDED)
    }

    pub fn is_control_plane(&self) -> bool {
        let roles = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
        roles.iter().any(|role| self.labels().contains_key(*role))
    }

    pub fn zone(&self) -> Option<&str> {
        self.first_label(["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"])
    }

    pub fn instance_type(&self) -> Option<&str> {
        self.first_label(["node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type"])
    }

    /// As `kubectl get nodes` words it.
    pub fn status(&self) -> String {
        let health = if self.is_ready() { "Ready" } else { "NotReady" };
        format!("{health}{}", if self.cordoned { ",SchedulingDisabled" } else { "" })
    }

    fn first_label(&self, keys: [&str; 2]) -> Option<&str> {
        keys.into_iter().find_map(|key| self.object.meta.label(key))
    }
}
