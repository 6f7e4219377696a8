//! The rules for Experiments, on the pure planner.

use serde_json::{Value, json};
use teardown::conditions::SuggestionStatus;

use super::RELEASED;
use crate::fixtures::*;
use crate::model::kinds::experiment::Experiment;

const GOAL: &str = "ExperimentGoalReached";
const EXHAUSTED: &str = "ExperimentMaxTrialsReached";
const RELEASE: &str = "release Suggestion e";

/// An Experiment that succeeded, then its Suggestion, Deployment and Trial.
fn experiment(reason: &str, policy: &str, algorithm: &str) -> Vec<Value> {
    let spec = json!({"resumePolicy": policy, "maxTrialCount": 3, "algorithm": {"algorithmName": algorithm}});
    let mut top = with_status(object("Experiment", "e", spec), conditions("Succeeded"));
    top["status"]["conditions"][0]["reason"] = reason.into();
    top["status"]["trials"] = if reason == GOAL { 1 } else { 3 }.into();
    let suggestion = owned(&top, job("Suggestion", "e", "Created Running"));
    let deployment = owned(&suggestion, object("Deployment", "e-random", json!({})));
    let trial = owned(&top, job("Trial", "t", "Succeeded"));
    vec![top, suggestion, deployment, trial]
}

fn changed(mut objects: Vec<Value>, change: impl FnOnce(&mut Vec<Value>)) -> Vec<Value> {
    change(&mut objects);
    objects
}

#[test]
fn only_an_experiment_that_cannot_resume_is_released_unasked() {
    assert_eq!(steps(&experiment(GOAL, "LongRunning", "grid"), ""), RELEASE);
    assert_eq!(steps(&experiment(EXHAUSTED, "Never", "grid"), ""), RELEASE);
    let resumable = experiment(EXHAUSTED, "LongRunning", "random");
    assert_eq!(steps(&resumable, "--delete-jobs --delete-experiments"), "");
    assert_eq!(steps(&resumable, "--release-resumable"), RELEASE);
    assert_eq!(
        steps(&resumable, "--release-resumable --delete-experiments"),
        "delete Experiment e"
    );
}

#[test]
fn the_plan_says_if_the_algorithm_cannot_resume_afterwards() {
    let reason = |end, policy, algorithm| {
        let plan = plan(&experiment(end, policy, algorithm), "--release-resumable");
        plan.steps().next().unwrap().reason.clone()
    };
    assert!(
        reason(EXHAUSTED, "LongRunning", "cmaes")
            .ends_with("cmaes loses the ability to resume for good")
    );
    assert!(reason(EXHAUSTED, "LongRunning", "darts").contains("darts may lose"));
    for (end, policy, algorithm) in [
        (EXHAUSTED, "LongRunning", "tpe"),
        (GOAL, "LongRunning", "cmaes"),
        (EXHAUSTED, "FromVolume", "cmaes"),
    ] {
        assert_eq!(reason(end, policy, algorithm), "Experiment e has succeeded");
    }
}

#[test]
fn each_guard_keeps_the_suggestion() {
    let restarting =
        json!([{"type": "Running", "status": "False", "reason": SuggestionStatus::RESTART_REASON}]);
    let guards: [(usize, &str, &str, Value, &str); 6] = [
        (3, "status", "conditions", json!([]), "1 unfinished Trial"),
        (0, "status", "trialsRunning", json!(2), "2 unfinished Trials"),
        (1, "status", "conditions", restarting, "it is restarting"),
        (1, "metadata", "deletionTimestamp", json!(hours_ago(1)), "being deleted"),
        (1, "metadata", "labels", json!({"teardown/keep": "true"}), "it is marked"),
        (2, "metadata", "labels", json!({"teardown/keep": "true"}), "e-random stays"),
    ];
    for (index, part, field, value, reason) in guards {
        let objects =
            changed(experiment(GOAL, "LongRunning", "tpe"), |it| it[index][part][field] = value);
        assert_eq!(steps(&objects, "--release-resumable"), "", "{reason}");
        assert!(why_kept(&objects, "", "Suggestion", "e").contains(reason), "{reason}");
    }
    assert_eq!(steps(&experiment(GOAL, "LongRunning", "tpe"), "!Trial"), "");

    let raised = changed(experiment(EXHAUSTED, "LongRunning", "tpe"), |it| {
        it[0]["spec"]["maxTrialCount"] = json!(4)
    });
    assert_eq!(kept(&raised, "--release-resumable --delete-experiments"), ["it is restarting"]);
}

