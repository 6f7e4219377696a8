//! What is kept of the cluster's objects, and the index over them.

mod amount;
mod budget;
mod controller;
mod host;
mod index;
mod node;
mod peers;
mod pod;
mod slots;
mod volume;
mod workload;

pub use self::amount::Amount;
pub use self::budget::Budget;
pub use self::controller::{Controller, Rollout};
pub use self::host::Host;
pub use self::index::{ClusterIndex, IndexEntry};
pub use self::node::{DO_NOT_DISRUPT, EXCLUDED, HOSTNAME, Health, Node};
pub use self::peers::{HostPort, Namespaces, PeerRules, Spread, Term, selector};
pub use self::pod::{DETACHED, HASH, PLACEHOLDER, Placement, Pod, names_hash};
pub use self::slots::{Slot, Slots};
pub use self::volume::{Attachment, Volume, Volumes};
pub use self::workload::{WorkloadKind, WorkloadRef};
