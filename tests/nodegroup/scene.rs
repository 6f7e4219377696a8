//! What the tests of this plugin share.

use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::api::Api;
use crate::support::audit::Request;
use crate::support::objects::{Object, name_of, node};
use crate::support::relay::{Fault, Relay};
use crate::support::{Cluster, kubelet};

pub const POOL: &str = "eks.amazonaws.com/nodegroup";
pub const HOST: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const DETACHED: &str = "teardown/detached";
pub const EXCLUDED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

/// In the group that its name starts with: `old-1` is in `old`.
pub fn member(name: &str) -> Object {
    node(name).label(POOL, name.split('-').next().unwrap_or(name))
}

/// Runs `objects` on `old-1` and `old-2` until `pods` are ready, and then adds the empty `new-1`.
pub fn old_and_new(objects: impl IntoIterator<Item = Object>, pods: usize) -> Cluster {
    let cluster = Cluster::exclusive();
    cluster.create_all(["old-1", "old-2"].map(member));
    cluster.create_all(objects);
    cluster.wait_for_ready_pods(pods);
    cluster.create(member("new-1"));
    cluster
}

pub fn wait_for_budget(api: &Api, name: &str, allowed: u32) {
    api.wait_for("PodDisruptionBudget", name, |budget| {
        budget["status"]["disruptionsAllowed"] == allowed && budget["status"]["expectedPods"] != 0
    });
}

/// The names of the pods on the nodes whose names start with `prefix`.
pub fn pods_on(api: &Api, prefix: &str) -> Vec<String> {
    let on =
        |pod: &&Value| pod["spec"]["nodeName"].as_str().is_some_and(|it| it.starts_with(prefix));
    api.list_everywhere("Pod")
        .iter()
        .filter(on)
        .map(|pod| name_of(pod).to_owned())
        .sorted()
        .collect()
}

pub fn nodes_where(api: &Api, holds: impl Fn(&Value) -> bool) -> Vec<String> {
    api.list("Node")
        .iter()
        .filter(|node| holds(node))
        .map(|node| name_of(node).to_owned())
        .collect()
}

pub fn cordoned(api: &Api) -> Vec<String> {
    nodes_where(api, |node| node["spec"]["unschedulable"] == true)
}

/// Refused ones too.
pub fn evictions(cluster: &Cluster) -> Vec<Request> {
    cluster.requests().into_iter().filter(|request| request.subresource == "eviction").collect()
}

/// A relay that notes what `look` sees just before each eviction, given the name of the pod.
pub fn before_evictions<T: Send + 'static>(
    cluster: &Cluster,
    look: impl Fn(&Api, &str) -> T + Send + Sync + 'static,
) -> (Relay, Arc<Mutex<Vec<T>>>) {
    let (api, seen) = (cluster.api(), Arc::<Mutex<Vec<T>>>::default());
    let notes = seen.clone();
    let relay = cluster.relay(move |request| {
        if request.is("POST", "/eviction") {
            notes.lock().push(look(&api, request.path.rsplit('/').nth(1).unwrap_or_default()));
        }
        Fault::Pass
    });
    (relay, seen)
}

/// What the API server answers for a webhook that says no.
pub fn denial(code: u16) -> Fault {
    let message = "admission webhook \"hold.example.test\" denied the request: not now";
    Fault::body(
        code,
        json!({"kind": "Status", "status": "Failure", "code": code, "message": message})
            .to_string(),
    )
}

/// On a frozen node, pods neither start nor stop.
pub fn freeze(api: &Api, node: &str, is_frozen: bool) {
    api.patch(
        "Node",
        node,
        json!({"metadata": {"annotations": {kubelet::DEAD: is_frozen.then_some("true")}}}),
    );
}

pub fn detached(api: &Api) -> Vec<String> {
    let pods =
        api.list("Pod").into_iter().filter(|pod| pod["metadata"]["labels"][DETACHED].is_string());
    pods.map(|pod| name_of(&pod).to_owned()).collect()
}

/// No two of its pods may share a value of the node label `key`.
pub fn apart(app: Object, key: &str) -> Object {
    let term =
        json!([{"topologyKey": key, "labelSelector": {"matchLabels": {"app": name_of(&app)}}}]);
    app.pod_set(
        "/spec/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution",
        term,
    )
}

pub fn spread(app: Object, key: &str) -> Object {
    let selector = json!({"matchLabels": {"app": name_of(&app)}});
    let rule = json!({"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
    app.pod_set("/spec/topologySpreadConstraints", json!([rule]))
}
