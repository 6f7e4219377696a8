//! `kubectl uninstall list`.

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use teardown::cli::{Listing, ScopeFlags};
use teardown::cluster::Cluster;
use teardown::object::Object;
use teardown::text;
use teardown::ui::Table;

use crate::sources::helm::{Record, ReleaseName};
use crate::survey::releases;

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
    let records = releases::current(cluster, scope, flags.namespace(cluster)).await?;
    let records = if records.all().next().is_none() { records.whole()? } else { records };
    let items: Vec<_> = releases::newest(&records).into_iter().map(|it| of_release(it)).collect();
    let place = scope.map_or("any namespace".into(), |namespace| format!("namespace {namespace}"));
    Ok(Listing {
        tables: vec![table(&items, scope.is_none())],
        items,
        warnings: records.warnings(),
        when_empty: format!("Nothing to uninstall in {place}."),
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
