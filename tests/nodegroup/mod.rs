//! `kubectl nodegroup`.

mod drain;
mod drain_blockers;
mod drain_faults;
mod list;
mod scene;
