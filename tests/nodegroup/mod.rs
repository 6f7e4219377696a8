//! `kubectl nodegroup`.

#[cfg(feature = "aws")]
mod aws;
mod drain;
mod drain_blockers;
mod drain_faults;
mod list;
#[cfg(feature = "aws")]
mod providers;
mod scene;
mod under_faults;
