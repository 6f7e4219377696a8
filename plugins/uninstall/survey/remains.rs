//! Reads what earlier removals, by any tool, may have left.

use anyhow::Result;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::api::batch::v1::CronJob;
use k8s_openapi::api::core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod};
use teardown::cluster::{Cluster, Query};
use teardown::inventory::Catalog;
use teardown::object::Object;

use super::{outline, records};
use crate::model::helm::{self, OtherReleases, ReleaseName};
use crate::model::{Inventory, rbac};

pub struct Remains {
    pub inventory: Inventory,
    pub marked: Inventory,
    pub releases: OtherReleases,
}

/// What is missing from a list would look as if it had gone, so each but those by label must succeed.
pub async fn read(cluster: &Cluster) -> Result<Remains> {
    let namespace = &cluster.config().namespace;
    let (mut inventory, records) =
        tokio::try_join!(outline::read(cluster, true), records::current(cluster, None, namespace))?;
    let whole = [Query::of::<Pod>, Query::of::<Node>, Query::of::<PersistentVolume>];
    let brief = [
        Query::of::<PersistentVolumeClaim>,
        Query::of::<Deployment>,
        Query::of::<StatefulSet>,
        Query::of::<DaemonSet>,
        Query::of::<CronJob>,
    ];
    let queries = (whole.into_iter().map(|of| of(None)))
        .chain(brief.map(|of| of(None).metadata_only()))
        .chain(rbac::queries());
    let catalog = inventory.catalog().clone();
    let (marked, ()) =
        tokio::try_join!(marked(cluster, &catalog, namespace), inventory.read(cluster, queries))?;
    records.require_all()?;
    inventory.require_all()?;
    Ok(Remains { inventory, marked, releases: OtherReleases::new(records.objects(), true, None) })
}

/// The metadata of what Helm has labelled, in `fallback` if not everywhere.
pub async fn marked(cluster: &Cluster, catalog: &Catalog, fallback: &str) -> Result<Inventory> {
    let mut marked = Inventory::new(catalog.clone());
    let lists =
        catalog.lasting().map(|kind| Query::new(kind.resource.clone(), None).metadata_only());
    marked.read(cluster, lists.map(helm::only_labelled)).await?;
    marked.narrow(cluster, &[fallback.into()].into()).await?;
    Ok(marked)
}

/// Controllers copy Helm's marks to what they make.
pub fn release_of(object: &Object) -> Option<ReleaseName> {
    ReleaseName::marked_on(&object.meta).filter(|_| object.meta.controller().is_none())
}
