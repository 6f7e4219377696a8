//! `kubectl uninstall`.

mod charts;
mod doctor;
mod fixtures;
mod gaps;
mod guards;
mod helm;
mod hints;
mod hooks;
mod limits;
mod manifests;
mod node_cleanup;
mod openshift;
mod order;
mod owners;
mod races;
mod real_node;
mod restore;
mod rights;
mod submariner;
mod under_faults;
