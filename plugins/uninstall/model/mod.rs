//! What objects say about an add-on. Nothing here does I/O.

pub mod authors;
pub mod callers;
mod definition;
pub mod finalizers;
mod footprint;
mod key;
pub mod rbac;
mod signature;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use teardown::object::Object;

pub use self::definition::{Crd, Definition};
pub use self::footprint::{Footprint, PodState, is_workload, node_of, selector_of};
pub use self::key::Key;
pub use self::signature::Signature;

pub const SYSTEM_NAMESPACES: [&str; 4] =
    ["default", "kube-system", "kube-public", "kube-node-lease"];

pub fn node_is_down(node: &Object) -> bool {
    node.status().is_ok_and(|status| !teardown::run::stuck::node_is_ready(&status))
}

pub fn is_volume(object: &Object) -> bool {
    object.is::<PersistentVolumeClaim>() || object.is::<PersistentVolume>()
}

/// A volume, or a custom resource that stands for one or for a backup.
pub fn stands_for_data(object: &Object) -> bool {
    let endings = ["Volume", "Replica", "Snapshot", "SnapshotContent", "Backup", "BackingImage"];
    is_volume(object) || endings.iter().any(|ending| object.resource.kind.ends_with(ending))
}
