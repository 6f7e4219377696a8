//! Whether something would add a node for a pod that fits nowhere.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use k8s_openapi::api::core::v1::{NodeSelectorRequirement, Taint};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde::Deserialize;
use teardown::conditions::Conditions;
use teardown::object::{Labels, Malformed, Object, Resource, Usage};

use super::Scope;
use super::placement::{CandidateNode, meets};
use crate::model::cluster::{ClusterIndex, HOSTNAME, Pod};
use crate::model::group::GroupId;

/// The API group of EKS Auto Mode's node classes, and the prefix of its labels.
pub const AUTO_MODE: &str = "eks.amazonaws.com";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Autoscaler {
    ClusterAutoscaler,
    Karpenter,
}

/// The signs of an autoscaler, apart from its pods.
#[derive(Default)]
pub struct Autoscalers {
    /// cluster-autoscaler keeps it even where it runs out of sight, as on GKE and AKS.
    pub has_status_map: bool,
    pub pools: Vec<KarpenterPool>,
    /// Found once, as a check asks for every node.
    pods: OnceLock<[Vec<Arc<Pod>>; 2]>,
}

impl Autoscalers {
    pub fn new(has_status_map: bool, pools: Vec<KarpenterPool>) -> Self {
        Self { has_status_map, pools, pods: OnceLock::new() }
    }

    /// One that runs on the selected nodes may be evicted before it has added anything.
    pub fn cluster_autoscaler_runs(&self, index: &ClusterIndex, scope: &Scope) -> bool {
        let [pods, _] = self.pods(index);
        runs_outside(index, scope, pods).unwrap_or(self.has_status_map)
    }

    /// The pools in which Karpenter would launch a node that the drain leaves alone.
    pub fn open_pools(&self, index: &ClusterIndex, scope: &Scope) -> Vec<&KarpenterPool> {
        let [_, pods] = self.pods(index);
        let runs = runs_outside(index, scope, pods);
        let drained = if let Scope::Named { groups, .. } = scope { &groups[..] } else { &[] };
        let selected = |name| drained.contains(&GroupId::new("karpenter", name));
        // With no pod in sight it runs elsewhere, as on EKS Auto Mode: something made the pools Ready.
        self.pools.iter().filter(|pool| runs != Some(false) && !selected(&pool.name)).collect()
    }

    fn pods(&self, index: &ClusterIndex) -> &[Vec<Arc<Pod>>; 2] {
        let of_app = |app| {
            let is_app = |pod: &&Arc<Pod>| {
                let names =
                    ["app.kubernetes.io/name", "app", "k8s-app"].map(|key| pod.meta().label(key));
                names.into_iter().flatten().any(|name| name.ends_with(app))
            };
            index.pods().filter(is_app).cloned().collect()
        };
        self.pods.get_or_init(|| ["cluster-autoscaler", "karpenter"].map(of_app))
    }
}

/// None if there are no pods.
fn runs_outside(index: &ClusterIndex, scope: &Scope, pods: &[Arc<Pod>]) -> Option<bool> {
    let outside = |pod: &Arc<Pod>| {
        index.is_serving(pod) && index.node_of(pod).is_some_and(|node| !scope.has(node))
    };
    pods.iter().map(outside).max()
}

/// A Karpenter NodePool that is Ready to launch nodes on demand.
pub struct KarpenterPool {
    name: String,
    labels: Labels,
    taints: Vec<Taint>,
    requirements: Vec<NodeSelectorRequirement>,
    /// Thousandths of each resource that it limits, less what its nodes have.
    room: Vec<(String, i128)>,
    is_auto_mode: bool,
}

impl KarpenterPool {
    pub fn resource() -> Resource {
        Resource::new("karpenter.sh", "v1", "NodePool", "nodepools")
    }

    pub fn of(object: Object) -> Result<Option<Self>, Malformed> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            replicas: Option<u64>,
            limits: BTreeMap<String, Quantity>,
            template: Template,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Template {
            metadata: teardown::object::Meta,
            spec: Claim,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Claim {
            taints: Vec<Taint>,
            requirements: Vec<NodeSelectorRequirement>,
            node_class_ref: Labels,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            conditions: Conditions,
            resources: BTreeMap<String, Quantity>,
        }
        let (Spec { replicas, limits, template: Template { metadata, spec } }, status) =
            object.spec_and_status::<_, Status>()?;
        let mut left = Usage::of(Some(&limits));
        left -= &Usage::of(Some(&status.resources));
        let room = limits.into_keys().map(|name| (left.get(&name), name));
        let room: Vec<_> = room.map(|(left, name)| (name, left)).collect();
        // Every node has these, whatever its pods request.
        let is_full = |(name, left): &(String, i128)| {
            *left <= 0 && ["cpu", "memory", "nodes"].contains(&name.as_str())
        };
        let is_open = status.conditions.has("Ready") && !room.iter().any(is_full);
        if replicas.is_some() || !is_open || object.meta.is_terminating() {
            return Ok(None);
        }
        let mut labels = metadata.labels;
        labels.insert("karpenter.sh/nodepool".into(), object.name().into());
        Ok(Some(Self {
            name: object.name().into(),
            labels,
            taints: spec.taints,
            requirements: spec.requirements,
            room,
            is_auto_mode: spec.node_class_ref.get("group").is_some_and(|api| api == AUTO_MODE),
        }))
    }

    /// Whether its limits leave room for nodes that hold this much.
    pub fn has_room_for(&self, requests: &Usage) -> bool {
        self.room.iter().all(|(name, left)| requests.get(name) <= (*left).max(0))
    }

    /// Karpenter picks a machine to suit labels such as the zone and the instance type.
    fn chooses_at_launch(&self, key: &str) -> bool {
        let prefixes = ["kubernetes.io/", "node.kubernetes.io/", "topology.", "karpenter."];
        let own = key.strip_prefix(AUTO_MODE).filter(|_| self.is_auto_mode);
        (key != HOSTNAME && prefixes.iter().any(|prefix| key.starts_with(prefix)))
            || own.is_some_and(|name| name.starts_with("/instance-") || name == "/compute-type")
    }
}

impl CandidateNode for KarpenterPool {
    fn name(&self) -> Option<&str> {
        None
    }

    fn taints(&self) -> &[Taint] {
        &self.taints
    }

    fn label_passes(&self, key: &str, test: &dyn Fn(Option<&str>) -> bool) -> bool {
        if let Some(value) = self.labels.get(key) {
            return test(Some(value));
        }
        let mut required = self.requirements.iter().filter(|rule| rule.key == key);
        match required.clone().find(|rule| rule.operator == "In") {
            Some(choices) => choices.values.iter().flatten().any(|choice| {
                test(Some(choice)) && required.clone().all(|rule| meets(rule, Some(choice)))
            }),
            None if self.chooses_at_launch(key) => true,
            None => required.any(|rule| rule.operator != "DoesNotExist") || test(None),
        }
    }
}
