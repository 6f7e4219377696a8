//! `recipe/NAME` and `--recipe`.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use async_trait::async_trait;
use itertools::Itertools;
use k8s_openapi::api::core::v1::Namespace;
use serde_json::Value;
use teardown::cluster::{Cluster, Query};
use teardown::error::Notice;
use teardown::inventory::Seen;
use teardown::object::Key;
use teardown::text;

use super::{FromRelease, Search, Source, see_list};
use crate::model::helm::{self, Record, ReleaseName};
use crate::model::recipes::{KindName, Pattern, Recipe, Settings, Shared};
use crate::model::{AddOn, Candidate, Inventory, Origin};
use crate::survey::{outline, read_named};

pub struct FromRecipe {
    pub recipe: Recipe,
    /// From `-n`.
    pub namespace: Option<String>,
    /// It was named without `recipe/`, so a release may have been meant.
    pub is_bare_name: bool,
    /// No release was named, so one of its charts is part of it.
    pub finds_release: bool,
    pub must_exist: bool,
}

#[async_trait(?Send)]
impl Source for FromRecipe {
    async fn find(&self, search: &Search, add_on: &mut AddOn) -> Result<()> {
        if self.is_bare_name {
            self.refuse_namesake(search, &add_on.namespace)?;
        }
        if self.finds_release
            && let Some(name) = self.release_of_its_chart(search, &add_on.namespace)
        {
            FromRelease { name, must_exist: false, seeks_remains: false }
                .find(search, add_on)
                .await?;
        }
        read(search.cluster, &self.recipe, add_on).await?;
        if self.must_exist
            && add_on.candidates.is_empty()
            && add_on.release.is_none()
            && add_on.journals.is_empty()
        {
            let message =
                format!("{} is not installed in namespace {}", add_on.label, add_on.namespace);
            bail!(Notice::new(message).hint(see_list()));
        }
        Ok(())
    }

    fn needs_crds(&self) -> bool {
        true
    }
}

impl FromRecipe {
    fn refuse_namesake(&self, search: &Search, usual: &str) -> Result<()> {
        let current = self.namespace.as_ref().unwrap_or(&search.cluster.config().namespace);
        for record in helm::newest(search.records.objects()) {
            let release = ReleaseName::of_record(record);
            let ReleaseName { name, namespace } = &release;
            if *name == self.recipe.name && (namespace == usual || namespace == current) {
                let message = format!("{name} is the name of a recipe, and of {release}");
                let hint = format!("name it as helm/{name} -n {namespace}, or as recipe/{name}");
                return Err(Notice::new(message).hint(hint).usage());
            }
        }
        Ok(())
    }

    fn release_of_its_chart(&self, search: &Search, namespace: &str) -> Option<String> {
        let record = helm::newest(search.records.objects()).into_iter().find(|record| {
            record.namespace() == Some(namespace)
                && Record::decode(record)
                    .is_ok_and(|content| self.recipe.charts.contains(&content.chart().name))
        });
        Some(ReleaseName::of_record(record?).name)
    }
}

/// The built-in recipe for the release's chart, if there is one.
pub struct FromChart;

#[async_trait(?Send)]
impl Source for FromChart {
    async fn find(&self, search: &Search, add_on: &mut AddOn) -> Result<()> {
        let Some(release) = &add_on.release else { return Ok(()) };
        let chart = &release.latest.chart().name;
        match Recipe::built_in()?.into_iter().find(|recipe| recipe.charts.contains(chart)) {
            Some(recipe) => read(search.cluster, &recipe, add_on).await,
            None => Ok(()),
        }
    }
}

async fn read(cluster: &Cluster, recipe: &Recipe, add_on: &mut AddOn) -> Result<()> {
    add_on.recipe = Some(recipe.clone());
    list(cluster, recipe, add_on).await?;
    let (here, reason) = (add_on.namespace.clone(), format!("in the recipe {}", recipe.name));
    let settings = add_on.settings_objects();
    add_on.settings = Settings(settings.iter().map(|object| object.to_value()).try_collect()?);
    let found = add_matches(add_on, &recipe.objects, &here, &reason);
    let is_here = !settings.is_empty() || found.iter().any(|key| key.namespace.is_some());
    if !is_here {
        refuse_if_elsewhere(recipe, add_on)?;
    }

    let shared = recipe.shared.iter().flat_map(|shared| namespaces_of(&add_on.inventory, shared));
    let mut namespaces = shared.collect_vec();
    if recipe.owns_namespace && (is_here || recipe.namespace.as_ref() == Some(&here)) {
        namespaces.push(here);
    }
    let namespaces =
        namespaces.iter().map(|name| Key::named::<Namespace>(None, name)).collect_vec();
    let edited = recipe.config_edits.iter().filter_map(|edit| edit.config_map(&add_on.settings));
    let keys = edited.chain(namespaces.clone()).collect_vec();
    let forbidden = read_named(cluster, add_on, &keys).await?;
    if !forbidden.is_empty() {
        let message =
            format!("you may not read {}, so that is left as it is", text::some_of(forbidden));
        add_on.warnings.push(Notice::new(message));
    }
    namespaces.iter().for_each(|key| add_on.add(key, Origin::Matched, &reason));
    match &recipe.shared {
        Some(shared) => read_shared(cluster, shared, add_on).await,
        None => Ok(()),
    }
}

