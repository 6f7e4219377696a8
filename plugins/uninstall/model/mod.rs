//! What an add-on is, and what objects say about it. Nothing here does I/O.

mod add_on;
pub mod authors;
pub mod cleanup;
mod evidence;
pub mod finalizers;
pub mod helm;
pub mod journal;
pub mod managed;
pub mod manifests;
pub mod object_name;
mod options;
mod pods;
mod profile;
pub mod rbac;
pub mod recipes;
pub mod selector;
pub mod traces;
pub mod volume;
pub mod webhooks;

pub use self::add_on::{AddOn, Candidate, Departed, Inventory, Origin, is_volume};
pub use self::evidence::Evidence;
pub use self::options::{CleanupOptions, DoctorOptions, Options};
pub use self::pods::{PodState, PodSummary, is_workload, selector_of};
pub use self::profile::Profile;
