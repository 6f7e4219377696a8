//! Finds what a recipe names.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use anyhow::{Result, bail};
use itertools::Itertools;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use serde_json::Value;
use teardown::cluster::{Cluster, Query};
use teardown::error::Notice;
use teardown::object::{Object, Resource};
use teardown::text;

use super::coverage::without_overlaps;
use super::{Candidate, Origin, Snapshot, World, by_name};
use crate::model::Key;
use crate::recipes::{ConfigEdit, KindName, Pattern, Recipe, Settings, Shared};

pub async fn read(cluster: &Cluster, recipe: &Recipe, snapshot: &mut Snapshot) -> Result<()> {
    snapshot.read_definitions(cluster).await?;
    let home = snapshot.namespace.clone();
    let shared = recipe.shared.iter();
    let telling = shared.flat_map(|it| it.users.kinds.iter().chain([&it.namespaces_of]));
    let telling = telling.chain(recipe.settings.iter().map(|named| &named.kind));
    let mut lists = queries(snapshot, telling, None);
    lists.extend(queries(snapshot, recipe.objects.iter().flat_map(|it| &it.kinds), Some(&home)));
    snapshot.world.read(cluster, without_overlaps(lists)).await?;
    let Snapshot { world, catalog, .. } = snapshot;
    world.narrow(cluster, &[home.clone()].into(), |kind| catalog.is_namespaced(kind)).await?;

    let settings = settings_objects(recipe, snapshot);
    snapshot.settings = Settings(settings.iter().map(|object| object.to_value()).try_collect()?);
    let found = matching(&snapshot.world, &recipe.objects, &home);
    let is_here = !settings.is_empty() || found.iter().any(|object| object.namespace().is_some());
    if !is_here {
        refuse_if_elsewhere(recipe, snapshot)?;
    }
    let reason = format!("in the recipe {}", recipe.name);
    snapshot.candidates.extend(found.iter().map(|it| Candidate::new(it, Origin::Matched, &reason)));

    let owns_home = recipe.owns_namespace && (is_here || recipe.namespace.as_ref() == Some(&home));
    let hubs = recipe.shared.iter().flat_map(|it| hubs(&snapshot.world, it)).collect_vec();
    let namespaces =
        hubs.iter().chain(owns_home.then_some(&home)).map(|it| Key::named::<Namespace>(None, it));
    let maps = recipe.config_edits.iter().filter_map(|edit| edited_map(edit, &snapshot.settings));
    let wanted = (namespaces.map(|key| (Resource::of::<Namespace>(), key)))
        .chain(maps.map(|key| (Resource::of::<ConfigMap>(), key)));
    let fetched = by_name::fetch(cluster, wanted.collect_vec()).await?;
    for object in fetched.objects {
        let candidate = Candidate::new(&object, Origin::Matched, &reason);
        snapshot.candidates.extend(object.is::<Namespace>().then_some(candidate));
        snapshot.world.insert(object);
    }
    if !fetched.forbidden.is_empty() {
        let names = text::some_of(fetched.forbidden);
        snapshot
            .warnings
            .push(Notice::new(format!("you may not read {names}, so that is left as it is")));
    }
    match &recipe.shared {
        Some(shared) => read_shared(cluster, shared, &hubs, snapshot).await,
        None => Ok(()),
    }
}

pub fn settings_objects(recipe: &Recipe, snapshot: &Snapshot) -> Vec<Arc<Object>> {
    let keys = recipe.settings.iter().filter_map(|named| {
        let written = Key::new(&named.kind.group, &named.kind.kind, None, &named.name);
        snapshot.catalog.locate(&written, &snapshot.namespace)
    });
    keys.filter_map(|(_, key)| snapshot.world.get(&key).cloned()).collect()
}

pub fn edited_map(edit: &ConfigEdit, settings: &Settings) -> Option<Key> {
    let namespace = settings.first_of(&edit.namespace)?;
    Some(Key::named::<ConfigMap>(Some(&namespace), &settings.fill(&edit.config_map)?))
}

