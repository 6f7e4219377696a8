//! The manual's CronJob, run with its own arguments and exactly its rights.

use itertools::Itertools;
use serde_json::Value;

use super::fixtures::*;
use super::katib::{GOAL, finished_experiment};
use super::suggestion_controller::SuggestionController;
use crate::support::command::Command;
use crate::support::objects::*;
use crate::support::{Cluster, wait};

const MANUAL: &str = include_str!("../../docs/tfclean-cron.md");
const ACCOUNT: &str = "system:serviceaccount:tfclean:tfclean";

/// Applies one of the manual's manifests, and waits until `right` has come with it.
fn apply(cluster: &Cluster, index: usize, right: &str) {
    let block = MANUAL.split("```yaml").nth(index + 1).expect("a manifest");
    cluster.apply(block.split("```").next().expect("its end"));
    let review = cluster.kubectl(&format!("auth can-i {right} --as {ACCOUNT}"));
    wait::until("the rights", || review.clone().run().code == 0);
}

/// The CronJob's command, with a folder in place of its volume.
fn cron_run(cluster: &Cluster) -> Command {
    let cron_job = cluster.within("tfclean").get("CronJob", "tfclean");
    let container = &cron_job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0];
    let volume = container["volumeMounts"][0]["mountPath"].as_str().expect("a volume");
    let folder = cluster.home().path().join("volume").display().to_string();
    let arguments = container["args"].as_array().expect("arguments").iter();
    let arguments = arguments.filter_map(Value::as_str).map(|it| it.replace(volume, &folder));
    cluster.kubectl(&format!("tfclean --as {ACCOUNT} -o json")).args(arguments)
}

#[test]
fn the_manuals_cron_job_works_with_the_manuals_rights() {
    let cluster = Cluster::exclusive();
    cluster.create(node("node-1").gpus(64));
    install_kinds(&cluster);
    let (vision, speech) = (cluster.extra_namespace("vision"), cluster.extra_namespace("speech"));
    let failed = with_replicas(&vision, in_state("TFJob", "failed", "Failed"));
    vision.create_all(
        [custom("PodGroup", "failed"), config_map("hosts")].map(|it| it.owned_by(&failed)),
    );
    with_replicas(&vision, in_state("PyTorchJob", "busy", "Running"));
    finished_ray_job(&speech, "ray");
    let top = speech.create(in_state("TrainJob", "llm", "Complete"));
    let set = speech.create(in_state("JobSet", "llm", "Completed").owned_by(&top));
    active_batch_job(&speech, &set, "llm-node");
    finished_experiment(&speech, GOAL, "random");
    let _katib = SuggestionController::start(&speech);

    apply(&cluster, 0, "delete pods");
    let unaccepted = cluster.kubectl(&format!("tfclean -A --dry-run --as {ACCOUNT}")).succeeds();
    unaccepted.stderr_has("secrets could not be checked for keep marks or data; keeping");
    let output = cron_run(&cluster).succeeds().never_prints("Warning");

    assert_eq!(vision.names("Pod"), ["busy-ps", "busy-worker", "failed-worker"]);
    assert!(speech.names("Pod").is_empty() && vision.names("PodGroup").is_empty());
    assert!(backed_up(&output, "logs/apps-vision/failed-ps/main.log").is_some());
    assert!(cluster.home().path().join("volume").exists());

    apply(&cluster, 1, "delete tfjobs");
    cron_run(&cluster).arg("--delete-jobs").succeeds().never_prints("Warning");

    assert_eq!(vision.names("Pod"), ["busy-ps", "busy-worker"]);
    assert!(!vision.exists("ConfigMap", "hosts"));
    assert!(["TrainJob", "JobSet", "RayJob"].iter().all(|kind| speech.names(kind).is_empty()));
    // The search for dependents asks for every kind, whatever the role says.
    let refused =
        cluster.requests().into_iter().filter(|request| request.code == 403).collect_vec();
    assert!(refused.iter().all(|request| request.verb == "list"), "{}", refused.iter().join(", "));
    let role = include_str!("../../docs/tfclean-cron.md")
        .lines()
        .filter(|line| line.contains("resources:"))
        .join("");
    let granted: Vec<_> = role.split([' ', ',', '[', ']']).collect();
    assert!(refused.iter().all(|request| !granted.contains(&&*request.resource)));
}