#[test]
fn a_trials_job_is_judged_by_its_experiment() {
    let objects = changed(experiment(GOAL, "Never", "tpe"), |it| {
        let job = owned(&it[3], job("TFJob", "t", "Succeeded"));
        it.extend([owned(&job, pod("t-ps", "Running")), job]);
        it.remove(2);
    });
    assert_eq!(steps(&objects, ""), "delete Pod t-ps");
    assert_eq!(steps(&objects, "--delete-jobs"), "delete TFJob t");
    assert_eq!(steps(&objects, "tfjob/t --delete-jobs"), "", "it would reach the other Trials");

    let running = changed(objects, |it| it[0]["status"] = conditions("Running"));
    assert_eq!(steps(&running, "--delete-jobs --delete-experiments --running"), "");
    assert_eq!(steps(&running, "e --running"), "");
    assert_eq!(steps(&running, "e --running --delete-experiments"), "delete Experiment e");
}

#[test]
fn resume_undoes_only_our_own_mark() {
    let resume = |policy, reason: &str| {
        let objects = changed(experiment(EXHAUSTED, policy, "tpe"), |it| {
            it[1]["status"]["conditions"] =
                json!([{"type": "Succeeded", "status": "True", "reason": reason}]);
        });
        let experiment = Experiment::of(&parsed(&objects[0])).unwrap();
        let plan = super::resume(&experiment, &parsed(&objects[1]).into(), None).unwrap();
        (plan.steps().count(), plan.blockers.len())
    };
    assert_eq!(resume("LongRunning", RELEASED), (2, 0));
    assert_eq!(resume("LongRunning", "Experiment is succeeded"), (0, 1));
    assert_eq!(resume("FromVolume", RELEASED), (0, 1));
    assert_eq!(resume("Never", RELEASED), (0, 1));
}

#[test]
fn a_rerun_awaits_a_suggestion_pod_that_outlived_its_deployment() {
    let labels = json!({"katib.kubeflow.org/suggestion": "e"});
    let pod = with(pod("e-random-x", "Running"), "labels", labels);
    let pod = owned(&object("ReplicaSet", "gone", json!({})), pod);
    let stopping = with(pod.clone(), "deletionTimestamp", json!(hours_ago(0)));
    let experiment = |types| job("Experiment", "e", types);
    assert_eq!(steps(&[experiment("Succeeded"), stopping.clone()], ""), "delete Pod e-random-x");
    assert_eq!(steps(&[experiment("Running"), stopping], ""), "");
    assert_eq!(steps(&[experiment("Running"), pod], ""), "");
}

#[test]
fn an_experiment_stays_while_the_jobs_of_its_trials_are_unseen() {
    let objects = changed(experiment(GOAL, "Never", "tpe"), |it| {
        it[3]["spec"]["runSpec"] = json!({"kind": "TFJob"});
    });
    assert_eq!(steps(&objects, "--delete-experiments !TFJob"), RELEASE);
    assert_eq!(
        steps(&objects, "--delete-experiments !Secret"),
        "",
        "its Deployment may own one too"
    );
    assert_eq!(steps(&objects, "--delete-experiments !RayJob"), "delete Experiment e");
}

#[test]
fn a_suggestion_that_cannot_be_read_is_kept_with_that_reason() {
    let objects =
        changed(experiment(GOAL, "Never", "tpe"), |it| it[1]["status"]["conditions"] = json!(1));
    assert!(why_kept(&objects, "", "Suggestion", "e").starts_with("cannot read"));
}

#[test]
fn a_rerun_awaits_the_parts_of_a_deleted_experiment_unless_they_are_long_stuck() {
    let mut parts = experiment(GOAL, "Never", "tpe").split_off(1);
    for arguments in ["--delete-experiments", "e --delete-experiments"] {
        assert_eq!(steps(&parts, arguments), "wait Trial t, wait Suggestion e");
    }
    assert_eq!(steps(&parts, "--delete-experiments !Experiment"), "");
    parts[2]["metadata"]["deletionTimestamp"] = json!(hours_ago(2));
    assert_eq!(steps(&parts[1..], "--delete-experiments"), "wait Deployment e-random");
}
