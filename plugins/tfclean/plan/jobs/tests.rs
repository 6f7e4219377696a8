//! The rules for jobs and their orphans, on the pure planner.

use itertools::Itertools;
use serde_json::{Value, json};
use teardown::backup::Section;
use teardown::error::Notice;

use crate::fixtures::*;

fn labels(job: &str, role: &str) -> Value {
    json!({"training.kubeflow.org/job-name": job, "training.kubeflow.org/replica-type": role,
        "training.kubeflow.org/operator-name": "tfjob-controller"})
}

/// A replica's pod and Service.
fn replica(job: &Value, role: &str, phase: &str) -> [Value; 2] {
    let job_name = job["metadata"]["name"].as_str().unwrap();
    let (name, labels) = (format!("{job_name}-{role}"), labels(job_name, role));
    [pod(&name, phase), service(&name, labels.clone())]
        .map(|object| owned(job, with(object, "labels", labels.clone())))
}

/// The job, its live parameter server and Service, and a worker that is done.
fn tf_job(name: &str, types: &str) -> Vec<Value> {
    let job = job("TFJob", name, types);
    let ([ps, service], [worker, _]) =
        (replica(&job, "ps", "Running"), replica(&job, "worker", "Succeeded"));
    vec![job, ps, service, worker]
}

fn adding(mut objects: Vec<Value>, more: impl IntoIterator<Item = Value>) -> Vec<Value> {
    objects.extend(more);
    objects
}

fn blocker(objects: &[Value], arguments: &str) -> String {
    plan(objects, arguments).blockers.iter().map(|it| format!("{it}: {}", it.hint)).join("\n")
}

const RELEASE: &str = "delete Pod a-ps, delete Service a-ps";

#[test]
fn the_level_decides_how_much_of_a_finished_job_goes() {
    let objects = tf_job("a", "Succeeded");
    for arguments in ["", "-A", "a", "tfjob/a --running", "--delete-experiments"] {
        assert_eq!(steps(&objects, arguments), RELEASE, "{arguments}");
    }
    assert_eq!(steps(&objects, "--delete-jobs"), "delete TFJob a");
    assert_eq!(steps(&objects, "--prefix a"), "");
}

#[test]
fn an_unfinished_job_goes_only_by_name_and_with_running() {
    for types in ["", "Running", "Restarting", "Suspended"] {
        let objects = tf_job("a", types);
        for sweep in ["", "--running", "-A --running --delete-jobs --delete-data", "--prefix a"] {
            assert_eq!(steps(&objects, sweep), "", "{types} {sweep}");
        }
        assert!(blocker(&objects, "a --delete-jobs").contains("pass --running"));
        assert_eq!(steps(&objects, "a --running"), "delete TFJob a");
    }
}

#[test]
fn age_counts_from_the_finish_and_failures_have_their_own() {
    let objects = [tf_job("a", "Succeeded"), tf_job("b", "Failed")].concat();
    let going = |ages: &str| deleted(&objects, &format!("--delete-jobs --logs none {ages}"));
    assert_eq!(going("--older-than 2h"), "T:a T:b");
    assert_eq!(going("--older-than 121m"), "");
    assert_eq!(going("--older-than 1h --failed-older-than 7d"), "T:a");
    assert_eq!(going("--older-than 7d --failed-older-than 1h"), "T:b");
    assert_eq!(going("--failed-older-than 7d"), "T:a");

    let timeless = [with_status(job("JobSet", "c", ""), json!({"terminalState": "Failed"}))];
    assert_eq!(kept(&timeless, "--older-than 1s"), ["it does not say when it finished"]);
}

#[test]
fn logs_are_saved_before_anything_of_their_job_goes() {
    let objects = [tf_job("a", "Succeeded"), tf_job("b", "Failed")].concat();
    assert_eq!(deleted(&objects, "--delete-jobs"), "T:a L:b-ps L:b-worker T:b");
    assert_eq!(deleted(&objects, "--logs all"), "L:a-ps P:a-ps S:a-ps L:b-ps P:b-ps S:b-ps");
    assert_eq!(deleted(&objects, "b --no-backup"), "P:b-ps S:b-ps");
    assert!(try_plan(&objects, "--no-backup --logs all").is_err());

    let plan = plan(&objects, "b");
    let (log, pod, service) =
        plan.graph().filter(|it| !it.1.is_hidden()).map(|it| it.0).collect_tuple().unwrap();
    assert!(plan.precedes(log, pod) && plan.precedes(log, service));
}

