//! This plugin's own types. From the bottom up: the cluster's objects, groups, and the rules of a drain.

mod cluster;
mod drain;
mod eksctl;
mod group;
pub mod hint;
mod inventory;

pub use self::cluster::*;
pub use self::drain::*;
pub use self::eksctl::{ClusterConfig, EksClusterName};
pub use self::group::*;
pub use self::inventory::NodeInventory;
