//! Lists Helm's records.

use anyhow::Result;
use kube::core::Expression;
use teardown::cluster::{Cluster, Query};

use crate::model::{Inventory, helm};

/// The records that no later revision has replaced, in `scope` or as much of it as we may read.
pub async fn current(cluster: &Cluster, scope: Option<&str>, fallback: &str) -> Result<Inventory> {
    let filter = Expression::NotEqual("status".into(), "superseded".into());
    let mut records = Inventory::listing(cluster, helm::queries(scope, filter.clone())).await?;
    records.read(cluster, helm::queries(scope.or(Some(fallback)), filter)).await?;
    Ok(records)
}

/// The metadata of every record in `namespace`.
pub async fn history(cluster: &Cluster, namespace: &str) -> Result<Inventory> {
    let queries = helm::queries(Some(namespace), Expression::Exists("name".into()));
    Inventory::listing(cluster, queries.map(Query::metadata_only)).await
}