#[test]
fn an_evaluator_keeps_its_service_and_the_pod_group() {
    let objects = tf_job("a", "Succeeded");
    let group = owned(&objects[0], object("PodGroup", "a", json!({})));
    let evaluator = replica(&objects[0], "evaluator", "Running");
    let objects = adding(objects, evaluator.into_iter().chain([group]));
    assert_eq!(steps(&objects, ""), RELEASE);
    assert_eq!(deleted(&objects, "a --running"), "P:a-ps P:a-evaluator S:a-ps S:a-evaluator P:a");
    assert!(plan(&objects, "--delete-jobs").warnings[0].message.contains("evaluator"));
}

#[test]
fn the_keep_mark_protects_upwards_and_a_marked_job_keeps_everything() {
    let marking = |index: usize| {
        let mut objects = tf_job("a", "Succeeded");
        objects[index] = marked(objects[index].clone());
        objects
    };
    assert_eq!(steps(&marking(0), "--delete-jobs"), "");
    assert_eq!(steps(&marking(1), "--delete-jobs"), "");
    assert_eq!(steps(&marking(3), "--delete-jobs"), RELEASE);
    assert!(blocker(&marking(3), "a --delete-jobs").contains("Pod ml/a-worker, which is marked"));
}

#[test]
fn a_job_of_another_tool_stays() {
    let mut objects = tf_job("a", "Succeeded");
    objects[0] = with(objects[0].clone(), "labels", json!({"argocd.argoproj.io/instance": "ml"}));
    assert_eq!(steps(&objects, "--delete-jobs"), RELEASE, "applying it again would rerun it");
    objects[0] = owned(&object("Workflow", "nightly", json!({})), objects[0].clone());
    assert_eq!(kept(&objects, ""), ["it belongs to Workflow nightly"]);
    assert_eq!(steps(&objects, "--delete-jobs"), "");
}

#[test]
fn what_is_attached_or_shared_is_not_a_leftover() {
    let mut objects = tf_job("a", "Succeeded");
    let mut board = owned(&objects[0], object("Deployment", "board", json!({})));
    board["metadata"]["ownerReferences"][0]["controller"] = json!(false);
    objects[2]["metadata"]["ownerReferences"].as_array_mut().unwrap().push(json!({"uid": "other"}));
    objects.extend([owned(&board, pod("board-x", "Running")), board]);
    assert_eq!(steps(&objects, ""), "delete Pod a-ps");
}

#[test]
fn a_volume_holds_back_whatever_would_take_it_along() {
    let objects = tf_job("a", "Succeeded");
    let claim = |owner| owned(owner, object("PersistentVolumeClaim", "data", json!({})));
    let (of_job, of_pod) = (claim(&objects[0]), claim(&objects[1]));
    let with_claim = adding(objects.clone(), [of_job]);
    assert_eq!(steps(&with_claim, "--delete-jobs"), RELEASE);
    assert_eq!(steps(&with_claim, "--delete-jobs --delete-data"), "delete TFJob a");
    assert!(plan(&with_claim, "--delete-jobs --delete-data").irreversible);
    assert!(!plan(&with_claim, "--delete-data").irreversible);
    assert_eq!(steps(&objects, "--delete-jobs !PersistentVolumeClaim"), RELEASE);
    assert_eq!(steps(&adding(objects, [of_pod]), ""), "");
}

/// A TrainJob, its JobSet, an active Job and a live pod.
fn train_job(outer: &str, inner: &str) -> Vec<Value> {
    let top = job("TrainJob", "a", outer);
    let set = owned(&top, job("JobSet", "a", inner));
    let batch = owned(&set, job("Job", "a-node", ""));
    let pod = owned(&batch, pod("a-node-0", "Running"));
    vec![top, set, batch, pod]
}

#[test]
fn a_train_jobs_job_set_never_goes_by_itself() {
    let objects = train_job("Complete", "Completed");
    assert_eq!(steps(&objects, ""), "delete Job a-node");
    for arguments in ["--delete-jobs", "a --delete-jobs", "jobset/a --delete-jobs"] {
        assert_eq!(steps(&objects, arguments), "delete TrainJob a", "{arguments}");
    }
    assert_eq!(steps(&train_job("", "Failed"), "--delete-jobs"), "");
    assert_eq!(steps(&train_job("Complete", ""), ""), "", "the JobSet would replace its pods");
    assert_eq!(steps(&train_job("", ""), "jobset/a --running"), "delete TrainJob a");
    assert_eq!(steps(&objects, "--delete-jobs !TrainJob"), "");
    assert_eq!(steps(&objects, "--delete-jobs !Job"), "");
}

