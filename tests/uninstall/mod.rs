//! `kubectl uninstall`.

mod doctor;
mod fixtures;
mod guards;
mod helm;
mod hooks;
mod manifests;
mod order;
mod rights;
