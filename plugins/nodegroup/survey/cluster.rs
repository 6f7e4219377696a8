//! Reads the cluster's objects: one list for each kind, all at once.

use anyhow::{Context, Result};
use futures::future::try_join_all;
use k8s_openapi::api::apps::v1::{ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Node, Pod, ReplicationController};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::core::Expression;
use teardown::cluster::{Cluster, Query};
use teardown::error::Notice;
use teardown::inventory::{Seen, list};

use super::surroundings::Lists;
use crate::model::{
    Autoscalers, ClusterIndex, DETACHED, IndexEntry, KarpenterPool, NodeInventory, PLACEHOLDER,
};

/// What a drain cannot be paced without.
pub fn drain_queries() -> Vec<Query> {
    vec![
        Query::of::<Node>(None),
        Query::of::<Pod>(None),
        Query::of::<PodDisruptionBudget>(None),
        Query::of::<ReplicaSet>(None),
        Query::of::<ReplicationController>(None),
        Query::of::<StatefulSet>(None),
        Query::of::<Job>(None).metadata_only(),
    ]
}

pub async fn index(cluster: &Cluster, queries: Vec<Query>) -> Result<ClusterIndex> {
    let lists = try_join_all(queries.iter().map(async |query| {
        let entries = cluster.list_map(query, IndexEntry::digest).await;
        entries.with_context(|| format!("cannot list {query}"))
    }));
    Ok(lists.await?.into_iter().flatten().collect())
}

pub async fn nodes(cluster: &Cluster) -> Result<ClusterIndex> {
    index(cluster, vec![Query::of::<Node>(None)]).await
}

/// Nodes, and the pods that hold something on them.
pub async fn for_listing(cluster: &Cluster) -> Result<NodeInventory> {
    let live = Query::of::<Pod>(None).field_not("status.phase", "Succeeded");
    let live = live.field_not("status.phase", "Failed");
    with_pods(cluster, &[live], "their requests are not counted").await
}

async fn with_pods(cluster: &Cluster, pods: &[Query], otherwise: &str) -> Result<NodeInventory> {
    let lists = try_join_all(pods.iter().map(|query| list(cluster, query, IndexEntry::digest)));
    let (nodes, lists) = futures::try_join!(nodes(cluster), lists)?;
    let mut inventory = NodeInventory::new(nodes);
    inventory.warnings.extend(lists.iter().find_map(|pods| warning(pods, otherwise)));
    for pod in lists.into_iter().flat_map(|pods| pods.required().unwrap_or_default()) {
        inventory.index.insert(pod);
    }
    Ok(inventory)
}

pub async fn for_draining(cluster: &Cluster) -> Result<NodeInventory> {
    let attachments = Query::of::<VolumeAttachment>(None);
    let (mut index, lists, attachments, autoscalers) = futures::try_join!(
        index(cluster, drain_queries()),
        Lists::read(cluster),
        list(cluster, &attachments, IndexEntry::digest),
        autoscalers(cluster),
    )?;
    let mut warnings = Vec::from_iter(warning(&attachments, "volumes are not awaited"));
    let surroundings = lists.complete(cluster, &mut index, &mut warnings).await?;
    Ok(NodeInventory {
        surroundings: surroundings.into(),
        attachments: attachments.map(drop),
        autoscalers,
        host: super::host::find(),
        warnings,
        ..NodeInventory::new(index)
    })
}

/// Nodes, the pods that a drain has detached from their ReplicaSets, and its placeholders.
pub async fn for_undoing(cluster: &Cluster) -> Result<NodeInventory> {
    let marked = |label: &str| Query::of::<Pod>(None).labels(Expression::Exists(label.into()));
    let otherwise = "pods that a drain has detached are not put back";
    with_pods(cluster, &[DETACHED, PLACEHOLDER].map(marked), otherwise).await
}

/// Only an autoscaler that is seen lifts a blocker, so a gap here errs on the safe side.
async fn autoscalers(cluster: &Cluster) -> Result<Autoscalers> {
    let maps = Query::of::<ConfigMap>(Some("kube-system")).metadata_only();
    let status = maps.field("metadata.name", "cluster-autoscaler-status");
    let pools = Query::new(KarpenterPool::resource(), None);
    let status = list(cluster, &status, |_| Ok(Some(())));
    let (status, pools) = futures::try_join!(status, list(cluster, &pools, KarpenterPool::of))?;
    let has_status_map = status.all().is_some_and(|maps| !maps.is_empty());
    Ok(Autoscalers::new(has_status_map, pools.required().unwrap_or_default()))
}

pub(super) fn warning<T>(seen: &Seen<T>, consequence: &str) -> Option<Notice> {
    Some(Notice::new(format!("{}, so {consequence}", seen.gap()?)))
}
