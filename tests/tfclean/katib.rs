//! Releasing, resuming and deleting Experiments.

use itertools::Itertools;
use serde_json::{Value, json};

use super::fixtures::*;
use super::races::skipped_after;
use super::suggestion_controller::{SuggestionController, status_of};
use crate::support::Cluster;
use crate::support::api::Api;
use crate::support::objects::*;

pub const GOAL: &str = "ExperimentGoalReached";
pub const EXHAUSTED: &str = "ExperimentMaxTrialsReached";
const NONE: [&str; 0] = [];

/// Creates the LongRunning Experiment `tune`, which has succeeded, and its idle suggestion service.
pub fn finished_experiment(api: &Api, reason: &str, algorithm: &str) -> Value {
    let spec = json!({"resumePolicy": "LongRunning", "maxTrialCount": 3, "algorithm": {"algorithmName": algorithm}});
    let experiment = in_state("Experiment", "tune", "Succeeded").set("/spec", spec);
    let experiment = experiment.set("/status/conditions/0/reason", reason);
    let experiment =
        api.create(experiment.set("/status/trials", if reason == GOAL { 1 } else { 3 }));
    api.create(
        custom("Suggestion", "tune").owned_by(&experiment).status(json!({"suggestionCount": 3})),
    );
    let _katib = SuggestionController::start(api);
    api.wait_for("Suggestion", "tune", |it| status_of(it).is_running());
    experiment
}

pub fn trial(experiment: &Value, condition: &str) -> Object {
    let metrics = json!({"metrics": [{"name": "accuracy", "latest": "0.98"}]});
    in_state("Trial", "tune-1", condition).set("/status/observation", metrics).owned_by(experiment)
}

#[test]
fn a_restore_brings_a_released_suggestion_back() {
    let cluster = training_cluster();
    finished_experiment(&cluster, GOAL, "random");
    let _katib = SuggestionController::start(&cluster);
    cluster.kubectl("tfclean --yes").succeeds();
    assert_eq!(cluster.names("Deployment"), NONE);

    cluster.kubectl("tfclean restore --yes").succeeds().stderr_has("Reverted 1 Suggestion");

    cluster.wait_for_ready_pods(1);
    cluster.wait_for("Suggestion", "tune", |it| status_of(it).is_running());
}

#[test]
fn an_idle_suggestion_is_released_and_katib_removes_its_deployment() {
    let cluster = training_cluster();
    let experiment = finished_experiment(&cluster, GOAL, "random");
    let before = cluster.get("Suggestion", "tune");
    let _katib = SuggestionController::start(&cluster);
    assert_eq!(listed(&cluster, "tune")["suggestion"], "Running");
    cluster.kubectl("tfclean --dry-run=server").succeeds();

    cluster.kubectl("tfclean --yes").succeeds();

    assert_eq!(["Deployment", "Service", "Pod"].map(|kind| cluster.names(kind)).concat(), NONE);
    let write = cluster.writes().into_iter().exactly_one().unwrap();
    assert_eq!(write.to_string(), "patch suggestions/tune/status");
    assert_eq!(write.body["metadata"]["resourceVersion"], before["metadata"]["resourceVersion"]);
    let status = &cluster.get("Suggestion", "tune")["status"];
    let conditions = status["conditions"].as_array().unwrap().iter();
    let types = conditions.map(|it| format!("{}={}", it["type"], it["status"])).join(" ");
    assert_eq!(
        types.replace('"', ""),
        "Created=True Running=False DeploymentReady=False Succeeded=True"
    );
    assert_eq!(status["suggestionCount"], 3);
    assert_eq!(cluster.get("Experiment", "tune"), experiment);
    assert_eq!(listed(&cluster, "tune")["suggestion"], "Succeeded");
}

