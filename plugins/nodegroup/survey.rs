//! Reads what the planners need: one list for each kind, all at once.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use k8s_openapi::api::apps::v1::{ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Node, PersistentVolume, Pod, ReplicationController, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1::VolumeAttachment;
use teardown::cluster::{ApiError, Cluster, Query};
use teardown::error::Notice;

use crate::drain::{Autoscalers, Host, LocalService};
use crate::world::{ClusterIndex, IndexEntry, Volume};

/// Volumes by the namespace and name of their claims.
pub type Volumes = HashMap<(String, String), Volume>;

#[derive(Default)]
pub struct NodeInventory {
    pub index: ClusterIndex,
    pub volumes: Arc<Volumes>,
    /// None where the user may not list Services.
    pub local_services: Option<Arc<[LocalService]>>,
    pub sees_attachments: bool,
    pub autoscalers: Autoscalers,
    pub host: Host,
    pub warnings: Vec<Notice>,
}

/// What a drain cannot be paced without.
pub fn essentials() -> Vec<Query> {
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

pub async fn read(cluster: &Cluster, queries: &[Query]) -> Result<ClusterIndex> {
    let lists = try_join_all(queries.iter().map(async |query| {
        items(cluster, query).await.with_context(|| format!("cannot list {query}"))
    }));
    let mut index = ClusterIndex::default();
    lists.await?.into_iter().flatten().for_each(|item| index.insert(item));
    Ok(index)
}

pub async fn nodes(cluster: &Cluster) -> Result<NodeInventory> {
    Ok(NodeInventory {
        index: read(cluster, &[Query::of::<Node>(None)]).await?,
        ..NodeInventory::default()
    })
}

/// Nodes, and the pods that hold something on them.
pub async fn for_listing(cluster: &Cluster) -> Result<NodeInventory> {
    let live = Query::of::<Pod>(None)
        .field_not("status.phase", "Succeeded")
        .field_not("status.phase", "Failed");
    let (inventory, pods) = futures::join!(nodes(cluster), items(cluster, &live));
    let mut inventory = inventory?;
    let pods = inventory.unless_forbidden(pods, &live, "their requests are not counted")?;
    pods.into_iter().flatten().for_each(|pod| inventory.index.insert(pod));
    Ok(inventory)
}

pub async fn for_draining(cluster: &Cluster) -> Result<NodeInventory> {
    let essentials = essentials();
    let volumes = Query::of::<PersistentVolume>(None);
    let attachments = Query::of::<VolumeAttachment>(None);
    let services = Query::of::<Service>(None);
    let (index, bound, attached, local, autoscalers) = futures::join!(
        read(cluster, &essentials),
        cluster.list_map(&volumes, Volume::of),
        items(cluster, &attachments),
        cluster.list_map(&services, LocalService::of),
        Autoscalers::survey(cluster),
    );
    let mut inventory = NodeInventory {
        index: index?,
        autoscalers: autoscalers?,
        host: Host::find(),
        ..NodeInventory::default()
    };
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

async fn items(cluster: &Cluster, query: &Query) -> Result<Vec<IndexEntry>, ApiError> {
    cluster.list_map(query, |object| IndexEntry::of(&object.into()).map(Some)).await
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
