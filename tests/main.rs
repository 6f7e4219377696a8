//! End-to-end tests: the real binaries against a real control plane. One binary, so that they share servers.

mod harness;
mod support;