#[test]
fn a_batch_job_with_finished_pods_is_suspended_to_keep_their_logs() {
    let objects = train_job("Complete", "Completed");
    let done = owned(&objects[2], pod("a-node-1", "Succeeded"));
    let mut objects = adding(objects, [done]);
    assert_eq!(steps(&objects, ""), "suspend Job a-node");
    assert_eq!(plan(&objects, "--max-deletions 0").blockers.len(), 1);
    objects[2]["status"] = conditions("Complete");
    assert_eq!(steps(&objects, ""), "delete Pod a-node-0");
}

#[test]
fn a_ray_cluster_goes_only_while_no_other_job_needs_it() {
    let ray_job = |name, state, spec| {
        with_status(object("RayJob", name, spec), json!({"jobDeploymentStatus": state}))
    };
    let selecting = || json!({"clusterSelector": {"ray.io/cluster": "c"}});
    let with_borrower = |state| {
        let owner = ray_job("a", "Complete", json!({}));
        [
            owned(&owner, object("RayCluster", "c", json!({}))),
            owner,
            ray_job("b", state, selecting()),
        ]
    };
    assert_eq!(steps(&with_borrower("Complete"), ""), "delete RayCluster c");
    assert_eq!(steps(&with_borrower("Running"), "--delete-jobs"), "");
    let borrower = ray_job("a", "Complete", selecting());
    assert_eq!(steps(&[owned(&borrower, object("RayCluster", "c", json!({}))), borrower], ""), "");
}

#[test]
fn orphans_go_once_their_job_is_known_to_be_gone() {
    let objects = tf_job("a", "Running");
    let (job, dangling) = (&objects[..1], &objects[1..3]);
    let ownerless =
        dangling.iter().map(|it| with(it.clone(), "ownerReferences", json!([]))).collect_vec();
    for orphans in [dangling, &ownerless] {
        assert_eq!(steps(orphans, ""), RELEASE);
        assert_eq!(steps(orphans, "tfjob/a"), RELEASE);
        assert_eq!(steps(orphans, "--older-than 60d"), "");
        assert_eq!(steps(orphans, "--running !TFJob"), "");
        assert_eq!(steps(&[job, orphans].concat(), "--running"), "");
    }
    let namesake = [with(job[0].clone(), "uid", json!("new"))];
    assert_eq!(steps(&[&namesake, dangling].concat(), ""), RELEASE);
    let foreign = owned(&object("Workflow", "w", json!({})), ownerless[0].clone());
    assert_eq!(steps(&[foreign], "--running"), "");
}

#[test]
fn a_name_must_mean_one_workload() {
    let objects = [job("TFJob", "a", "Failed"), job("JAXJob", "a", "Failed")];
    let hint = |arguments| Notice::of(&try_plan(&objects, arguments).err().unwrap()).hint;
    assert_eq!(hint("a"), "say which: tfjob/a or jaxjob/a");
    assert_eq!(hint("rayjob/a"), "did you mean tfjob/a?");
    assert_eq!(steps(&objects, "jaxjob/a --delete-jobs"), "delete JAXJob a");
}

#[test]
fn a_selector_and_a_cap_limit_the_plan() {
    let mut objects = [tf_job("a", "Succeeded"), tf_job("b", "Succeeded")].concat();
    objects[0]["metadata"]["labels"] = json!({"team": "vision"});
    assert_eq!(steps(&objects, "-l team=vision"), RELEASE);
    assert_eq!(blocker(&objects, "--max-deletions 4"), "");
    assert!(blocker(&objects, "--max-deletions 3").starts_with("the plan has 4 deletions"));
}

#[test]
fn waste_is_listed_before_work() {
    let busy = tf_job("busy", "Running");
    let more = replica(&busy[0], "chief", "Running");
    let objects =
        [vec![job("TFJob", "clean", "Succeeded")], adding(busy, more), tf_job("idle", "Failed")];
    let rows =
        listed(&objects.concat()).into_iter().map(|it| (it.name, it.live_pods)).collect_vec();
    assert_eq!(rows, [("idle".into(), 1), ("busy".into(), 2), ("clean".into(), 0)]);
}

