//! Whether a new node is fit to take over: Ready, rid of its start-up taints, and with its DaemonSets.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::apps::v1::{DaemonSet, DaemonSetSpec};
use k8s_openapi::api::core::v1 as core;
use teardown::cluster::{Cluster, Query};
use teardown::inventory::list;
use teardown::object::{Malformed, Object, Uid};

use crate::model::placement::{NodeRequirements, tolerates};
use crate::model::{ClusterIndex, Node, Placement, Pod, WorkloadKind};
use crate::survey::cluster as survey;

/// What the old nodes say of how a new one should be.
pub struct Readiness {
    pub patience: Duration,
    /// The keys of the taints that they keep for good.
    taints: HashSet<String>,
    /// One pod of each controller that is to move.
    pods: Vec<Arc<Pod>>,
    /// The DaemonSets that do not work there either.
    broken: HashSet<Uid>,
}

pub struct Daemon {
    object: Object,
    placement: Placement,
}

impl Readiness {
    pub fn new(old: &[&Arc<Node>], index: &ClusterIndex, patience: Duration) -> Self {
        let pods = old.iter().flat_map(|node| index.pods_on(node)).filter(|pod| pod.is_live());
        let (daemons, others): (Vec<_>, Vec<_>) =
            pods.partition(|pod| index.workload_of(pod).kind == WorkloadKind::Daemon);
        let (working, failing): (Vec<_>, Vec<_>) = daemons.into_iter().partition(|pod| pod.ready);
        let owners =
            |pods: Vec<&Arc<Pod>>| pods.iter().filter_map(|pod| pod.owner().cloned()).collect();
        let (working, failing): (HashSet<_>, HashSet<_>) = (owners(working), owners(failing));
        Self {
            patience,
            taints: old.iter().flat_map(|node| node.successor().taints).map(|it| it.key).collect(),
            pods: others.into_iter().unique_by(|pod| pod.owner()).cloned().collect(),
            broken: &failing - &working,
        }
    }

    /// A user who may not list them waits only for the pods that have been made.
    pub async fn daemons(cluster: &Cluster) -> Result<Vec<Daemon>> {
        let digest = |object: Object| -> Result<_, Malformed> {
            let spec = object.spec::<DaemonSetSpec>()?.template.spec.unwrap_or_default();
            let placement = Placement::of(&object.meta, spec);
            Ok((!object.meta.is_terminating())
                .then(|| Daemon { object: object.without_body(), placement }))
        };
        Ok(list(cluster, &Query::of::<DaemonSet>(None), digest)
            .await?
            .required()
            .unwrap_or_default())
    }

    /// To follow the node's name in a sentence. None once it is fit.
    pub async fn flaw(
        &self,
        node: &Node,
        daemons: &[Daemon],
        cluster: &Cluster,
    ) -> Result<Option<String>> {
        if !node.takes_pods() {
            return Ok(Some(format!("is {}", node.status())));
        }
        let mut taints = node.taints.iter().filter(|it| it.effect != "PreferNoSchedule");
        let bars = |taint: &&core::Taint| {
            !self.taints.contains(&taint.key)
                && !self.pods.iter().all(|pod| tolerates(&pod.placement, taint))
        };
        if let Some(taint) = taints.find(bars) {
            return Ok(Some(format!("still has the taint {}", taint.key)));
        }
        let pods = Query::of::<core::Pod>(None).field("spec.nodeName", node.name());
        Ok(self.missing_daemon(node, daemons, &survey::index(cluster, vec![pods]).await?))
    }

    fn missing_daemon(
        &self,
        node: &Node,
        daemons: &[Daemon],
        index: &ClusterIndex,
    ) -> Option<String> {
        let unready = index.pods_on(node).find(|pod| {
            index.workload_of(pod).kind == WorkloadKind::Daemon
                && !pod.ready
                && pod.owner().is_some_and(|owner| !self.broken.contains(owner))
        });
        if let Some(pod) = unready {
            return Some(format!("waits for Pod {pod}, which {}", pod.why_not_ready));
        }
        let absent = daemons.iter().find(|Daemon { object, placement }| {
            NodeRequirements::of_template(placement).check(node).is_ok()
                && !self.broken.contains(object.uid())
                && index.pods_of(object.uid()).next().is_none()
        });
        Some(format!("has no pod of {} yet", absent?.object))
    }
}
