//! `kubectl uninstall`.

mod charts;
mod data;
mod doctor;
mod fixtures;
mod gaps;
mod gitops;
mod guards;
mod helm;
mod hints;
mod hooks;
mod limits;
mod manifests;
mod neighbours;
mod node_cleanup;
mod openshift;
mod order;
mod owners;
mod promises;
mod purge;
mod races;
mod real_node;
mod restore;
mod rights;
mod several;
mod submariner;
mod under_faults;
