//! With `-n` forgotten, only the cluster-wide half of a working install would go.

use anyhow::{Result, bail};
use itertools::Itertools;
use teardown::cluster::{Cluster, Query};
use teardown::error::Notice;
use teardown::run::actions::dependents_of;

use super::entry::{Entry, Part};
use super::{Snapshot, World};
use crate::sources::Source;

/// A rerun finds the namespace empty too, so it takes a namesake elsewhere to stop the run.
pub async fn check(
    cluster: &Cluster,
    source: &Source,
    entries: &[Entry<'_>],
    snapshot: &mut Snapshot,
) -> Result<()> {
    let is_defaulted = |it: &&Entry| {
        it.part == Part::File && it.manifest.key.namespace.is_none() && it.key.namespace.is_some()
    };
    let defaulted = entries.iter().filter(is_defaulted).collect_vec();
    let workload = defaulted.iter().find(|it| !dependents_of(&it.resource).is_empty());
    let Some(sample) = workload.or(defaulted.first()) else { return Ok(()) };
    if defaulted.iter().any(|entry| snapshot.world.get(&entry.key).is_some()) {
        return Ok(());
    }
    let here = &snapshot.namespace;
    let absence = format!("none of the objects that name no namespace is in {here}");
    if source.scope.namespace.is_none() && !snapshot.candidates.is_empty() {
        let query = Query::new(sample.resource.clone(), None).metadata_only();
        let namesakes =
            World::of(cluster, [query.field("metadata.name", &sample.key.name)]).await?;
        if let Some(namesake) = namesakes.all().next() {
            let there = namesake.namespace().unwrap_or_default();
            let hint = format!("pass -n {there}; if that is something else, pass -n {here}");
            bail!(Notice::new(format!("{absence}, but there is {namesake}")).hint(hint));
        }
    }
    snapshot.warnings.push(Notice::new(absence).hint("if they were applied elsewhere, pass -n"));
    Ok(())
}
