//! End-to-end tests: the real binaries against a real control plane. One binary, so that they share servers.

mod classic;
mod completion;
mod faults;
mod harness;
mod krew;
mod library;
mod nodegroup;
mod support;
mod tfclean;
mod uninstall;