/// Kinds that are not served have no objects.
fn queries<'a>(
    snapshot: &Snapshot,
    kinds: impl Iterator<Item = &'a KindName>,
    namespace: Option<&str>,
) -> Vec<Query> {
    let served = kinds.filter_map(|name| snapshot.catalog.find(&name.group, &name.kind));
    served
        .map(|kind| Query::new(kind.resource.clone(), namespace.filter(|_| kind.namespaced)))
        .collect()
}

fn matching(world: &World, patterns: &[Pattern], namespace: &str) -> Vec<Arc<Object>> {
    let reachable =
        world.all().filter(|object| object.namespace().is_none_or(|it| it == namespace));
    reachable.filter(|object| patterns.iter().any(|it| it.matches(object))).cloned().collect()
}

/// With the wrong namespace, the cluster-wide objects of a working install would still match.
fn refuse_if_elsewhere(recipe: &Recipe, snapshot: &Snapshot) -> Result<()> {
    let elsewhere = snapshot
        .world
        .all()
        .find(|it| recipe.has_setting(it))
        .and_then(|object| object.namespace());
    match elsewhere.filter(|_| !recipe.objects.is_empty()) {
        Some(other) => {
            let message = format!(
                "{} is installed in namespace {other}, not {}",
                recipe.name, snapshot.namespace
            );
            bail!(Notice::new(message).hint(format!("pass -n {other}")))
        }
        None => Ok(()),
    }
}

/// The namespaces of the shared part.
fn hubs(world: &World, shared: &Shared) -> BTreeSet<String> {
    let markers = world.of_kind(&shared.namespaces_of.group, &shared.namespaces_of.kind);
    markers.filter_map(|marker| marker.meta.namespace.clone()).collect()
}

async fn read_shared(
    cluster: &Cluster,
    shared: &Shared,
    hubs: &[String],
    snapshot: &mut Snapshot,
) -> Result<()> {
    let kinds = || shared.objects.iter().flat_map(|pattern| &pattern.kinds);
    let lists = hubs.iter().flat_map(|hub| queries(snapshot, kinds(), Some(hub))).collect_vec();
    snapshot.world.read(cluster, lists).await?;
    let own = snapshot.settings.fill(&shared.users.own).or(snapshot.facts.own_id.take());
    snapshot.facts.own_id = own;
    for hub in hubs {
        let parts = matching(&snapshot.world, &shared.objects, hub);
        let reason = format!("part of {}", shared.name);
        snapshot
            .candidates
            .extend(parts.iter().map(|it| Candidate::new(it, Origin::Matched, &reason)));
        let Some(users) = other_users(shared, hub, snapshot)? else { continue };
        let parts: HashSet<_> = parts.iter().map(|part| part.uid()).collect();
        for candidate in &mut snapshot.candidates {
            let object = &candidate.object;
            let is_needed = (object.is::<Namespace>() && object.name() == hub)
                || parts.contains(object.uid())
                || shared.needs.iter().any(|pattern| pattern.matches(object));
            if is_needed {
                candidate.objection = Some(format!("{} in {hub} is used by {users}", shared.name));
            }
        }
    }
    Ok(())
}

fn other_users(shared: &Shared, hub: &str, snapshot: &Snapshot) -> Result<Option<String>> {
    let lists = queries(snapshot, shared.users.kinds.iter(), Some(hub));
    if !lists.iter().all(|query| snapshot.world.covers(&query.resource, Some(hub))) {
        return Ok(Some("clusters that you may not list".into()));
    }
    let mut others = BTreeSet::new();
    let users =
        lists.iter().flat_map(|it| snapshot.world.of_kind(&it.resource.group, &it.resource.kind));
    for user in users.filter(|user| user.namespace() == Some(hub)) {
        let whole = user.to_value()?;
        let id = whole.pointer(&shared.users.field).and_then(Value::as_str).unwrap_or(user.name());
        others.extend((Some(id) != snapshot.facts.own_id.as_deref()).then(|| id.to_owned()));
    }
    Ok((!others.is_empty()).then(|| text::some_of(others)))
}
