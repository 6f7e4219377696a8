//! What the user has chosen.

use std::time::Duration;

use teardown::inventory::Policy;
use teardown::object::Data;

use super::finalizers::Removable;
use super::recipes::Component;

/// What changes the plan, once the add-on is known.
#[derive(Default)]
pub struct Options {
    pub ignore_not_found: bool,
    pub purge: bool,
    pub keep_crds: bool,
    pub delete_custom_resources: bool,
    pub delete_data: bool,
    pub delete_namespace: bool,
    pub delete_unseen: Vec<String>,
    pub remove_network: bool,
    pub ignore_gitops: bool,
    pub remove_finalizers: Removable,
    pub no_hooks: bool,
    pub run_hooks: bool,
    pub keep_history: bool,
    /// The run ends by naming what would still cost money.
    pub lists_costs: bool,
    pub cleanup: CleanupOptions,
}

impl Options {
    /// What may go along with an owner, a CRD or a Namespace.
    pub fn policy(&self) -> Policy {
        let delete_data = if self.delete_data {
            Data::ALL.into()
        } else if self.delete_custom_resources {
            vec![Data::Ephemeral, Data::Record]
        } else {
            vec![Data::Ephemeral]
        };
        Policy { delete_data, delete_unseen: self.delete_unseen.clone() }
    }
}

pub struct CleanupOptions {
    /// Those named on the command line. A recipe may add more.
    pub components: Vec<Component>,
    /// For each component.
    pub timeout: Duration,
    pub pause_image: Option<String>,
    pub skip_unreachable_nodes: bool,
    pub disabled: bool,
}

impl Default for CleanupOptions {
    fn default() -> Self {
        Self {
            components: Vec::new(),
            timeout: Duration::from_secs(120),
            pause_image: None,
            skip_unreachable_nodes: false,
            disabled: false,
        }
    }
}

pub struct DoctorOptions {
    /// Only what is in this namespace, points into it, or holds it up.
    pub namespace: Option<String>,
    pub is_fixing: bool,
    pub stuck_after: Duration,
    pub remove_finalizers: Removable,
}

impl DoctorOptions {
    /// Naming a finalizer says that it is stuck, however lately.
    pub fn for_namespace(name: &str, remove_finalizers: Removable) -> Self {
        let patience = if matches!(remove_finalizers, Removable::None) { 30 } else { 0 };
        let stuck_after = Duration::from_secs(patience);
        Self { namespace: Some(name.into()), is_fixing: true, stuck_after, remove_finalizers }
    }
}
