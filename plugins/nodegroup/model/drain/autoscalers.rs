//! Whether something would add a node for a pod that fits nowhere.

use std::sync::{Arc, OnceLock};

use k8s_openapi::api::core::v1::{NodeSelectorRequirement, Taint};
use serde::Deserialize;
use teardown::object::{Labels, Malformed, Object, Resource};

use super::Scope;
use super::placement::{CandidateNode, meets};
use crate::model::cluster::{ClusterIndex, Pod};
use crate::model::group::GroupId;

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
        self.pools
            .iter()
            .filter(|pool| runs.unwrap_or(pool.hosted) && !selected(&pool.name))
            .collect()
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

/// A Karpenter NodePool that launches nodes on demand.
pub struct KarpenterPool {
    name: String,
    labels: Labels,
    taints: Vec<Taint>,
    requirements: Vec<NodeSelectorRequirement>,
    /// EKS Auto Mode runs Karpenter outside the cluster.
    hosted: bool,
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
            limits: std::collections::BTreeMap<String, serde_json::Value>,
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
        let Spec { replicas, limits, template: Template { metadata, spec } } = object.spec()?;
        let is_zero = |key| limits.get(key).is_some_and(|limit| limit == 0 || limit == "0");
        let closed = ["cpu", "memory", "nodes"].into_iter().any(is_zero);
        if replicas.is_some() || closed || object.meta.is_terminating() {
            return Ok(None);
        }
        let mut labels = metadata.labels;
        labels.insert("karpenter.sh/nodepool".into(), object.name().into());
        Ok(Some(Self {
            name: object.name().into(),
            labels,
            taints: spec.taints,
            requirements: spec.requirements,
            hosted: spec.node_class_ref.get("group").is_some_and(|api| api == "eks.amazonaws.com"),
        }))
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
            // Karpenter picks a machine to suit labels such as the zone and the instance type.
            None if key != "kubernetes.io/hostname" && is_chosen_at_launch(key) => true,
            None => required.any(|rule| rule.operator != "DoesNotExist") || test(None),
        }
    }
}

fn is_chosen_at_launch(key: &str) -> bool {
    let prefixes = ["kubernetes.io/", "node.kubernetes.io/", "topology.", "karpenter."];
    prefixes.iter().any(|prefix| key.starts_with(prefix))
}
