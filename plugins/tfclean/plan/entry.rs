//! One training workload as a row of `list`, and of the table at the head of a plan.

use std::cmp::Reverse;
use std::fmt;

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use teardown::object::{Object, Usage};
use teardown::plan::Table;
use teardown::text;

use crate::model::TrainingInventory;
use crate::model::target::CLASSIC;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub name: String,
    pub namespace: String,
    pub kind: &'static str,
    pub state: String,
    /// For a job, its pods, finished ones included.
    pub tasks: usize,
    pub services: usize,
    pub live_pods: usize,
    pub holds: Usage,
    pub created: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished: Option<Timestamp>,
    /// The state of an Experiment's Suggestion.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suggestion: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// Its work is over, so what it holds is wasted.
    #[serde(skip)]
    pub is_idle: bool,
}

impl Entry {
    /// Counts the pods themselves: an operator reports none as active once its job has ended.
    pub fn counting<'a>(
        kind: &'static str,
        namespace: Option<&str>,
        name: &str,
        inventory: &TrainingInventory,
        members: impl Iterator<Item = &'a Object>,
    ) -> Self {
        let namespace = namespace.unwrap_or_default().into();
        let mut entry = Self { kind, namespace, name: name.into(), ..Self::default() };
        for member in members {
            entry.services += usize::from(inventory.service(member).is_some());
            if let Some(pod) = inventory.workload(member).filter(|workload| workload.is_pod()) {
                entry.tasks += 1;
                entry.live_pods += usize::from(pod.is_live_pod());
                entry.holds += &pod.holds;
            }
        }
        entry
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

/// Live pods whose work is over come before any that may be working.
pub fn most_wasteful_first(entries: impl IntoIterator<Item = Entry>) -> Vec<Entry> {
    let waste = |entry: &Entry| {
        Reverse((entry.is_idle && entry.live_pods > 0, entry.holds.cost(), entry.live_pods))
    };
    entries.into_iter().sorted_by_cached_key(waste).collect()
}

/// A column that says nothing about these entries shows only with `-o wide`.
pub fn table(entries: &[Entry], with_namespace: bool, now: Timestamp) -> Table {
    let headers = [
        "NAMESPACE",
        "NAME",
        "KIND",
        "STATE",
        "FINISHED",
        "TASKS",
        "SERVICES",
        "PODS",
        "CPU",
        "MEMORY",
        "ACCELERATORS",
        "AGE",
        "SUGGESTION",
        "NOTE",
    ];
    let none = |has: fn(&Entry) -> bool| !entries.iter().any(has);
    Table::new(&headers)
        .wide_only("SERVICES")
        .wide_only_if(!with_namespace, "NAMESPACE")
        .wide_only_if(none(|entry| entry.kind != CLASSIC), "FINISHED")
        .wide_only_if(none(|entry| entry.kind == CLASSIC), "TASKS")
        .wide_only_if(none(|entry| entry.suggestion.is_some()), "SUGGESTION")
        .wide_only_if(none(|entry| entry.note.is_some()), "NOTE")
        .rows(entries.iter().map(|entry| {
            [
                entry.namespace.clone(),
                entry.name.clone(),
                entry.kind.into(),
                entry.state.clone(),
                entry.finished.map(|time| text::age(Some(time), now)).unwrap_or_default(),
                entry.tasks.to_string(),
                entry.services.to_string(),
                entry.live_pods.to_string(),
                entry.holds.cpu(),
                entry.holds.memory(),
                entry.holds.accelerators(),
                text::age(entry.created, now),
                entry.suggestion.unwrap_or_default().into(),
                entry.note.clone().unwrap_or_default(),
            ]
        }))
}
