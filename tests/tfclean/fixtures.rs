//! Schemaless stand-ins for the training CRDs, and objects as their operators leave them.

use std::path::PathBuf;
use std::sync::LazyLock;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::api::Api;
use crate::support::cluster::Prepared;
use crate::support::objects::*;
use crate::support::output::Output;
use crate::support::{Cluster, kubelet};

/// As in a real cluster, the group kubeflow.org has different kinds in each version.
const KINDS: [(&str, &str); 6] = [
    ("kubeflow.org/v1", "TFJob PyTorchJob XGBoostJob PaddleJob JAXJob"),
    ("kubeflow.org/v2beta1", "MPIJob"),
    ("kubeflow.org/v1beta1", "Experiment Suggestion Trial"),
    ("trainer.kubeflow.org/v1alpha1", "TrainJob"),
    ("jobset.x-k8s.io/v1alpha2", "JobSet"),
    ("ray.io/v1", "RayJob RayCluster"),
];
const VOLCANO: (&str, &str) = ("scheduling.volcano.sh/v1beta1", "PodGroup");

fn kinds() -> impl Iterator<Item = (&'static str, &'static str)> {
    let each = |(version, kinds): (_, &'static str)| kinds.split(' ').map(move |it| (version, it));
    KINDS.into_iter().chain([VOLCANO]).flat_map(each)
}

/// Serves the kinds that are `wanted`. The garbage collector does not know of them yet.
pub fn serve(api: &Api, wanted: impl Fn(&str) -> bool) {
    std::thread::scope(|scope| {
        for (version, kind) in kinds().filter(|(_, kind)| wanted(kind)) {
            scope.spawn(move || api.install_crd(version, kind));
        }
    });
}

pub fn is_katibs(kind: &str) -> bool {
    matches!(kind, "Experiment" | "Suggestion" | "Trial")
}

pub fn install_kinds(cluster: &Cluster) {
    serve(cluster, |_| true);
    cluster.restart_controllers();
}

/// A new namespace in a cluster that serves every kind.
pub fn training_cluster() -> Cluster {
    static PLANE: LazyLock<Prepared> = LazyLock::new(|| Prepared::by(install_kinds));
    PLANE.enter()
}

pub fn custom(kind: &str, name: &str) -> Object {
    let (version, _) = kinds().find(|(_, known)| *known == kind).expect("a training kind");
    object(version, kind, name).set("/spec", json!({}))
}

pub fn two_days_ago() -> String {
    format!("{:.0}", Timestamp::now() - SignedDuration::from_hours(50))
}

/// A status in which `condition` has been true for two days.
pub fn since_two_days(condition: &str) -> Value {
    let condition =
        json!({"type": condition, "status": "True", "lastTransitionTime": two_days_ago()});
    json!({"conditions": [condition]})
}

pub fn in_state(kind: &str, name: &str, condition: &str) -> Object {
    custom(kind, name).status(since_two_days(condition))
}

/// It has one GPU.
pub fn pod_in(phase: &str, name: &str) -> Object {
    let resources = json!({"limits": {"cpu": "1", "memory": "1Gi", "nvidia.com/gpu": "1"}});
    let pod = pod(name).on_node("node-1").set("/spec/containers/0/resources", resources);
    pod.status(json!({"phase": phase}))
}

fn replica_labels(job: &Value, role: &str) -> Value {
    let operator = format!("{}-controller", job["kind"].as_str().expect("a kind").to_lowercase());
    json!({"training.kubeflow.org/job-name": name_of(job), "training.kubeflow.org/replica-type": role,
        "training.kubeflow.org/operator-name": operator})
}

/// The pod `<job>-<role>` and its Service, with the operator's labels and no owner.
pub fn loose_replica(job: &Value, role: &str, phase: &str) -> [Object; 2] {
    let (name, labels) = (format!("{}-{role}", name_of(job)), replica_labels(job, role));
    let tf_config = json!({"name": "TF_CONFIG", "value": r#"{"cluster": {}, "task": {}}"#});
    let pod = pod_in(phase, &name).set("/spec/containers/0/env/-", tf_config);
    let service =
        service(&name).set("/spec/clusterIP", "None").set("/spec/selector", labels.clone());
    [pod, service].map(|object| object.set("/metadata/labels", labels.clone()))
}

pub fn replica(job: &Value, role: &str, phase: &str) -> [Object; 2] {
    loose_replica(job, role, phase).map(|object| object.owned_by(job))
}

/// Creates the job with a live parameter server and a worker that is done.
pub fn with_replicas(api: &Api, job: Object) -> Value {
    let job = api.create(job);
    api.create_all([replica(&job, "ps", "Running"), replica(&job, "worker", "Succeeded")].concat());
    job
}

/// Creates a real batch Job, and waits for its pod to run.
pub fn active_batch_job(api: &Api, owner: &Value, name: &str) -> Value {
    let batch = job(name).pod_annotation(kubelet::KEEP_RUNNING, "");
    api.create(batch.owned_by(owner));
    api.wait_for("Job", name, |job| job["status"]["ready"] == 1)
}

/// Creates a finished JobSet whose Job `a-node` has a live pod and a finished one, and names the latter.
pub fn half_finished_batch_job(api: &Api) -> String {
    let set = api.create(in_state("JobSet", "a", "Completed"));
    let batch = job("a-node").set("/spec/completions", 2).set("/spec/parallelism", 2);
    api.create(batch.pod_annotation(kubelet::KEEP_RUNNING, "").owned_by(&set));
    let done = name_of(&api.wait_for_ready_pods(2)[0]).to_owned();
    api.patch_status("Pod", &done, json!({"phase": "Succeeded"}));
    done
}

/// Creates a finished RayJob, and its cluster `<name>-cluster` with the pod `<name>-head`.
pub fn finished_ray_job(api: &Api, name: &str) -> Value {
    let status = json!({"jobDeploymentStatus": "Complete", "endTime": two_days_ago()});
    let job = api.create(custom("RayJob", name).status(status));
    let cluster = api.create(custom("RayCluster", &format!("{name}-cluster")).owned_by(&job));
    api.create(pod_in("Running", &format!("{name}-head")).owned_by(&cluster));
    job
}

/// A running RayJob on an existing cluster.
pub fn borrower(name: &str, cluster: &str) -> Object {
    custom("RayJob", name)
        .set("/spec/clusterSelector", json!({"ray.io/cluster": cluster}))
        .status(json!({"jobDeploymentStatus": "Running"}))
}

pub fn claim(name: &str) -> Object {
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    object("v1", "PersistentVolumeClaim", name).set("/spec", spec)
}

/// The entry of `list -o json` with this name.
pub fn listed(cluster: &Cluster, name: &str) -> Value {
    let listing = cluster.kubectl("tfclean list -o json").succeeds().json();
    let items = listing["items"].as_array().expect("items");
    items.iter().find(|item| item["name"] == name).expect("it is listed").clone()
}

/// What the test's users have changed, sorted.
pub fn writes(cluster: &Cluster) -> Vec<String> {
    cluster.writes().iter().map(ToString::to_string).sorted().collect()
}

/// A file in the backup folder of a run with `-o json`.
pub fn backed_up(output: &Output, file: &str) -> Option<String> {
    let folder = PathBuf::from(output.json()["backup"].as_str()?);
    std::fs::read_to_string(folder.join(file)).ok()
}
