//! The test harness. It shares no code with the `teardown` library, whose judge it is.
//!
//! Start at [`Cluster`]: it sets up objects through [`Api`] and the builders in [`objects`], runs a [`Command`],
//! reads the audit log, and puts a [`Relay`] in the way.

pub mod api;
pub mod audit;
pub mod cluster;
pub mod command;
mod control_plane;
pub mod controllers;
mod discovery;
mod etcd;
pub mod home;
pub mod kubelet;
pub mod net;
pub mod objects;
pub mod output;
pub mod pki;
pub mod process;
pub mod proxy;
pub mod relay;
pub mod rest;
pub mod running;
pub mod tools;
pub mod users;
pub mod wait;
mod wipe;

pub use cluster::Cluster;
