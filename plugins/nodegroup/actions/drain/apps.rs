//! The apps that a drain moves, and whether they are back.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use teardown::object::Uid;

use crate::model::{ClusterIndex, Pod, WorkloadKind};

/// An app as it was before its first pod moved. Its nodes keep this for a rerun.
#[derive(Clone, Serialize, Deserialize)]
pub struct Before {
    pub name: String,
    ready: usize,
    /// Its controller is not watched, so only its pods tell of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    operated: bool,
}

pub type AppsBefore = BTreeMap<Uid, Before>;

/// An app with fewer ready pods than before.
pub struct Shortfall {
    pub ready: usize,
    pub wanted: usize,
    /// Of its pods that are not ready, the one with the best prospects.
    pub replacement: Option<Arc<Pod>>,
    /// When it last got closer, or its old pods were last stopping.
    pub since: Timestamp,
}

#[derive(Default)]
pub struct Apps {
    pub before: AppsBefore,
    by_node: HashMap<String, BTreeSet<Uid>>,
    pub short: BTreeMap<Uid, Shortfall>,
}

impl Apps {
    pub fn note(&mut self, index: &ClusterIndex, pod: &Pod) {
        let Some((app, node)) = index.app_of(pod).zip(pod.node.as_ref()) else { return };
        self.before.entry(app.clone()).or_insert_with(|| {
            let workload = index.workload_of(pod);
            let ready = index.pods_of_app(app).filter(|pod| index.is_serving(pod)).count();
            Before {
                name: workload.to_string(),
                ready,
                operated: workload.kind == WorkloadKind::Operated,
            }
        });
        self.by_node.entry(node.clone()).or_default().insert(app.clone());
    }

    /// Takes over what an earlier run was waiting for.
    pub fn inherit(&mut self, node: &str, earlier: AppsBefore) {
        self.by_node.entry(node.into()).or_default().extend(earlier.keys().cloned());
        self.before.extend(earlier);
    }

    pub fn of_node(&self, node: &str) -> impl Iterator<Item = &Uid> {
        self.by_node.get(node).into_iter().flatten()
    }

    pub fn record_for(&self, node: &str) -> AppsBefore {
        self.of_node(node)
            .filter_map(|app| Some((app.clone(), self.before.get(app)?.clone())))
            .collect()
    }

    /// As many as were ready, unless it has been scaled down or deleted since.
    fn wanted(&self, index: &ClusterIndex, app: &Uid) -> usize {
        let Some(before) = self.before.get(app) else { return 0 };
        let replicas = index.controllers_of_app(app).filter_map(|controller| controller.replicas);
        if before.operated { before.ready } else { before.ready.min(replicas.sum()) }
    }

    /// The same for the app of `pod`.
    pub fn wanted_beside(&self, index: &ClusterIndex, pod: &Pod) -> usize {
        index.app_of(pod).map_or(0, |app| self.wanted(index, app))
    }

    /// A pod that `is_old` does not count, and no clock runs while one `is_stopping`.
    pub fn count(
        &mut self,
        index: &ClusterIndex,
        is_old: impl Fn(&Pod) -> bool,
        is_stopping: impl Fn(&Pod) -> bool,
        now: Timestamp,
    ) {
        let short = self.before.keys().filter_map(|app| {
            let pods = || index.pods_of_app(app).filter(|pod| !pod.finished && !is_old(pod));
            let (ready, wanted) =
                (pods().filter(|pod| index.is_serving(pod)).count(), self.wanted(index, app));
            if ready >= wanted {
                return None;
            }
            let down = pods().filter(|pod| !pod.ready);
            let replacement = down.max_by_key(|pod| {
                (!pod.unschedulable, !pod.failing, pod.meta().creation_timestamp)
            });
            let is_stuck = |earlier: &&Shortfall| {
                ready <= earlier.ready && !index.pods_of_app(app).any(|pod| is_stopping(pod))
            };
            let since = self.short.get(app).filter(is_stuck).map_or(now, |earlier| earlier.since);
            Some((
                app.clone(),
                Shortfall { ready, wanted, replacement: replacement.cloned(), since },
            ))
        });
        self.short = short.collect();
    }
}
