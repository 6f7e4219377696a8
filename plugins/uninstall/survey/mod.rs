//! Reads what the planner needs in rounds: the cluster's outline, the add-on, then its surroundings.

mod cleanup;
pub mod doctor;
mod files;
pub mod installed;
mod outline;
mod records;
mod selection;
mod sources;
mod surroundings;

use anyhow::Result;
use futures::future::try_join_all;
use itertools::Itertools;
use k8s_openapi::api::core::v1::Namespace;
use teardown::cluster::Cluster;
use teardown::inventory::by_name::{fetch, unread};
use teardown::object::Key;

pub use self::selection::{Selection, Target};
use self::sources::Search;
pub use self::surroundings::leases;
use crate::model::helm::{OtherReleases, Release};
use crate::model::journal::{FALLBACK_NAMESPACE, Facts, Journal};
use crate::model::{AddOn, Options, Origin};

pub async fn survey(cluster: &Cluster, target: &Target, options: &Options) -> Result<AddOn> {
    let namespace = target.namespace(cluster);
    let identity = target.identity(namespace);
    let needs_crds =
        options.delete_namespace || target.sources.iter().any(|source| source.needs_crds());
    let (inventory, records, history, (facts, journals)) = tokio::try_join!(
        outline::read(cluster, needs_crds),
        records::current(cluster, None, namespace),
        records::history(cluster, namespace),
        read_journals(cluster, namespace, &identity),
    )?;
    let mut add_on = AddOn {
        name: target.name.clone(),
        label: target.label(),
        identity,
        namespace: namespace.into(),
        inventory,
        facts,
        journals,
        ..AddOn::default()
    };
    let search = Search { cluster, records, history };
    for source in &target.sources {
        source.find(&search, &mut add_on).await?;
    }
    add_journaled(cluster, &mut add_on).await?;
    cleanup::read(cluster, &options.cleanup, &mut add_on).await?;
    // Helm records nothing about a namespace that it created, so only the user can say that it goes.
    let is_at_home = |release: &Release| release.mark().namespace == namespace;
    if options.delete_namespace && add_on.release.as_deref().is_some_and(is_at_home) {
        add_on.add(
            &Key::named::<Namespace>(None, namespace),
            Origin::Found,
            "the release's namespace",
        );
    }
    surroundings::read(cluster, &mut add_on).await?;
    let (records, own) = (search.records, add_on.release.clone());
    let parse = move || OtherReleases::new(records.objects(), records.gaps().is_empty(), own);
    add_on.other_releases = tokio::task::spawn_blocking(parse).await?;
    add_on.warnings.extend(add_on.other_releases.warning());
    Ok(add_on)
}

async fn read_journals(
    cluster: &Cluster,
    namespace: &str,
    identity: &str,
) -> Result<(Facts, Vec<String>)> {
    // A journal only ever moves to the fallback, so that one is the newer.
    let places = [FALLBACK_NAMESPACE, namespace].into_iter().unique().map(async |place| {
        let facts = Journal::new(place, identity).read(cluster).await?;
        anyhow::Ok(facts.map(|facts| (facts, place.to_owned())))
    });
    let (facts, places): (Vec<_>, _) = try_join_all(places).await?.into_iter().flatten().unzip();
    Ok((facts.into_iter().next().unwrap_or_default(), places))
}

/// What an earlier run found by evidence that it has since destroyed.
async fn add_journaled(cluster: &Cluster, add_on: &mut AddOn) -> Result<()> {
    let journaled = add_on.facts.found.clone();
    let keys = journaled.iter().map(|found| found.key.clone()).collect_vec();
    outline::define(cluster, &mut add_on.inventory, &keys).await?;
    read_named(cluster, add_on, &keys).await?;
    for found in journaled {
        if add_on.inventory.by_uid(&found.uid).is_some() {
            add_on.add(&found.key, Origin::Found, &found.reason);
        }
    }
    Ok(())
}

/// Adds to the inventory those that it lacks. Returns the keys of what we may not read.
async fn read_named(cluster: &Cluster, add_on: &mut AddOn, keys: &[Key]) -> Result<Vec<Key>> {
    let located = keys.iter().filter_map(|key| add_on.locate(key));
    fetch(cluster, unread(&add_on.inventory, located)).await?.add_to(&mut add_on.inventory)
}
