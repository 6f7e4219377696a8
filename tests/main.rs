//! End-to-end tests: the real binaries against a real control plane. One binary, so that they share servers.

mod classic;
mod completion;
mod faults;
mod harness;
mod krew;
mod layout;
mod library;
mod manual;
mod nodegroup;
mod support;
mod tfclean;
#[cfg(feature = "aws")]
mod tour;
mod uninstall;
