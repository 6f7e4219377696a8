//! The lock between runs, tried through `kubectl uninstall -l`, which keeps a journal.

use rustix::process::Signal;
use serde_json::json;

use crate::support::command::Command;
use crate::support::objects::*;
use crate::support::running::Running;
use crate::support::{Cluster, wait};

fn uninstall(cluster: &Cluster) -> Command {
    cluster.kubectl("uninstall -l app=locked --yes")
}

/// A run that holds the lock until [`let_go`].
fn stuck_run(cluster: &Cluster) -> Running {
    cluster.create(config_map("held").label("app", "locked").finalizer("example.com/hold"));
    let run = uninstall(cluster).spawn();
    cluster.wait_for("ConfigMap", "held", |map| map["metadata"]["deletionTimestamp"].is_string());
    run
}

fn let_go(cluster: &Cluster) {
    cluster.patch("ConfigMap", "held", json!({"metadata": {"finalizers": null}}));
}

fn lease_uid(cluster: &Cluster) -> Option<String> {
    cluster.list("Lease").first().map(|lease| uid_of(lease).into())
}

#[test]
fn a_second_run_waits_for_as_long_as_the_first_lives() {
    let cluster = Cluster::exclusive();
    let mut first = stuck_run(&cluster);
    let held = lease_uid(&cluster);

    let second = uninstall(&cluster).arg("--timeout=14s").run().exits(1);

    second.stderr_has("another run is at work: process ").stderr_has("nothing was changed");
    assert_eq!(lease_uid(&cluster), held);
    let_go(&cluster);
    first.wait().success();
    assert_eq!(lease_uid(&cluster), None);
}

#[test]
fn a_run_that_was_suspended_is_taken_over_and_then_stops() {
    let cluster = Cluster::exclusive();
    let mut first = stuck_run(&cluster);
    let held = lease_uid(&cluster);
    first.signal(Signal::STOP);

    let mut second = uninstall(&cluster).spawn();
    second.expect("another run is at work");
    wait::until("a new Lease", || lease_uid(&cluster).is_some_and(|uid| Some(uid) != held));

    first.signal(Signal::CONT).wait().exits(1).stderr_has("another run has taken over");
    assert!(lease_uid(&cluster).is_some(), "the first run left the second's Lease alone");
    let_go(&cluster);
    second.wait().success();
    assert_eq!(cluster.names("ConfigMap"), ["kube-root-ca.crt"]);
}

#[test]
fn without_the_right_to_leases_a_run_goes_on_with_a_warning() {
    let cluster = Cluster::exclusive();
    cluster.create(config_map("settings").label("app", "locked"));
    let user = cluster.tenant();
    cluster.grant(&user, [rule("*", "", "*")]);

    let output = uninstall(&cluster).user(&user).succeeds();

    output.stderr_has("you may not create leases").stderr_has("nothing holds back a second run");
    assert!(!cluster.exists("ConfigMap", "settings"));
}