#[test]
fn a_job_stays_while_a_kind_that_it_may_own_is_unseen_and_not_given_up() {
    let mut objects = tf_job("a", "Succeeded");
    objects[1]["metadata"]["annotations"] = json!({"scheduling.k8s.io/group-name": "a"});
    for (kind, rest) in [
        ("Secret", "delete Pod a-ps"),
        ("ConfigMap", "delete Pod a-ps"),
        ("PodGroup", RELEASE),
        ("Deployment", RELEASE),
        ("Job", RELEASE),
    ] {
        let (blind, flag) =
            (format!("--delete-jobs !{kind}"), format!("--delete-unseen={kind}s").to_lowercase());
        assert_eq!(steps(&objects, &blind), rest, "{kind}");
        assert!(
            plan(&objects, &blind).warnings.last().unwrap().message.contains("keeping TFJob ml/a")
        );
        assert!(blocker(&objects, &format!("a {blind}")).ends_with(&flag));
        assert_eq!(steps(&objects, &format!("{blind} {flag}")), "delete TFJob a");
    }
    let half = "a --delete-jobs !Secret !ConfigMap --delete-unseen=secrets";
    assert!(blocker(&objects, half).ends_with("--delete-unseen=configmaps"));
    assert!(
        blocker(&tf_job("a", "Running"), "a --running !Secret").contains("may take along secrets")
    );
    assert_eq!(steps(&objects, "!Secret"), "delete Pod a-ps");
    assert_eq!(steps(&objects, "!Secret --delete-unseen=secrets"), RELEASE);
    assert!(
        plan(&objects, "!Secret").warnings[0].message.starts_with("secrets could not be checked")
    );
    assert!(plan(&objects, "!Secret --delete-unseen=secrets").warnings.is_empty());
    let objects = train_job("Complete", "Completed");
    assert_eq!(steps(&objects, "--delete-jobs !Job --delete-unseen=jobs"), "");
}

#[test]
fn only_a_gang_scheduled_job_may_own_a_pod_group() {
    let mut objects = tf_job("a", "Succeeded");
    assert_eq!(steps(&objects, "--delete-jobs !PodGroup"), "delete TFJob a");
    assert!(plan(&objects, "--delete-jobs !PodGroup").warnings.is_empty());
    let worker = json!({"template": {"spec": {"schedulerName": "volcano"}}});
    for spec in [
        json!({"runPolicy": {"schedulingPolicy": {}}}),
        json!({"tfReplicaSpecs": {"Worker": worker}}),
    ] {
        objects[0]["spec"] = spec;
        assert_eq!(steps(&objects, "--delete-jobs !PodGroup"), RELEASE);
    }
}

#[test]
fn a_ray_cluster_is_guarded_like_a_job() {
    let job = with_status(job("RayJob", "a", ""), json!({"jobDeploymentStatus": "Complete"}));
    let mut objects = [owned(&job, object("RayCluster", "c", json!({}))), job];
    assert_eq!(steps(&objects, "!Secret"), "");
    assert!(blocker(&objects, "a !Secret").contains("keeping RayCluster ml/c"));
    assert_eq!(steps(&objects, "!Secret --delete-unseen=secrets"), "delete RayCluster c");
    objects[0]["metadata"]["ownerReferences"][0]["controller"] = json!(false);
    assert_eq!(steps(&objects, ""), "", "it was only attached");
}

#[test]
fn a_name_is_not_missing_while_its_kind_is_unseen() {
    let objects = tf_job("a", "Succeeded");
    let error = |arguments| try_plan(&objects[..1], arguments).err().map(|it| it.to_string());
    for arguments in ["a !TFJob", "a !TFJob --ignore-not-found"] {
        assert_eq!(error(arguments).unwrap(), "a was not found, but TFJobs could not be listed");
    }
    assert_eq!(error("jaxjob/a !TFJob --ignore-not-found"), None);
    assert_eq!(error("a !RayJob"), None);
}

#[test]
fn a_controller_with_copied_labels_is_no_orphan() {
    for kind in ["Deployment", "StatefulSet", "ReplicationController"] {
        let board = with(object(kind, "board", json!({})), "labels", labels("gone", "worker"));
        assert_eq!(steps(&[board], "-A"), "", "{kind}");
    }
}

#[test]
fn a_finished_batch_job_is_recorded_and_not_left_to_be_applied_again() {
    let label = json!({"jobset.sigs.k8s.io/jobset-name": "a"});
    let batch = with(job("Job", "a-node", "Complete"), "labels", label);
    let plan = plan(&[owned(&job("JobSet", "a", ""), batch)], "");
    let sections =
        plan.steps().flat_map(|step| step.action().unwrap().saves()).map(|(section, _)| section);
    assert_eq!(sections.collect_vec(), [Section::Finished]);
}

#[test]
fn a_rerun_awaits_the_job_set_of_a_train_job_that_is_gone() {
    let objects = &train_job("Complete", "Completed")[1..];
    for arguments in ["--delete-jobs", "a --delete-jobs", "trainjob/a --running"] {
        assert_eq!(steps(objects, arguments), "wait JobSet a", "{arguments}");
        assert_eq!(blocker(objects, arguments), "");
    }
    assert_eq!(steps(objects, ""), "");
}
