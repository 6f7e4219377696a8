//! What the tests of this plugin share.

use itertools::Itertools;
use serde_json::Value;

use crate::support::Cluster;
use crate::support::api::Api;
use crate::support::audit::Request;
use crate::support::objects::{Object, name_of, node};

pub const POOL: &str = "eks.amazonaws.com/nodegroup";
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
