//! Whether something would add a node for a pod that fits nowhere.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{ConfigMap, NodeSelectorRequirement, Taint};
use serde::Deserialize;
use teardown::cluster::{ApiError, Cluster, Query};
use teardown::object::{Labels, Malformed, Object, Resource};

use super::Scope;
use super::placement::{CandidateNode, meets};
use crate::groups::GroupId;
use crate::world::{ClusterIndex, Pod};

/// The signs of an autoscaler, apart from its pods.
#[derive(Default)]
pub struct Autoscalers {
    /// cluster-autoscaler keeps it even where it runs out of sight, as on GKE and AKS.
    pub has_status_map: bool,
    pub pools: Vec<KarpenterPool>,
}

impl Autoscalers {
    pub async fn survey(cluster: &Cluster) -> Result<Self> {
        let status = Query::of::<ConfigMap>(Some("kube-system"))
            .field("metadata.name", "cluster-autoscaler-status")
            .metadata_only();
        let pools = Query::new(Resource::new("karpenter.sh", "v1", "NodePool", "nodepools"), None);
        let (status, pools) =
            futures::join!(cluster.list(&status), cluster.list_map(&pools, KarpenterPool::of));
        Ok(Self { has_status_map: !if_visible(status)?.is_empty(), pools: if_visible(pools)? })
    }

    /// One that runs on the selected nodes may be evicted before it has added anything.
    pub fn cluster_autoscaler_runs(&self, index: &ClusterIndex, scope: &Scope) -> bool {
        runs_outside(index, scope, "cluster-autoscaler").unwrap_or(self.has_status_map)
    }

    /// The pools in which Karpenter would launch a node that the drain leaves alone.
    pub fn open_pools(&self, index: &ClusterIndex, scope: &Scope) -> Vec<&KarpenterPool> {
        let runs = runs_outside(index, scope, "karpenter");
        let selected =
            |pool: &KarpenterPool| scope.has_group(&GroupId::new("karpenter", &pool.name));
        self.pools.iter().filter(|pool| runs.unwrap_or(pool.hosted) && !selected(pool)).collect()
    }
}

/// Not seeing an autoscaler errs on the safe side: the blocker stands.
fn if_visible<T>(list: Result<Vec<T>, ApiError>) -> Result<Vec<T>> {
    match list {
        Err(error) if error.is_forbidden() || error.is_unserved() => Ok(Vec::new()),
        list => list.context("cannot look for an autoscaler"),
    }
}

/// None if the cluster has no pod of that app.
fn runs_outside(index: &ClusterIndex, scope: &Scope, app: &str) -> Option<bool> {
    let is_app = |pod: &Pod| {
        let names = ["app.kubernetes.io/name", "app", "k8s-app"].map(|key| pod.meta().label(key));
        names.into_iter().flatten().any(|name| name.ends_with(app))
    };
    let outside =
        |pod: &Pod| index.is_serving(pod) && index.node_of(pod).is_some_and(|it| !scope.has(it));
    index.pods().filter(|pod| is_app(pod)).map(|pod| outside(pod)).max()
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
        let closed = ["cpu", "memory", "nodes"]
            .iter()
            .filter_map(|key| limits.get(*key))
            .any(|it| it == 0 || it == "0");
        let mut labels = metadata.labels;
        labels.insert("karpenter.sh/nodepool".into(), object.name().into());
        Ok((replicas.is_none() && !closed && !object.meta.is_terminating()).then(|| Self {
            name: object.name().into(),
            labels,
            taints: spec.taints,
            requirements: spec.requirements,
            hosted: spec.node_class_ref.get("group").is_some_and(|it| it == "eks.amazonaws.com"),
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
        let mut required = self.requirements.iter().filter(|it| it.key == key);
        match required.clone().find(|it| it.operator == "In") {
            Some(choices) => choices.values.iter().flatten().any(|choice| {
                test(Some(choice)) && required.clone().all(|it| meets(it, Some(choice)))
            }),
            // Karpenter picks a machine to suit labels such as the zone and the instance type.
            None if key != "kubernetes.io/hostname" && is_chosen_at_launch(key) => true,
            None => required.any(|it| it.operator != "DoesNotExist") || test(None),
        }
    }
}

fn is_chosen_at_launch(key: &str) -> bool {
    ["kubernetes.io/", "node.kubernetes.io/", "topology.", "karpenter."]
        .iter()
        .any(|it| key.starts_with(it))
}
