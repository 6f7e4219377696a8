//! `kubectl uninstall`.

mod charts;
mod doctor;
mod fixtures;
mod guards;
mod helm;
mod hooks;
mod manifests;
mod node_cleanup;
mod order;
mod owners;
mod real_node;
mod rights;
mod submariner;
mod under_faults;
