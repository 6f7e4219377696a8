//! Each command that changes something, with a mishap on the way.

use std::time::Duration;

use itertools::Itertools;

use super::scene::*;
use crate::faults::{self, Trial};
use crate::support::api::{Api, is_ready};
use crate::support::objects::*;
use crate::support::{Cluster, kubelet};

/// An eviction that is cut off halfway closes its budget for two minutes.
pub const DEADLINE: Duration = Duration::from_secs(6 * 60);

/// StatefulSets, so that every run has the same pods.
pub fn start_apps(cluster: &Cluster) {
    let app = |name| {
        stateful_set(name, 3)
            .set("/spec/podManagementPolicy", "Parallel")
            .pod_annotation(kubelet::READY_AFTER, "100ms")
    };
    cluster.create_all([app("db"), pdb("db", "maxUnavailable", 1), app("web")]);
    cluster.wait_for_ready_pods(6);
    wait_for_budget(cluster, "db", 1);
    cluster.create(member("new-1"));
}

/// One by its budget, the other by our own pacing.
pub fn both_apps_stay_up(api: &Api) {
    let pods = api.list("Pod");
    for app in ["db", "web"] {
        let ready =
            pods.iter().filter(|pod| is_ready(pod) && pod["metadata"]["labels"]["app"] == app);
        assert!(ready.count() >= 2, "{app} lost more than one replica");
    }
}

#[test]
fn drain() {
    faults::survives(|cluster| {
        cluster.create(member("old-1"));
        start_apps(cluster);
        let api = cluster.api();
        Trial::new(cluster.kubectl("nodegroup drain old --yes").deadline(DEADLINE))
            .throughout(both_apps_stay_up)
            .also_comparing(move || [cordoned(&api), pods_on(&api, "old")].concat())
    });
}

#[test]
fn drain_with_replacements_first() {
    faults::survives(|cluster| {
        cluster.create(member("old-1"));
        let app = |name, replicas| {
            deployment(name, replicas).pod_annotation(kubelet::READY_AFTER, "100ms")
        };
        cluster.create_all([app("api", 1), pdb("api", "minAvailable", 1), app("web", 2)]);
        cluster.wait_for_ready_pods(3);
        wait_for_budget(cluster, "api", 0);
        cluster.create(member("new-1"));
        let api = cluster.api();
        Trial::new(cluster.kubectl("nodegroup drain old --yes").deadline(DEADLINE))
            .throughout(|api| {
                let ready = api
                    .list("Pod")
                    .into_iter()
                    .filter(is_ready)
                    .counts_by(|pod| name_of(&pod)[..3].to_owned());
                assert!(ready.get("api") >= Some(&1) && ready.get("web") >= Some(&2), "{ready:?}");
            })
            .also_comparing(move || [cordoned(&api), pods_on(&api, "old"), detached(&api)].concat())
    });
}

#[test]
fn undo() {
    faults::survives(|cluster| {
        cluster.create_all(["old-1", "old-2", "old-3", "new-1"].map(member));
        cluster.patch("Node", "old-3", serde_json::json!({"spec": {"unschedulable": true}}));
        cluster.kubectl("nodegroup drain old --yes").succeeds();
        let api = cluster.api();
        let marked = |node: &serde_json::Value| {
            let metadata = &node["metadata"];
            metadata["annotations"].to_string().contains("teardown/")
                || metadata["labels"][EXCLUDED].is_string()
        };
        Trial::new(cluster.kubectl("nodegroup drain old --undo --yes"))
            .also_comparing(move || nodes_where(&api, marked))
    });
}

#[cfg(feature = "aws")]
mod on_aws {
    use super::*;
    use crate::nodegroup::aws::Stacks;
    use crate::nodegroup::providers::Platform;

    /// The apps run on `old-1`, which is cordoned so that `scale` picks it.
    fn survives(arguments: &str) {
        faults::survives(|cluster| {
            let aws = Stacks::start(cluster);
            aws.add_group("old", [1, 0, 3]);
            start_apps(cluster);
            aws.autoscale("old", 2);
            cluster.patch("Node", "old-1", serde_json::json!({"spec": {"unschedulable": true}}));
            Trial::new(
                aws.aim(
                    cluster.kubectl(&format!("nodegroup {arguments} --ignore-not-found --yes")),
                )
                .deadline(DEADLINE),
            )
            .throughout(both_apps_stay_up)
            .also_comparing(move || {
                vec![format!("{:?} {:?}", aws.size("old"), aws.machines("old"))]
            })
        });
    }

    #[test]
    fn delete() {
        survives("delete old --cluster prod --region eu-west-1");
    }

    #[test]
    fn scale() {
        survives("scale old --nodes 1");
    }

    #[test]
    fn remove_node() {
        survives("remove-node old-1");
    }
}