/// Its own kinds in its namespace, and everywhere the kinds that show where else it is.
async fn list(cluster: &Cluster, recipe: &Recipe, add_on: &mut AddOn) -> Result<()> {
    let (inventory, here) = (&mut add_on.inventory, &add_on.namespace);
    inventory.read(cluster, [outline::crds()]).await?;
    let shared = recipe.shared.iter();
    let shared = shared.flat_map(|part| part.users.kinds.iter().chain([&part.namespaces_of]));
    let settings = recipe.settings.iter().map(|setting| &setting.kind);
    let own = recipe.objects.iter().flat_map(|pattern| &pattern.kinds);
    let mut lists = KindName::queries(shared.chain(settings), inventory.catalog(), None);
    lists.extend(KindName::queries(own, inventory.catalog(), Some(here)));
    inventory.read(cluster, lists.clone()).await?;
    let failed =
        lists.iter().filter_map(|query| inventory.gap_in(query)).filter(|gap| !gap.is_forbidden());
    add_on.blockers.extend(failed.map(|gap| Notice::new(gap.to_string())));
    inventory.narrow(cluster, &[here.clone()].into()).await
}

/// Patterns match in `namespace` and cluster-wide. Returns the matches.
fn add_matches(add_on: &mut AddOn, patterns: &[Pattern], namespace: &str, why: &str) -> Vec<Key> {
    let matches = add_on.inventory.objects().filter(|object| {
        object.namespace().is_none_or(|name| name == namespace)
            && patterns.iter().any(|pattern| pattern.matches(object))
    });
    let keys = matches.map(|object| Key::of(object)).collect_vec();
    keys.iter().for_each(|key| add_on.add(key, Origin::Matched, why));
    keys
}

/// With the wrong namespace, the cluster-wide objects of a working install would still match.
fn refuse_if_elsewhere(recipe: &Recipe, add_on: &AddOn) -> Result<()> {
    if !recipe.objects.is_empty()
        && let Some(setting) = add_on.inventory.objects().find(|object| recipe.has_setting(object))
        && let Some(other) = setting.namespace()
    {
        let message =
            format!("{} is installed in namespace {other}, not {}", recipe.name, add_on.namespace);
        bail!(Notice::new(message).hint(format!("pass -n {other}")));
    }
    Ok(())
}

fn namespaces_of(inventory: &Inventory, shared: &Shared) -> BTreeSet<String> {
    let markers = inventory.seen_of(&shared.namespaces_of.group, &shared.namespaces_of.kind);
    markers.filter_map(|marker| marker.meta.namespace.clone()).collect()
}

async fn read_shared(cluster: &Cluster, shared: &Shared, add_on: &mut AddOn) -> Result<()> {
    let namespaces = namespaces_of(&add_on.inventory, shared);
    for namespace in &namespaces {
        let kinds = shared.objects.iter().flat_map(|pattern| &pattern.kinds);
        let lists = KindName::queries(kinds, add_on.inventory.catalog(), Some(namespace));
        add_on.inventory.read(cluster, lists).await?;
    }
    add_on.facts.own_id = add_on.settings.fill(&shared.users.own).or(add_on.facts.own_id.take());
    for namespace in &namespaces {
        let parts =
            add_matches(add_on, &shared.objects, namespace, &format!("part of {}", shared.name));
        let users = text::some_of(other_users(shared, namespace, add_on)?);
        if users.is_empty() {
            continue;
        }
        for Candidate { object, objection, .. } in &mut add_on.candidates {
            if (object.is::<Namespace>() && object.name() == namespace)
                || parts.contains(&Key::of(object))
                || shared.needs.iter().any(|pattern| pattern.matches(object))
            {
                *objection = Some(format!("{} in {namespace} is used by {users}", shared.name));
            }
        }
    }
    Ok(())
}

fn other_users(shared: &Shared, namespace: &str, add_on: &AddOn) -> Result<BTreeSet<String>> {
    let mut others = BTreeSet::new();
    for Query { resource, .. } in
        KindName::queries(&shared.users.kinds, add_on.inventory.catalog(), Some(namespace))
    {
        let Seen::All(users) = add_on.inventory.of(&resource, Some(namespace)) else {
            return Ok(["clusters that you may not list".into()].into());
        };
        for user in users {
            let whole = user.to_value()?;
            let id =
                whole.pointer(&shared.users.field).and_then(Value::as_str).unwrap_or(user.name());
            if Some(id) != add_on.facts.own_id.as_deref() {
                others.insert(id.to_owned());
            }
        }
    }
    Ok(others)
}
