//! Reads the cluster's objects: one list for each kind, all at once.

use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use k8s_openapi::api::apps::v1::{ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{
    ConfigMap, Node, PersistentVolume, Pod, ReplicationController, Service,
};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1::VolumeAttachment;
use teardown::cluster::{ApiError, Cluster, Query};
use teardown::error::Notice;
use teardown::object::Resource;

use crate::model::{
    Autoscalers, ClusterIndex, IndexEntry, KarpenterPool, LocalService, NodeInventory, Volume,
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

pub async fn index(cluster: &Cluster, queries: &[Query]) -> Result<ClusterIndex> {
    let lists = try_join_all(queries.iter().map(async |query| {
        entries(cluster, query).await.with_context(|| format!("cannot list {query}"))
    }));
    Ok(lists.await?.into_iter().flatten().collect())
}

pub async fn nodes(cluster: &Cluster) -> Result<NodeInventory> {
    let index = index(cluster, &[Query::of::<Node>(None)]).await?;
    Ok(NodeInventory { index, ..NodeInventory::default() })
}

/// Nodes, and the pods that hold something on them.
pub async fn for_listing(cluster: &Cluster) -> Result<NodeInventory> {
    let live = Query::of::<Pod>(None)
        .field_not("status.phase", "Succeeded")
        .field_not("status.phase", "Failed");
    let (inventory, pods) = futures::join!(nodes(cluster), entries(cluster, &live));
    let mut inventory = inventory?;
    let pods = inventory.unless_forbidden(pods, &live, "their requests are not counted")?;
    pods.into_iter().flatten().for_each(|pod| inventory.index.insert(pod));
    Ok(inventory)
}

pub async fn for_draining(cluster: &Cluster) -> Result<NodeInventory> {
    let queries = drain_queries();
    let volumes = Query::of::<PersistentVolume>(None);
    let attachments = Query::of::<VolumeAttachment>(None);
    let services = Query::of::<Service>(None);
    let (index, bound, attached, local, autoscalers) = futures::join!(
        index(cluster, &queries),
        cluster.list_map(&volumes, Volume::of),
        entries(cluster, &attachments),
        cluster.list_map(&services, LocalService::of),
        autoscalers(cluster),
    );
    let (index, autoscalers, host) = (index?, autoscalers?, super::host::find());
    let mut inventory = NodeInventory { index, autoscalers, host, ..NodeInventory::default() };
    let bound =
        inventory.unless_forbidden(bound, &volumes, "volumes are not checked or awaited")?;
    let attached = inventory.unless_forbidden(attached, &attachments, "volumes are not awaited")?;
    let local =
        inventory.unless_forbidden(local, &services, "nodes stay in their load balancers")?;
    inventory.sees_attachments = bound.is_some() && attached.is_some();
    inventory.local_services = local.map(Into::into);
    let by_claim = bound.into_iter().flatten().map(|volume| (volume.claim.clone(), volume));
    inventory.volumes = Arc::new(by_claim.collect());
    Ok(inventory)
}

async fn entries(cluster: &Cluster, query: &Query) -> Result<Vec<IndexEntry>, ApiError> {
    cluster.list_map(query, |object| IndexEntry::of(&object.into()).map(Some)).await
}

async fn autoscalers(cluster: &Cluster) -> Result<Autoscalers> {
    let status = Query::of::<ConfigMap>(Some("kube-system"))
        .field("metadata.name", "cluster-autoscaler-status")
        .metadata_only();
    let pools = Query::new(Resource::new("karpenter.sh", "v1", "NodePool", "nodepools"), None);
    let (status, pools) =
        futures::join!(cluster.list(&status), cluster.list_map(&pools, KarpenterPool::of));
    Ok(Autoscalers { has_status_map: !if_visible(status)?.is_empty(), pools: if_visible(pools)? })
}

/// Not seeing an autoscaler errs on the safe side: the blocker stands.
fn if_visible<T>(list: Result<Vec<T>, ApiError>) -> Result<Vec<T>> {
    match list {
        Err(error) if error.is_forbidden() || error.is_unserved() => Ok(Vec::new()),
        list => list.context("cannot look for an autoscaler"),
    }
}

impl NodeInventory {
    fn unless_forbidden<T>(
        &mut self,
        list: Result<T, ApiError>,
        query: &Query,
        consequence: &str,
    ) -> Result<Option<T>> {
        match list {
            Err(error) if error.is_forbidden() => {
                self.warnings
                    .push(Notice::new(format!("you may not list {query}, so {consequence}")));
                Ok(None)
            }
            list => list.map(Some).with_context(|| format!("cannot list {query}")),
        }
    }
}
