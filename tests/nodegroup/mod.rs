//! `kubectl nodegroup`.

#[cfg(feature = "aws")]
pub mod aws;
mod controllers;
mod drain;
mod drain_blockers;
mod drain_faults;
#[cfg(feature = "gcp")]
mod gcp;
mod list;
pub mod providers;
mod scene;
mod under_faults;
