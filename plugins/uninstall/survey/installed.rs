//! Finds the releases and the built-in recipes that are installed.

use std::sync::Arc;

use anyhow::{Result, bail};
use itertools::Itertools;
use teardown::cluster::Cluster;
use teardown::error::Notice;
use teardown::inventory::{Catalog, Gap};
use teardown::object::Object;

use super::records;
use crate::model::recipes::{KindName, Recipe};
use crate::model::{Inventory, helm};

pub struct Installed {
    /// The newest of each release.
    pub records: Vec<Arc<Object>>,
    /// A built-in recipe is installed wherever one of its settings is.
    pub recipes: Vec<(Recipe, Arc<Object>)>,
    pub warnings: Vec<Notice>,
}

pub async fn read(cluster: &Cluster, scope: Option<&str>, fallback: &str) -> Result<Installed> {
    let (records, (recipes, gaps)) =
        tokio::try_join!(records::current(cluster, scope, fallback), recipes(cluster, scope))?;
    let newest = helm::newest(records.objects()).into_iter().cloned().collect_vec();
    if newest.is_empty() {
        records.require_all()?;
        if recipes.is_empty()
            && let Some(gap) = gaps.first()
        {
            bail!(gap.clone());
        }
    }
    let mut warnings = records.warnings();
    warnings.extend(gaps.iter().map(|gap| Notice::new(gap.to_string())));
    Ok(Installed { records: newest, recipes, warnings })
}

/// Also returns the lists that the server failed to answer.
async fn recipes(
    cluster: &Cluster,
    scope: Option<&str>,
) -> Result<(Vec<(Recipe, Arc<Object>)>, Vec<Gap>)> {
    let mut inventory = Inventory::new(Catalog::new(cluster.discover().await?));
    let (mut installed, mut failures) = (Vec::new(), Vec::new());
    for recipe in Recipe::built_in()? {
        let kinds = recipe.settings.iter().map(|setting| &setting.kind);
        inventory
            .read(cluster, KindName::queries(kinds.clone(), inventory.catalog(), scope))
            .await?;
        let gaps = kinds.filter_map(|name| inventory.gap_in_kind(&name.group, &name.kind, scope));
        failures.extend(gaps.filter(|gap| !gap.is_forbidden()));
        let settings = inventory.objects().filter(|object| recipe.has_setting(object));
        for setting in settings.unique_by(|setting| setting.namespace()) {
            installed.push((recipe.clone(), setting.clone()));
        }
    }
    Ok((installed, failures))
}
