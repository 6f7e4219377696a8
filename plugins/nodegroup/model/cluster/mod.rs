//! What is kept of the cluster's objects, and the index over them.

mod amount;
mod budget;
mod host;
mod index;
mod node;
mod pod;
mod volume;
mod workload;

pub use self::amount::Amount;
pub use self::budget::Budget;
pub use self::host::Host;
pub use self::index::{ClusterIndex, IndexEntry};
pub use self::node::{EXCLUDED, Health, Node};
pub use self::pod::{Placement, Pod};
pub use self::volume::{Attachment, Volume, Volumes};
pub use self::workload::{Controller, WorkloadKind, WorkloadRef};
