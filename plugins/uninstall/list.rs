//! `kubectl uninstall list`.

use anyhow::Result;
use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;
use teardown::cli::{Listing, ScopeFlags};
use teardown::cluster::{Cluster, Query};
use teardown::object::Object;
use teardown::text;
use teardown::ui::Table;

use crate::recipes::{Recipe, Settings};
use crate::sources::helm::{Record, ReleaseName};
use crate::survey::{World, releases};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    name: String,
    namespace: String,
    /// `helm` or `recipe`.
    source: &'static str,
    status: String,
    chart: String,
    app_version: String,
    created: Option<Timestamp>,
}

pub async fn list(cluster: &Cluster, flags: &ScopeFlags) -> Result<Listing<Entry>> {
    let scope = flags.scope(cluster)?;
    let (records, recipes) = tokio::try_join!(
        releases::current(cluster, scope, flags.namespace(cluster)),
        of_recipes(cluster, scope),
    )?;
    let records = if records.all().next().is_none() { records.whole()? } else { records };
    let mut items: Vec<_> =
        releases::newest(&records).into_iter().map(|it| of_release(it)).collect();
    items.extend(recipes);
    let place = scope.map_or("any namespace".into(), |namespace| format!("namespace {namespace}"));
    Ok(Listing {
        tables: vec![table(&items, scope.is_none())],
        items,
        warnings: records.warnings(),
        when_empty: format!("Nothing to uninstall in {place}."),
    })
}

/// A built-in recipe is installed wherever one of its settings is.
async fn of_recipes(cluster: &Cluster, scope: Option<&str>) -> Result<Vec<Entry>> {
    let (discovery, mut entries) = (cluster.discover().await?, Vec::new());
    for recipe in Recipe::built_in()? {
        let kinds =
            recipe.settings.iter().filter_map(|it| discovery.find(&it.kind.group, &it.kind.kind));
        let queries =
            kinds.map(|it| Query::new(it.resource.clone(), scope.filter(|_| it.namespaced)));
        let world = World::of(cluster, queries).await?;
        for object in world.all().filter(|it| recipe.has_setting(it)).unique_by(|it| it.namespace())
        {
            let settings = Settings(vec![object.to_value()?]);
            let version =
                recipe.cleanup.installed_version.as_ref().and_then(|it| settings.fill(it));
            entries.push(Entry {
                name: recipe.name.clone(),
                namespace: object.namespace().unwrap_or_default().into(),
                source: "recipe",
                status: if object.meta.is_terminating() { "uninstalling" } else { "installed" }
                    .into(),
                chart: String::new(),
                app_version: version.unwrap_or_default(),
                created: object.meta.creation_timestamp,
            });
        }
    }
    Ok(entries)
}

fn of_release(record: &Object) -> Entry {
    let ReleaseName { namespace, name } = ReleaseName::of_record(record);
    let content = Record::decode(record).ok();
    let chart = content.as_ref().map(Record::chart);
    Entry {
        name,
        namespace,
        source: "helm",
        status: record.meta.label("status").unwrap_or("unknown").into(),
        chart: chart.map_or("<damaged>".into(), |it| format!("{}-{}", it.name, it.version)),
        app_version: chart.map(|chart| chart.app_version.clone()).unwrap_or_default(),
        created: record.meta.creation_timestamp,
    }
}

fn table(entries: &[Entry], with_namespace: bool) -> Table {
    let headers = ["NAMESPACE", "NAME", "STATUS", "CHART", "APP VERSION", "AGE"];
    Table::new(&headers).wide_only_if(!with_namespace, "NAMESPACE").rows(entries.iter().map(
        |entry| {
            [
                entry.namespace.clone(),
                format!("{}/{}", entry.source, entry.name),
                entry.status.clone(),
                entry.chart.clone(),
                entry.app_version.clone(),
                text::age(entry.created, Timestamp::now()),
            ]
        },
    ))
}
