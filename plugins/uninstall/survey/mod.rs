//! Reads what the planner needs in rounds: the cluster's outline, the add-on, then its surroundings.

mod by_products;
mod cleanup;
pub mod doctor;
mod files;
pub mod installed;
mod outline;
mod records;
pub mod remains;
mod selection;
mod sources;
mod surroundings;

use anyhow::Result;
use futures::future::try_join_all;
use itertools::Itertools;
use k8s_openapi::api::core::v1::Namespace;
use teardown::cluster::Cluster;
use teardown::error::Notice;
use teardown::inventory::by_name::{fetch, unread};
use teardown::kubectl::Kubectl;
use teardown::object::Key;
use teardown::text;

pub use self::selection::{Selection, Target, Targets};
use self::sources::Search;
pub use self::surroundings::leases;
use crate::model::helm::OtherReleases;
use crate::model::journal::{FALLBACK_NAMESPACE, Facts, Journal};
use crate::model::recipes::Recipe;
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
        deployers: Recipe::built_in()?.into_iter().filter_map(|it| it.deployer).collect(),
        ..AddOn::default()
    };
    let search = Search { cluster, records, history };
    for source in &target.sources {
        source.find(&search, &mut add_on).await?;
    }
    add_journaled(cluster, &mut add_on).await?;
    cleanup::read(cluster, &options.cleanup, &mut add_on).await?;
    add_on.deployers.extend(add_on.recipe.as_ref().and_then(|recipe| recipe.deployer.clone()));
    if options.delete_namespace {
        add_namespace(cluster, &mut add_on).await?;
    }
    surroundings::read(cluster, options, &mut add_on).await?;
    let (records, own) = (search.records, add_on.release.clone());
    let parse = move || OtherReleases::new(records.objects(), records.gaps().is_empty(), own);
    add_on.other_releases = tokio::task::spawn_blocking(parse).await?;
    add_on.warnings.extend(add_on.other_releases.warning());
    Ok(add_on)
}

/// For `--delete-namespace`, where no source names a Namespace. Helm records nothing about one that it created.
async fn add_namespace(cluster: &Cluster, add_on: &mut AddOn) -> Result<()> {
    let is_at_home =
        add_on.release.as_ref().is_some_and(|it| it.mark().namespace == add_on.namespace);
    if !is_at_home && add_on.parts().any(|part| part.is::<Namespace>()) {
        return Ok(());
    }
    let used = add_on.parts().filter_map(|part| part.meta.namespace.clone()).unique().collect_vec();
    let name =
        if is_at_home { &add_on.namespace } else { used.first().unwrap_or(&add_on.namespace) };
    let key = Key::named::<Namespace>(None, name);
    let is_forbidden = !read_named(cluster, add_on, std::slice::from_ref(&key)).await?.is_empty();
    let is_there = add_on.candidates.iter().any(|it| it.object.namespace() == Some(&key.name));
    let obstacle = if is_forbidden {
        format!("you may not read {key}")
    } else if is_at_home || (is_there && used.len() == 1) {
        add_on.add(&key, Origin::Found, "the add-on's namespace");
        return Ok(());
    } else if add_on.inventory.get(&key).is_none() {
        return Ok(());
    } else if used.len() > 1 {
        format!("the add-on is in several: {}", text::some_of(&used))
    } else {
        format!("nothing of the add-on is in {key}")
    };
    let by_name = Kubectl::new(["uninstall", &format!("namespace/{}", key.name)]);
    let blocker = Notice::new(format!("--delete-namespace cannot be obeyed, as {obstacle}"));
    add_on
        .blockers
        .push(blocker.hint(format!("leave the flag out, or name the namespace: {by_name}")));
    Ok(())
}

/// Those that an unfinished run for `target` has left.
pub async fn journals(cluster: &Cluster, target: &Target) -> Result<Vec<Journal>> {
    let namespace = target.namespace(cluster);
    let identity = target.identity(namespace);
    let (_, places) = read_journals(cluster, namespace, &identity).await?;
    Ok(places.iter().map(|place| Journal::new(place, &identity)).collect())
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