#[test]
fn a_resumable_experiment_is_released_on_request_and_resumed() {
    let cluster = training_cluster();
    finished_experiment(&cluster, EXHAUSTED, "grid");
    let _katib = SuggestionController::start(&cluster);
    cluster.kubectl("tfclean --yes").succeeds().prints("pass --release-resumable");
    cluster.kubectl("tfclean resume tune --yes").succeeds().stderr_has("has not been released");
    assert_eq!(writes(&cluster), NONE);

    let released = cluster.kubectl("tfclean --release-resumable --yes").succeeds();
    released.stdout_has("algorithm grid loses the ability to resume for good");
    cluster.patch("Experiment", "tune", json!({"spec": {"maxTrialCount": 6}}));
    let note =
        format!("stuck: run kubectl tfclean resume tune -n {} --context=test", cluster.namespace());
    assert_eq!(listed(&cluster, "tune")["note"], note);
    cluster.kubectl("tfclean --dry-run resume tune --yes").succeeds();
    assert!(status_of(&cluster.get("Suggestion", "tune")).is_succeeded());

    cluster.kubectl("tfclean resume experiment/tune --yes").succeeds();

    let sent = status_of(&cluster.writes().last().unwrap().body);
    assert!(sent.is_restarting() && !sent.is_succeeded());
    assert_eq!(cluster.get("Deployment", "tune-algorithm")["status"]["readyReplicas"], 1);
    cluster.kubectl("tfclean resume tuna --yes").run().exits(1).stderr_has("is named \"tuna\"");
}

#[test]
fn a_silent_controller_is_named_and_a_rerun_only_waits() {
    let cluster = training_cluster();
    finished_experiment(&cluster, GOAL, "random");
    let hint = "the Katib controller may not be running";
    cluster.kubectl("tfclean --yes").spawn().expect(hint).interrupt().wait().exits(130);

    let mut rerun = cluster.kubectl("tfclean --yes").spawn();
    rerun.expect(hint);
    let _katib = SuggestionController::start(&cluster);

    rerun.wait().success();
    assert_eq!(writes(&cluster), ["patch suggestions/tune/status"]);
}

#[test]
fn a_controller_that_is_down_is_found_before_any_change() {
    let cluster = Cluster::exclusive();
    cluster.create(node("node-1"));
    serve(&cluster, is_katibs);
    cluster.create_namespace("kubeflow").create(deployment("katib-controller", 0));
    finished_experiment(&cluster, GOAL, "random");
    let down = "the Katib controller is not running";

    cluster.kubectl("tfclean --delete-experiments --yes").succeeds().stderr_has(down);
    cluster.kubectl("tfclean tune --yes").run().exits(3).stderr_has(down);

    assert_eq!(writes(&cluster), NONE);
}

#[test]
fn a_trial_that_runs_on_is_reported_and_holds_everything() {
    let cluster = training_cluster();
    let experiment = finished_experiment(&cluster, GOAL, "random");
    cluster.patch_status("Experiment", "tune", since_two_days("Failed"));
    let trial = cluster.create(trial(&experiment, "Running"));
    with_replicas(&cluster, in_state("TFJob", "tune-1", "Running").owned_by(&trial));

    let output = cluster.kubectl("tfclean --delete-jobs --delete-experiments --yes").succeeds();

    output.prints("the Experiment has 1 unfinished Trial");
    assert_eq!(writes(&cluster), NONE);
}

#[test]
fn trials_keep_their_results_until_the_experiment_is_deleted_and_then_are_on_record() {
    let cluster = training_cluster();
    let experiment = finished_experiment(&cluster, EXHAUSTED, "random");
    let trial = cluster.create(trial(&experiment, "Succeeded"));
    with_replicas(&cluster, in_state("TFJob", "tune-1", "Succeeded").owned_by(&trial));

    cluster.kubectl("tfclean --yes").succeeds();
    assert!(!cluster.exists("Pod", "tune-1-ps") && cluster.exists("TFJob", "tune-1"));
    cluster.kubectl("tfclean --delete-jobs --yes").succeeds();
    assert!(!cluster.exists("TFJob", "tune-1"));
    assert_eq!(cluster.get("Trial", "tune-1"), trial);

    let output = cluster.kubectl("tfclean --delete-experiments --release-resumable --yes -o json");
    let output = output.succeeds().stderr_has("Katib erases the metrics of Experiment");

    let kinds = ["Experiment", "Suggestion", "Trial", "Deployment", "Pod"];
    assert_eq!(kinds.map(|kind| cluster.names(kind)).concat(), NONE);
    assert!(backed_up(&output, "finished.yaml").unwrap().contains("0.98"));
}

