//! Karpenter with its kwok provider, which needs no cloud.

use itertools::Itertools;
use serde_json::{Value, json};

use super::fleet::{FINALIZER, is_terminating};
use super::{Controller, Fleet, install_definitions, spawn};
use crate::support::Cluster;
use crate::support::control_plane::free_port;
use crate::support::home::Home;
use crate::support::objects::{Object, node, object};
use crate::support::rest::text;

pub const POOL_LABEL: &str = "karpenter.sh/nodepool";

pub fn start(cluster: &Cluster) -> Controller {
    for folder in ["pkg/apis/crds", "kwok/apis/crds"] {
        install_definitions(cluster, "karpenter", folder);
    }
    // kwok's own nodes have random names and no kubelet, so the fleet registers them instead.
    let class = object("karpenter.kwok.sh/v1alpha1", "KWOKNodeClass", "default");
    cluster.create(class.set("/spec/nodeRegistrationDelay", "1000h"));
    let home = Home::new();
    let process = spawn("karpenter", cluster, &home, |command| {
        command
            .envs([("DISABLE_LEADER_ELECTION", "true"), ("FEATURE_GATES", "StaticCapacity=true")])
            .envs(["METRICS_PORT", "HEALTH_PROBE_PORT"].map(|name| (name, free_port().to_string())))
    });
    cluster.restart_controllers();
    Controller::start(process, home, Fleet::new(cluster.api(), cluster.api()), settle)
}

/// One that follows demand, with machines of any of these numbers of cores.
pub fn node_pool(name: &str, cores: &[u32]) -> Object {
    let among = |key, values: Value| json!({"key": key, "operator": "In", "values": values});
    let types = cores.iter().map(|cores| format!("c-{cores}x-amd64-linux")).collect();
    let requirements = [
        among("node.kubernetes.io/instance-type", types),
        among("karpenter.sh/capacity-type", json!(["on-demand"])),
        among("topology.kubernetes.io/zone", json!(["test-zone-a"])),
    ];
    let class = json!({"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"});
    object("karpenter.sh/v1", "NodePool", name)
        .set("/spec/template/spec", json!({"nodeClassRef": class, "requirements": requirements}))
        .set("/spec/disruption/consolidateAfter", "Never")
}

fn settle(fleet: &mut Fleet) {
    let claims = fleet.api.list("NodeClaim").into_iter().filter(|claim| !is_terminating(claim));
    for claim in claims.sorted_by_key(|claim| claim["metadata"]["creationTimestamp"].to_string()) {
        let (labels, status) = (&claim["metadata"]["labels"], &claim["status"]);
        let Some(provider_id) = status["providerID"].as_str() else { continue };
        fleet.run(text(&labels[POOL_LABEL]), provider_id, |name| {
            node(name)
                .set("/metadata/labels", labels.clone())
                .label("kubernetes.io/hostname", name)
                .finalizer(FINALIZER)
                .set(
                    "/spec/taints/-",
                    json!({"key": "karpenter.sh/unregistered", "effect": "NoExecute"}),
                )
                .set("/status/capacity", status["allocatable"].clone())
                .set("/status/allocatable", status["allocatable"].clone())
        });
    }
    fleet.api.list("Node").iter().for_each(|node| fleet.release(&fleet.api, node));
}
