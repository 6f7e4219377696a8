//! `kubectl tfclean list`, and the same table at the head of a plan.

use std::cmp::Reverse;

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;
use teardown::cli::Listing;
use teardown::object::Usage;
use teardown::text;
use teardown::ui::Table;

use crate::args::Selection;
use crate::classic::{self, ClassicCluster};
use crate::survey::Snapshot;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    name: String,
    namespace: String,
    kind: &'static str,
    state: &'static str,
    tasks: usize,
    services: usize,
    live_pods: usize,
    holds: Usage,
    created: Option<Timestamp>,
}

impl From<&ClassicCluster<'_>> for Entry {
    fn from(cluster: &ClassicCluster) -> Self {
        Self {
            name: cluster.name.clone(),
            namespace: cluster.namespace.into(),
            kind: "Classic",
            state: cluster.state(),
            tasks: cluster.tasks.len(),
            services: cluster.services.len(),
            live_pods: cluster.live_pods(),
            holds: cluster.holds(),
            created: cluster.created(),
        }
    }
}

pub fn list(snapshot: &Snapshot, selection: &Selection, now: Timestamp) -> Listing<Entry> {
    let clusters = classic::find(snapshot, selection).clusters;
    let items = clusters
        .iter()
        .map(Entry::from)
        .sorted_by_key(|entry| Reverse(entry.holds.cost()))
        .collect_vec();
    Listing {
        tables: vec![table(&items, snapshot.namespace.is_none(), now)],
        items,
        warnings: snapshot.warnings.clone(),
        when_empty: format!("No training workloads {}.", snapshot.place()),
    }
}

pub fn table(entries: &[Entry], with_namespace: bool, now: Timestamp) -> Table {
    let headers = [
        "NAMESPACE",
        "NAME",
        "KIND",
        "STATE",
        "TASKS",
        "SERVICES",
        "PODS",
        "CPU",
        "MEMORY",
        "ACCELERATORS",
        "AGE",
    ];
    Table::new(&headers).wide_only_if(!with_namespace, "NAMESPACE").wide_only("SERVICES").rows(
        entries.iter().map(|entry| {
            [
                entry.namespace.clone(),
                entry.name.clone(),
                entry.kind.into(),
                entry.state.into(),
                entry.tasks.to_string(),
                entry.services.to_string(),
                entry.live_pods.to_string(),
                entry.holds.cpu(),
                entry.holds.memory(),
                entry.holds.accelerators(),
                text::age(entry.created, now),
            ]
        }),
    )
}
