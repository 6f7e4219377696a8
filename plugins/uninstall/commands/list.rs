//! `kubectl uninstall list`.

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use teardown::cli::{Listing, ScopeFlags, Session};
use teardown::object::Object;
use teardown::plan::Table;
use teardown::text;

use crate::model::helm::{Record, ReleaseName};
use crate::model::recipes::{Recipe, Settings};
use crate::survey::installed;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    name: String,
    namespace: String,
    /// `helm` or `recipe`.
    source: &'static str,
    status: String,
    chart: String,
    app_version: String,
    created: Option<Timestamp>,
}

pub async fn run(session: &mut Session, flags: &ScopeFlags) -> Result<()> {
    let cluster = session.connect().await?;
    let scope = flags.scope(&cluster)?;
    let installed =
        session.read(installed::read(&cluster, scope, flags.namespace(&cluster))).await?;
    let mut items: Vec<_> = installed.records.iter().map(|record| of_release(record)).collect();
    for (recipe, setting) in &installed.recipes {
        items.push(of_recipe(recipe, setting)?);
    }
    let place = scope.map_or("any namespace".into(), |namespace| format!("namespace {namespace}"));
    session.list(Listing {
        tables: vec![table(&items, scope.is_none())],
        items,
        warnings: installed.warnings,
        when_empty: format!("Nothing to uninstall in {place}."),
    })
}

fn of_recipe(recipe: &Recipe, setting: &Object) -> Result<Entry> {
    let settings = Settings(vec![setting.to_value()?]);
    let version =
        recipe.cleanup.installed_version.as_ref().and_then(|template| settings.fill(template));
    let status = if setting.meta.is_terminating() { "uninstalling" } else { "installed" };
    Ok(Entry {
        name: recipe.name.clone(),
        namespace: setting.namespace().unwrap_or_default().into(),
        source: "recipe",
        status: status.into(),
        chart: String::new(),
        app_version: version.unwrap_or_default(),
        created: setting.meta.creation_timestamp,
    })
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
        chart: chart
            .map_or("<damaged>".into(), |chart| format!("{}-{}", chart.name, chart.version)),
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
