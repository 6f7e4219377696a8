//! `kubectl nodegroup`.

mod apps_back;
#[cfg(feature = "aws")]
pub mod aws;
mod check;
mod controllers;
mod drain;
mod drain_blockers;
mod drain_faults;
#[cfg(feature = "gcp")]
mod gcp;
mod list;
pub mod providers;
#[cfg(feature = "gcp")]
mod roll;
mod scene;
mod scheduler;
mod start_first;
mod under_faults;
