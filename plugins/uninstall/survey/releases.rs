//! Finds Helm's records.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use kube::core::Expression;
use teardown::cluster::{Cluster, Query};
use teardown::error::Notice;
use teardown::object::Object;
use teardown::text;

use super::World;
use crate::model::Key;
use crate::recipes::Recipe;
use crate::sources::Source;
use crate::sources::helm::{self, Record, Release, ReleaseName};

const LIST: &str = "kubectl uninstall list -A shows what is installed";

/// The records that no later revision has replaced, in `scope` or as much of it as we may read.
pub async fn current(cluster: &Cluster, scope: Option<&str>, fallback: &str) -> Result<World> {
    let filter = Expression::NotEqual("status".into(), "superseded".into());
    let mut records = World::of(cluster, helm::queries(scope, filter)).await?;
    records.narrow(cluster, &[fallback.to_owned()].into(), |_| true).await?;
    Ok(records)
}

/// The newest record of each release.
pub fn newest(records: &World) -> Vec<&Arc<Object>> {
    let ordered = records.all().filter(|record| helm::is_record(record)).sorted_by_key(|record| {
        (ReleaseName::of_record(record), std::cmp::Reverse(helm::revision(record)))
    });
    ordered.unique_by(|record| ReleaseName::of_record(record)).collect()
}

/// The metadata of every record of one release, oldest first.
pub async fn history(
    cluster: &Cluster,
    namespace: &str,
    name: Option<&str>,
) -> Result<Vec<Arc<Object>>> {
    let Some(name) = name else { return Ok(Vec::new()) };
    let queries = helm::queries(Some(namespace), Expression::Equal("name".into(), name.into()));
    let mut records = World::of(cluster, queries.map(Query::metadata_only)).await?;
    // One driver's records are enough; none at all must not pass for "no such release".
    if records.all().next().is_none() {
        records = records.whole()?;
    }
    let records = records.all().filter(|record| helm::is_record(record)).cloned();
    Ok(records.sorted_by_key(|record| helm::revision(record)).collect())
}

/// Reads those of `history` that say what is installed. `current` nearly always has them.
pub async fn open(
    cluster: &Cluster,
    mut history: Vec<Arc<Object>>,
    current: &World,
) -> Result<Option<Release>> {
    for index in helm::in_force(&history) {
        let record = &history[index];
        let is_same = |it: &&Arc<Object>| it.meta.resource_version == record.meta.resource_version;
        history[index] = match current.get(&Key::of(record)).filter(is_same) {
            Some(whole) => whole.clone(),
            None => {
                let whole = cluster.refresh(record).await?;
                whole.with_context(|| format!("{record} went while it was being read"))?.into()
            }
        };
    }
    Release::of(history)
}

/// A release brings the built-in recipe for its chart, and a recipe the release of its chart.
pub async fn pair_with_recipe(
    cluster: &Cluster,
    source: &Source,
    release: Option<Release>,
    records: &World,
) -> Result<(Option<Release>, Option<Recipe>)> {
    let Some(recipe) = source.recipe.clone() else {
        let chart = release.as_ref().map(|release| &release.latest.chart().name);
        let fits = |recipe: &Recipe| chart.is_some_and(|chart| recipe.charts.contains(chart));
        let recipe = Recipe::built_in()?.into_iter().find(fits);
        return Ok((release, recipe));
    };
    let home = source.namespace(cluster);
    let all = newest(records).into_iter().map(|record| (ReleaseName::of_record(record), record));
    let near = all
        .filter(|(it, _)| [home, source.scope.namespace(cluster)].contains(&&*it.namespace))
        .collect_vec();
    if let Some((namesake, _)) =
        near.iter().find(|(it, _)| source.is_ambiguous && it.name == recipe.name)
    {
        let ReleaseName { name, namespace } = namesake;
        let message = format!("{name} is the name of a recipe, and of {namesake}");
        return Err(Notice::new(message)
            .hint(format!("name it as helm/{name} -n {namespace}, or as recipe/{name}"))
            .usage());
    }
    let is_of_its_chart =
        |record| Record::decode(record).is_ok_and(|it| recipe.charts.contains(&it.chart().name));
    let own = near.iter().find(|(it, record)| it.namespace == home && is_of_its_chart(record));
    let release = match own.filter(|_| source.release.is_none()) {
        Some((own, _)) => {
            open(cluster, history(cluster, home, Some(&own.name)).await?, records).await?
        }
        None => release,
    };
    Ok((release, Some(recipe)))
}

/// Nothing was found. That is an error, with the likeliest slip, if the add-on was named.
pub fn excuse_absence(source: &Source, namespace: &str, records: &World) -> Result<()> {
    let Some(name) = source.name.as_deref().filter(|_| !source.ignore_not_found) else {
        return Ok(());
    };
    if source.release.is_none() {
        bail!(Notice::new(format!("{name} is not installed in namespace {namespace}")).hint(LIST));
    }
    let known = newest(records).into_iter().map(|it| ReleaseName::of_record(it)).collect_vec();
    let here = known.iter().filter(|it| it.namespace == namespace).map(|it| it.name.as_str());
    let hint = if let Some(elsewhere) = known.iter().find(|release| release.name == name) {
        format!("there is one in namespace {0}: pass -n {0}", elsewhere.namespace)
    } else if let Some(nearest) = text::nearest(name, here) {
        format!("did you mean {nearest}?")
    } else {
        LIST.into()
    };
    bail!(
        Notice::new(format!("there is no Helm release {name} in namespace {namespace}")).hint(hint)
    )
}
