//! Each command that changes something, with a mishap on the way.

use std::fs;

use super::fixtures::*;
use super::katib::{EXHAUSTED, GOAL, finished_experiment, trial};
use super::suggestion_controller::{SuggestionController, status_of};
use crate::faults::{self, Trial};
use crate::support::objects::*;
use crate::support::{Cluster, kubelet};

fn slow(pod: Object) -> Object {
    pod.annotation(kubelet::STOP_AFTER, "500ms")
}

/// A failed job whose live pod is slow to stop, and a running one.
fn two_jobs(cluster: &Cluster) {
    cluster.create(node("node-1").gpus(16));
    let failed = with_replicas(cluster, in_state("TFJob", "failed", "Failed"));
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

#[test]
fn deleting_experiments() {
    faults::survives(|cluster| {
        serve(cluster, |kind| kind == "TFJob" || is_katibs(kind));
        cluster.restart_controllers();
        cluster.create_all([node("node-1").gpus(16), in_state("Experiment", "busy", "Running")]);
        let experiment = finished_experiment(cluster, GOAL, "random");
        let trial = cluster.create(trial(&experiment, "Succeeded"));
        let job = cluster.create(in_state("TFJob", "tune-1", "Succeeded").owned_by(&trial));
        cluster.create_all(replica(&job, "ps", "Running").map(slow));
        Trial::new(cluster.kubectl("tfclean --delete-experiments --yes"))
    });
}

#[test]
fn stopping_a_named_job_with_its_data() {
    faults::survives(|cluster| {
        serve(cluster, |kind| kind == "TFJob");
        cluster.restart_controllers();
        two_jobs(cluster);
        cluster.create(claim("checkpoints").owned_by(&cluster.get("TFJob", "busy")));
        Trial::new(cluster.kubectl("tfclean busy --running --delete-data --ignore-not-found --yes"))
    });
}

#[test]
fn suspending_a_batch_job_and_deleting_a_ray_cluster_and_orphans() {
    faults::survives(|cluster| {
        serve(cluster, |kind| ["JobSet", "RayJob", "RayCluster"].contains(&kind));
        cluster.restart_controllers();
        cluster.create(node("node-1").gpus(16));
        half_finished_batch_job(cluster);
        finished_ray_job(cluster, "ray");
        cluster.create_all(loose_replica(&custom("TFJob", "old"), "ps", "Running").map(slow));
        Trial::new(cluster.kubectl("tfclean --yes --concurrency 2"))
    });
}

#[test]
fn saving_logs() {
    faults::survives(|cluster| {
        serve(cluster, |kind| kind == "TFJob");
        cluster.create(node("node-1").gpus(16));
        let job = cluster.create(in_state("TFJob", "bad", "Failed"));
        let pods = ["chief", "ps"].map(|role| replica(&job, role, "Running")[0].clone());
        cluster.create_all(pods.map(|pod| pod.annotation(kubelet::LOG, "loss: nan\n")));
        let (backups, namespace) =
            (cluster.home().path().join("backups"), cluster.namespace().to_owned());
        let command = cluster.kubectl("tfclean --yes --backup-dir").arg(&backups);
        Trial::new(command).after_exit(move |api| {
            for pod in ["bad-chief", "bad-ps"].into_iter().filter(|pod| !api.exists("Pod", pod)) {
                let file = format!("logs/{namespace}/{pod}/main.log");
                let runs = fs::read_dir(&backups).expect("a backup").flatten();
                let mut logs = runs.filter_map(|run| fs::read(run.path().join(&file)).ok());
                assert!(logs.any(|log| log == b"loss: nan\n"), "{pod} went without its log");
            }
        })
    });
}
