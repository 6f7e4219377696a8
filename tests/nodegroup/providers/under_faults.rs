//! The commands that change machines, with a mishap on the way.

use std::sync::Arc;

use serde_json::json;

use super::{Platform, suite};
use crate::faults::{self, Trial};
use crate::nodegroup::scene::member;
use crate::nodegroup::under_faults::{DEADLINE, both_apps_stay_up, start_apps};
use crate::support::Cluster;
use crate::support::objects::pod;

/// So that `scale` picks it.
fn cordon(cluster: &Cluster, node: &str) {
    cluster.patch("Node", node, json!({"spec": {"unschedulable": true}}));
}

/// Machines are named in the order of their launch, so a group that shrank twice and grew back
/// ends in another state too.
fn trial<P: Platform>(cluster: &Cluster, platform: Arc<P>, arguments: &str) -> Trial {
    let lenient = if arguments.starts_with("roll") { "" } else { "--ignore-not-found" };
    let command = cluster.kubectl(&format!("nodegroup {arguments} {lenient} --yes"));
    Trial::new(platform.aim(command).deadline(DEADLINE)).also_comparing(move || {
        let size = platform.size("old");
        let launches = size.map(|_| platform.can_launch("old"));
        vec![format!("{size:?} {:?} {launches:?}", platform.machines("old"))]
    })
}

/// The mishap strikes the API server, while the apps on `old-1` must stay up.
fn drains<P: Platform>(arguments: &str) {
    faults::survives(|cluster| {
        let platform = P::start(cluster);
        platform.add_group("old", [1, 0, 3]);
        start_apps(cluster);
        platform.autoscale("old", 2);
        cordon(cluster, "old-1");
        trial(cluster, platform.into(), arguments).throughout(both_apps_stay_up)
    });
}

/// The mishap strikes the cloud, if there is one. `old` has four nodes, and may lose `going`.
fn changes<P: Platform>(arguments: &str, going: usize, prepare: fn(&Cluster, &P)) {
    faults::survives(|cluster| {
        let platform = Arc::new(P::start(cluster));
        platform.add_group("old", [4, 1, 5]);
        prepare(cluster, &platform);
        cluster.create(member("new-1"));
        let (cloud, seen) = (platform.cloud(), platform.clone());
        let trial = trial(cluster, platform, arguments).after_exit(move |_| {
            let target = seen.size("old").map_or(0, |[target, ..]| target);
            assert!(target + going >= 4, "the group shrank too far, to {target}");
        });
        cloud.into_iter().fold(trial, Trial::striking)
    });
}

fn as_it_is<P>(_: &Cluster, _: &P) {}

fn cordon_two<P>(cluster: &Cluster, _: &P) {
    ["old-1", "old-2"].into_iter().for_each(|node| cordon(cluster, node));
}

/// A roll that has ended would start afresh, so its rerun must find nothing that matches.
fn label_three<P>(cluster: &Cluster, _: &P) {
    for node in ["old-1", "old-2", "old-3"] {
        cluster.patch("Node", node, json!({"metadata": {"labels": {"first": "true"}}}));
    }
}

fn begin_deleting<P: Platform>(cluster: &Cluster, platform: &P) {
    cluster.create(pod("held").finalizer("example.test/hold"));
    cluster.wait_for_ready_pods(1);
    cluster.create(member("spare-1"));
    let delete = platform.aim(cluster.kubectl("nodegroup delete old --force --yes"));
    delete.spawn().expect("evicted").kill().wait();
    assert!(!platform.can_launch("old"));
}

macro_rules! scenarios {
    ($name:ident, $platform:ty: $($scenario:ident)*) => {
        scenarios!($name, $platform, []: $($scenario)*);
    };
    ($name:ident, $platform:ty, $attributes:tt: $($scenario:ident)*) => {
        mod $name {
            use super::*;
            $(suite!(@one $scenario, $attributes, scenarios!(@ $scenario, $platform));)*
        }
    };
    (@ draining_delete, $P:ty) => { drains::<$P>("delete old") };
    (@ draining_scale, $P:ty) => { drains::<$P>("scale old --nodes 1") };
    (@ draining_remove_node, $P:ty) => { drains::<$P>("remove-node old-1") };
    (@ delete, $P:ty) => { changes::<$P>("delete old", 4, as_it_is) };
    (@ shrink, $P:ty) => { changes::<$P>("scale old -N 2 -m 0 -M 3", 2, cordon_two) };
    (@ grow, $P:ty) => { changes::<$P>("scale old -N 6 -M 6", 0, as_it_is) };
    (@ remove_node, $P:ty) => { changes::<$P>("remove-node old-1 old-3", 2, as_it_is) };
    (@ replace, $P:ty) => { changes::<$P>("remove-node old-1 --replace", 0, as_it_is) };
    (@ roll, $P:ty) => { changes::<$P>("roll old -l first --max-surge 2", 0, label_three) };
    (@ draining_roll, $P:ty) => { drains::<$P>("roll old -l kubernetes.io/hostname=old-1") };
    (@ undo, $P:ty) => { changes::<$P>("drain old --undo", 0, begin_deleting) };
}

mod api_server {
    use super::*;
    use crate::nodegroup::controllers::{Deployments, Karpenter, Pools};

    scenarios!(karpenter, Karpenter, [#[ignore = "needs root, for a real controller"]]: draining_delete draining_scale draining_remove_node grow replace roll undo);
    scenarios!(capi, Deployments, [#[ignore = "needs root, for a real controller"]]: draining_delete draining_scale draining_remove_node grow replace roll undo);
    scenarios!(capi_pool, Pools, [#[ignore = "needs root, for a real controller"]]: delete shrink remove_node);
    #[cfg(feature = "gcp")]
    scenarios!(gce, crate::nodegroup::gcp::Zonal: draining_delete draining_scale draining_remove_node draining_roll);
    #[cfg(feature = "gcp")]
    scenarios!(gke, crate::nodegroup::gcp::Gke: draining_delete draining_scale draining_remove_node);
}

#[cfg(feature = "aws")]
mod aws {
    use super::*;
    use crate::nodegroup::aws::{Managed, Plain, Stacks};

    scenarios!(eksctl, Stacks: delete shrink grow remove_node replace roll undo);
    scenarios!(eks, Managed: delete shrink grow remove_node roll);
    scenarios!(asg, Plain: delete shrink remove_node);
}

#[cfg(feature = "gcp")]
mod google {
    use super::*;
    use crate::nodegroup::gcp::{Gke, Regional, Zonal};

    scenarios!(zonal, Zonal: delete shrink grow remove_node replace roll undo);
    scenarios!(regional, Regional: delete shrink remove_node);
    scenarios!(gke, Gke: delete shrink grow remove_node replace roll undo);
}
