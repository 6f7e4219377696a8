//! Reads the cluster's objects: one list for each kind, all at once.

use std::collections::HashMap;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use k8s_openapi::api::apps::v1::{ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{
    ConfigMap, Node, PersistentVolume, Pod, ReplicationController, Service,
};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1::VolumeAttachment;
use teardown::cluster::{Cluster, Query};
use teardown::error::Notice;
use teardown::inventory::{Seen, list};

use crate::model::{
    Autoscalers, ClusterIndex, IndexEntry, KarpenterPool, LocalService, NodeInventory, Volume,
    Volumes,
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

pub async fn nodes(cluster: &Cluster) -> Result<NodeInventory> {
    Ok(NodeInventory::new(index(cluster, vec![Query::of::<Node>(None)]).await?))
}

/// Nodes, and the pods that hold something on them.
pub async fn for_listing(cluster: &Cluster) -> Result<NodeInventory> {
    let live = Query::of::<Pod>(None).field_not("status.phase", "Succeeded");
    let live = live.field_not("status.phase", "Failed");
    let pods = list(cluster, &live, IndexEntry::digest);
    let (mut inventory, pods) = futures::try_join!(nodes(cluster), pods)?;
    inventory.warnings.extend(warning(&pods, "their requests are not counted"));
    if let Seen::All(pods) = pods {
        pods.into_iter().for_each(|pod| inventory.index.insert(pod));
    }
    Ok(inventory)
}

pub async fn for_draining(cluster: &Cluster) -> Result<NodeInventory> {
    let volumes = Query::of::<PersistentVolume>(None);
    let attachments = Query::of::<VolumeAttachment>(None);
    let services = Query::of::<Service>(None);
    let (index, volumes, attachments, services, autoscalers) = futures::try_join!(
        index(cluster, drain_queries()),
        list(cluster, &volumes, Volume::of),
        list(cluster, &attachments, IndexEntry::digest),
        list(cluster, &services, LocalService::of),
        autoscalers(cluster),
    )?;
    let warnings = [
        warning(&volumes, "volumes are not checked or awaited"),
        warning(&attachments, "volumes are not awaited"),
        warning(&services, "nodes stay in their load balancers"),
    ];
    Ok(NodeInventory {
        volumes: Volumes(volumes.map(HashMap::from_iter)).into(),
        attachments: attachments.map(drop),
        local_services: services.map(Into::into),
        autoscalers,
        host: super::host::find(),
        warnings: warnings.into_iter().flatten().collect(),
        ..NodeInventory::new(index)
    })
}

/// Only an autoscaler that is seen lifts a blocker, so a gap here errs on the safe side.
async fn autoscalers(cluster: &Cluster) -> Result<Autoscalers> {
    let maps = Query::of::<ConfigMap>(Some("kube-system")).metadata_only();
    let status = maps.field("metadata.name", "cluster-autoscaler-status");
    let pools = Query::new(KarpenterPool::resource(), None);
    let status = list(cluster, &status, |_| Ok(Some(())));
    let (status, pools) = futures::try_join!(status, list(cluster, &pools, KarpenterPool::of))?;
    let has_status_map = status.all().is_some_and(|maps| !maps.is_empty());
    Ok(Autoscalers { has_status_map, pools: pools.required().unwrap_or_default() })
}

fn warning<T>(seen: &Seen<T>, consequence: &str) -> Option<Notice> {
    Some(Notice::new(format!("{}, so {consequence}", seen.gap()?)))
}
