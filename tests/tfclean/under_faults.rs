//! Each command that changes something, with a mishap on the way.

use super::fixtures::*;
use super::katib::{EXHAUSTED, GOAL, finished_experiment};
use super::suggestion_controller::{SuggestionController, status_of};
use crate::faults::{self, Trial};
use crate::support::objects::*;
use crate::support::{Cluster, kubelet};

/// A failed job whose live pod is slow to stop, and a running one.
fn two_jobs(cluster: &Cluster) {
    cluster.create(node("node-1").gpus(16));
    let failed = with_replicas(cluster, in_state("TFJob", "failed", "Failed"));
    let slow = |it: Object| it.annotation(kubelet::STOP_AFTER, "500ms");
    cluster.create_all(replica(&failed, "chief", "Running").map(slow));
    with_replicas(cluster, in_state("TFJob", "busy", "Running"));
}

/// Runs the stand-in controller for as long as the trial lasts.
fn with_katib(cluster: &Cluster, arguments: &str, fact: fn(&serde_json::Value) -> bool) -> Trial {
    let (api, katib) = (cluster.api(), SuggestionController::start(cluster));
    Trial::new(cluster.kubectl(arguments)).also_comparing(move || {
        let _running = &katib;
        vec![format!("the Suggestion is as wanted: {}", fact(&api.get("Suggestion", "tune")))]
    })
}

#[test]
fn freeing_what_jobs_and_experiments_hold() {
    faults::survives(|cluster| {
        serve(cluster, |kind| kind == "TFJob" || is_katibs(kind));
        two_jobs(cluster);
        finished_experiment(cluster, GOAL, "random");
        with_katib(cluster, "tfclean --yes --concurrency 2", |it| status_of(it).is_succeeded())
    });
}

#[test]
fn deleting_jobs() {
    faults::survives(|cluster| {
        serve(cluster, |kind| kind == "TFJob");
        cluster.restart_controllers();
        two_jobs(cluster);
        Trial::new(cluster.kubectl("tfclean --delete-jobs --yes --concurrency 2"))
    });
}

#[test]
fn resuming_an_experiment() {
    faults::survives(|cluster| {
        serve(cluster, is_katibs);
        cluster.create(node("node-1"));
        finished_experiment(cluster, EXHAUSTED, "random");
        let trial =
            with_katib(cluster, "tfclean resume tune --yes", |it| status_of(it).is_running());
        cluster.kubectl("tfclean --release-resumable --yes").succeeds();
        trial
    });
}
