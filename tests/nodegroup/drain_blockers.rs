//! Drains that are refused before any node is cordoned.

use serde_json::json;

use super::scene::*;
use crate::support::objects::*;
use crate::support::{Cluster, kubelet};

#[test]
fn every_blocker_is_found_at_once_and_each_has_its_flag() {
    let scratch = json!([{"name": "data", "emptyDir": {}}]);
    let cluster = old_and_new(
        [
            pod("debug"),
            job("train").pod_annotation(kubelet::KEEP_RUNNING, ""),
            stateful_set("db", 1).pod_set("/spec/volumes", scratch),
            deployment("pinned", 2).pod_set("/spec/nodeSelector", json!({POOL: "old"})),
            deployment("fragile", 1).pod_annotation("karpenter.sh/do-not-disrupt", "true"),
            stateful_set("lonely", 1),
            pdb("lonely", "minAvailable", 1),
            deployment("twice", 2),
            pdb("twice", "maxUnavailable", 1),
            pdb("twice", "maxUnavailable", 2).set("/metadata/name", "again"),
        ],
        9,
    );

    let refused = cluster.kubectl("nodegroup drain old --yes -o json").run().exits(3);
    assert_eq!(refused.json()["blockers"].as_array().unwrap().len(), 7);
    refused.stderr_has("apps/lonely can never allow").stderr_has("again and twice cover");
    cluster.kubectl("nodegroup drain old --dry-run").run().exits(3);
    assert!(cluster.writes().is_empty());

    let flags =
        "--force --evict-jobs --delete-emptydir-data --allow-pending --ignore-do-not-disrupt";
    cluster.kubectl(&format!("nodegroup drain old --yes {flags} --disable-eviction")).succeeds();
    assert_eq!(pods_on(&cluster, "old"), [""; 0]);
}

#[test]
fn with_no_other_node_the_pods_and_their_budget_are_named() {
    let cluster = old_and_new([deployment("web", 2), pdb("web", "maxUnavailable", 1)], 2);

    let refused = cluster.kubectl("nodegroup drain old new --yes").run().exits(3);

    refused
        .stderr_has("no other node is ready")
        .stderr_has("apps/web-")
        .stderr_has("PodDisruptionBudget apps/web");
    assert!(cluster.writes().is_empty());
}

#[test]
fn it_does_not_drain_the_node_that_it_runs_on() {
    let cluster = old_and_new([stateful_set("runner", 1)], 1);
    let drain =
        cluster.kubectl("nodegroup drain old --yes").env("KUBERNETES_SERVICE_HOST", "127.0.0.1");

    let inside = drain.env("HOSTNAME", "runner-0").env("POD_NAMESPACE", "apps").run();

    inside.exits(3).stderr_has("this process itself runs on node old-");
}

#[test]
fn a_missing_right_blocks_and_an_unreadable_extra_only_warns() {
    let cluster = old_and_new([deployment("web", 2)], 2);
    let user = cluster.tenant();
    let reads = [
        rule("list watch", "", "nodes pods replicationcontrollers"),
        rule("list watch", "apps", "replicasets statefulsets"),
        rule("list watch", "batch", "jobs"),
        rule("list watch", "policy", "poddisruptionbudgets"),
        rule("get patch", "", "nodes"),
    ];
    cluster.grant_everywhere(&user, reads);
    let drain = cluster.kubectl("nodegroup drain old --yes").user(&user);

    drain.clone().run().exits(3).stderr_has("you may not create pods/eviction");
    assert!(cluster.writes().is_empty());

    cluster.grant(&user, [rule("create", "", "pods/eviction")]);
    drain.succeeds().stderr_has("you may not list services");
    assert_eq!(pods_on(&cluster, "old"), [""; 0]);
}

#[test]
fn it_asks_first() {
    let cluster = Cluster::exclusive();
    cluster.create(member("old-1"));
    cluster.kubectl("nodegroup drain old").run().exits(3).stdout_has("cordon");
    assert!(cluster.writes().is_empty());

    let mut drain = cluster.kubectl("nodegroup drain old").spawn_on_terminal();
    drain.expect("[y/N]");
    cluster.create(member("old-2"));
    drain.type_line("y").wait().success();

    assert_eq!(cordoned(&cluster), ["old-1", "old-2"]);
}
