//! Reads the server's kinds, and what extends it.

use anyhow::{Context, Result};
use teardown::cluster::{Cluster, Query};
use teardown::inventory::Catalog;
use teardown::object::{Crd, Key};

use crate::model::{Inventory, webhooks};

/// A cluster's CRDs can add up to hundreds of megabytes, so they are read only if need be.
pub async fn read(cluster: &Cluster, with_crds: bool) -> Result<Inventory> {
    let mut queries = webhooks::queries().to_vec();
    if with_crds {
        queries.push(crds());
    }
    let (discovery, mut inventory) = tokio::try_join!(
        async { cluster.discover().await.context("cannot ask the server for its kinds") },
        Inventory::listing(cluster, queries),
    )?;
    inventory.set_catalog(Catalog::new(discovery))?;
    Ok(inventory)
}

pub fn crds() -> Query {
    Query::of::<Crd>(None)
}

/// Reads the CRDs if only one of those can tell where to look for an object of `keys`.
pub async fn define<'a>(
    cluster: &Cluster,
    inventory: &mut Inventory,
    keys: impl IntoIterator<Item = &'a Key>,
) -> Result<()> {
    let is_unclear = |key: &Key| {
        inventory.catalog().find(&key.group, &key.kind).is_none_or(|kind| kind.may_convert)
    };
    if keys.into_iter().any(is_unclear) {
        inventory.read(cluster, [crds()]).await?;
    }
    Ok(())
}
