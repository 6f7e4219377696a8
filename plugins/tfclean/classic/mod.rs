//! Classic TensorFlow clusters: controllers and Services made by hand or by a generator, with no
//! operator and no status.

pub mod evidence;
mod find;
mod label_index;
pub mod plan;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use jiff::Timestamp;
use teardown::object::{Object, Usage};

pub use self::find::find;
use crate::survey::{Selecting, Workload};

pub struct Found<'a> {
    pub clusters: Vec<ClassicCluster<'a>>,
    /// Objects named `tf-…` that belong to none, each with the reason why it stays.
    pub bystanders: Vec<(&'a Arc<Object>, String)>,
}

pub struct ClassicCluster<'a> {
    pub namespace: &'a str,
    pub name: String,
    /// Plain `kubectl tfclean` is a request to take it down.
    pub is_stock: bool,
    pub tasks: Vec<Task<'a>>,
    pub services: Vec<Front<'a>>,
}

/// A top-level controller with all that it owns, or a bare pod.
pub struct Task<'a> {
    pub top: &'a Workload,
    pub dependents: Vec<&'a Workload>,
    /// Completes "it …".
    pub sign: String,
    /// Why it must stay.
    pub veto: Option<String>,
}

/// A Service in front of tasks.
pub struct Front<'a> {
    pub service: &'a Selecting,
    /// The tasks that it serves. It stays as long as one of them does.
    pub serves: Vec<&'a Arc<Object>>,
    /// Completes "it …".
    pub sign: String,
    pub veto: Option<String>,
}

impl<'a> Task<'a> {
    fn workloads(&self) -> impl Iterator<Item = &'a Workload> {
        [self.top].into_iter().chain(self.dependents.iter().copied())
    }

    pub fn holds(&self) -> Usage {
        self.workloads().map(|workload| &workload.holds).sum()
    }
}

impl ClassicCluster<'_> {
    pub fn live_pods(&self) -> usize {
        self.tasks.iter().flat_map(Task::workloads).filter(|workload| workload.is_live_pod).count()
    }

    /// It never reports that it has finished.
    pub fn state(&self) -> &'static str {
        if self.live_pods() > 0 { "Running" } else { "NoPods" }
    }

    pub fn holds(&self) -> Usage {
        self.tasks.iter().flat_map(Task::workloads).map(|workload| &workload.holds).sum()
    }

    pub fn created(&self) -> Option<Timestamp> {
        let services = self.services.iter().map(|front| &front.service.object);
        let objects = self.tasks.iter().map(|task| &task.top.object).chain(services);
        objects.filter_map(|object| object.meta.creation_timestamp).min()
    }
}
