//! This plugin's own types. From the bottom up: the cluster's objects, groups, and the rules of a drain.

pub mod cluster;
pub mod drain;
pub mod eksctl;
pub mod group;
mod inventory;

pub use self::inventory::NodeInventory;
