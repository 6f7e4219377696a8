//! What objects say about an add-on. Nothing here does I/O.

pub mod authors;
pub mod callers;
mod definition;
pub mod finalizers;
mod footprint;
mod key;
mod kinds;
pub mod rbac;
mod signature;

use teardown::object::Object;

pub use self::definition::{Crd, Definition};
pub use self::footprint::{Footprint, PodState, is_workload, selector_of};
pub use self::key::Key;
pub use self::kinds::{is_container, is_custom, is_disposable, is_volume, stands_for_data};
pub use self::signature::Signature;

pub const SYSTEM_NAMESPACES: [&str; 4] =
    ["default", "kube-system", "kube-public", "kube-node-lease"];

/// The garbage collector follows a reference to an owner only within that owner's namespace.
pub fn can_collect(owner: &Object, dependent: &Object) -> bool {
    owner.namespace().is_none() || owner.namespace() == dependent.namespace()
}