#[test]
fn a_trial_with_no_experiment_is_reported_with_its_finalizer() {
    let cluster = training_cluster();
    cluster.create(in_state("Trial", "lost", "Succeeded").finalizer("clean-metrics-in-db"));

    let output = cluster.kubectl("tfclean --delete-jobs --delete-experiments --yes").succeeds();

    output.prints("orphan: its Experiment was not found; it has the finalizer clean-metrics-in-db");
    assert_eq!(writes(&cluster), NONE);
}

#[test]
fn an_experiment_that_hangs_on_its_finalizer_ends_the_run_at_the_timeout() {
    let cluster = training_cluster();
    cluster.create(in_state("Experiment", "a", "Failed").finalizer("update-prometheus-metrics"));

    let output = cluster.kubectl("tfclean --delete-experiments --yes --timeout 20s").run();

    output.exits(1).stderr_has("is held by the finalizer update-prometheus-metrics");
}

#[test]
fn without_the_right_to_the_status_the_rest_still_goes() {
    let cluster = training_cluster();
    finished_experiment(&cluster, GOAL, "random");
    let job = cluster.create(in_state("TFJob", "a", "Succeeded"));
    cluster.create(replica(&job, "ps", "Running")[0].clone());
    let user = cluster.tenant();
    let rules =
        [rule("get list watch delete", "*", "*"), rule("patch", "kubeflow.org", "suggestions")];
    cluster.grant(&user, rules);

    let output = cluster.kubectl("tfclean --yes").user(&user).succeeds();

    output.stderr_has("you may not patch suggestions.kubeflow.org/status");
    assert_eq!(writes(&cluster), ["delete pods/a-ps"]);
}

#[test]
fn a_release_is_skipped_if_the_experiment_comes_back_to_life_after_the_plan() {
    let skipped = |reason, change: fn(&Api)| {
        let cluster = training_cluster();
        finished_experiment(&cluster, EXHAUSTED, "random");
        skipped_after(&cluster, "tfclean --release-resumable", change).stderr_has(reason);
    };
    skipped("is restarting now", |api| {
        api.patch("Experiment", "tune", json!({"spec": {"maxTrialCount": 9}}));
    });
    skipped("has not finished", |api| {
        api.create(trial(&api.get("Experiment", "tune"), "Running"));
    });
    skipped("it is restarting", |api| {
        let running =
            json!({"type": "Running", "status": "False", "reason": "Experiment is restarting"});
        api.patch_status("Suggestion", "tune", json!({"conditions": [running]}));
    });
}

#[test]
fn a_rerun_waits_for_the_trials_of_an_experiment_that_is_gone() {
    let cluster = training_cluster();
    let experiment = cluster.create(in_state("Experiment", "tune", "Failed"));
    cluster.create(trial(&experiment, "Succeeded").finalizer("clean-metrics-in-db"));
    let command = cluster.kubectl("tfclean tune --delete-experiments --yes");
    command.clone().spawn().expect("finalizer clean-metrics-in-db").kill();
    assert!(!cluster.exists("Experiment", "tune"));

    let mut rerun = command.spawn();
    rerun.expect("finalizer clean-metrics-in-db");
    cluster.patch("Trial", "tune-1", json!({"metadata": {"finalizers": null}}));

    rerun.wait().success();
}

#[test]
fn resume_fails_at_once_if_the_suggestion_is_deleted_meanwhile() {
    let cluster = training_cluster();
    finished_experiment(&cluster, EXHAUSTED, "random");
    let katib = SuggestionController::start(&cluster);
    cluster.kubectl("tfclean --release-resumable --yes").succeeds();
    drop(katib);

    let mut resume = cluster.kubectl("tfclean resume tune --yes").spawn();
    resume.expect("is waiting for Katib");
    cluster.delete("Suggestion", "tune");

    resume.wait().exits(1).stderr_has("has been deleted");
}
