//! Classic TensorFlow clusters: controllers and Services made by hand or by a generator, with no
//! operator and no status.

mod find;
mod label_index;
mod steps;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use jiff::Timestamp;
use teardown::object::Object;

pub use self::find::find;
pub use self::steps::add_steps;
use crate::model::target::{Alias, CLASSIC, Named};
use crate::model::{BuiltInWorkload, SelectingService};
use crate::plan::entry::Entry;

pub struct Classics<'a> {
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
    pub top: &'a BuiltInWorkload,
    /// With the top one.
    pub workloads: Vec<&'a BuiltInWorkload>,
    /// Completes "it …".
    pub sign: String,
    /// Why it must stay.
    pub veto: Option<String>,
}

/// A Service in front of tasks.
pub struct Front<'a> {
    pub service: &'a SelectingService,
    /// The tasks that it serves. It stays as long as one of them does.
    pub serves: Vec<&'a Arc<Object>>,
    /// Completes "it …".
    pub sign: String,
    pub veto: Option<String>,
}

impl ClassicCluster<'_> {
    fn workloads(&self) -> impl Iterator<Item = &BuiltInWorkload> {
        self.tasks.iter().flat_map(|task| task.workloads.iter().copied())
    }

    fn live_pods(&self) -> usize {
        self.workloads().filter(|workload| workload.is_live_pod()).count()
    }

    fn creation_times(&self) -> impl Iterator<Item = Timestamp> {
        let services = self.services.iter().map(|front| &front.service.object);
        let objects = self.tasks.iter().map(|task| &task.top.object).chain(services);
        objects.filter_map(|object| object.meta.creation_timestamp)
    }

    pub fn entry(&self) -> Entry {
        let live_pods = self.live_pods();
        Entry {
            name: self.name.clone(),
            namespace: self.namespace.into(),
            kind: CLASSIC,
            // It never reports that it has finished.
            state: if live_pods > 0 { "Running" } else { "NoPods" }.into(),
            tasks: self.tasks.len(),
            services: self.services.len(),
            live_pods,
            holds: self.workloads().map(|workload| &workload.holds).sum(),
            created: self.creation_times().min(),
            ..Entry::default()
        }
    }
}

impl Named for ClassicCluster<'_> {
    fn aliases(&self) -> Vec<Alias<'_>> {
        vec![(CLASSIC, &self.name)]
    }
}
