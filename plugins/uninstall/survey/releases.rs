//! Finds Helm's records.

use std::sync::Arc;

use anyhow::{Result, bail};
use itertools::Itertools;
use kube::core::Expression;
use teardown::cluster::Cluster;
use teardown::error::Notice;
use teardown::object::Object;
use teardown::text;

use super::World;
use crate::sources::helm::{self, Release, ReleaseName};

/// The records that no later revision has replaced, in `scope` or as much of it as we may read.
pub async fn current(cluster: &Cluster, scope: Option<&str>, fallback: &str) -> Result<World> {
    let filter = Expression::NotEqual("status".into(), "superseded".into());
    let mut records = World::of(cluster, helm::queries(scope, filter)).await?;
    records.narrow(cluster, &[fallback.to_owned()].into(), |_| true).await?;
    Ok(records)
}

/// The newest record of each release.
pub fn newest(records: &World) -> Vec<&Arc<Object>> {
    let revision = |record: &Object| record.meta.label("version")?.parse::<u64>().ok();
    let ordered = records.all().filter(|record| helm::is_record(record)).sorted_by_key(|record| {
        (ReleaseName::of_record(record), std::cmp::Reverse(revision(record)))
    });
    ordered.unique_by(|record| ReleaseName::of_record(record)).collect()
}

pub async fn named(
    cluster: &Cluster,
    namespace: &str,
    name: Option<&str>,
) -> Result<Option<Release>> {
    let Some(name) = name else { return Ok(None) };
    let filter = Expression::Equal("name".into(), name.into());
    let mut records = World::of(cluster, helm::queries(Some(namespace), filter)).await?;
    // One driver's records are enough; none at all must not pass for "no such release".
    if records.all().next().is_none() {
        records = records.whole()?;
    }
    Release::of(records.all().filter(|record| helm::is_record(record)).cloned().collect())
}

/// Fails if a release was named, with the likeliest slip.
pub fn require(name: Option<&str>, namespace: &str, records: &World) -> Result<()> {
    let Some(name) = name else { return Ok(()) };
    let known = newest(records).into_iter().map(|it| ReleaseName::of_record(it)).collect_vec();
    let here = known.iter().filter(|it| it.namespace == namespace).map(|it| it.name.as_str());
    let hint = if let Some(elsewhere) = known.iter().find(|release| release.name == name) {
        format!("there is one in namespace {0}: pass -n {0}", elsewhere.namespace)
    } else if let Some(nearest) = text::nearest(name, here) {
        format!("did you mean {nearest}?")
    } else {
        "kubectl uninstall list -A shows what is installed".into()
    };
    bail!(
        Notice::new(format!("there is no Helm release {name} in namespace {namespace}")).hint(hint)
    )
}
