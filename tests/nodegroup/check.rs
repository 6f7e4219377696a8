//! `kubectl nodegroup check`, and nodes by name.

use itertools::Itertools;
use serde_json::json;

use super::scene::*;
use crate::support::Cluster;
use crate::support::objects::*;

#[test]
fn it_lists_what_would_block_and_what_would_go_down() {
    let cluster = Cluster::exclusive();
    cluster.create(member("old-1"));
    let pinned = stateful_set("pinned", 1).pod_set("/spec/nodeSelector", json!({POOL: "old"}));
    cluster.create_all([
        deployment("api", 1),
        pdb("api", "minAvailable", 1),
        deployment("blog", 1),
        deployment("web", 2),
        pinned,
    ]);
    cluster.wait_for_ready_pods(5);
    wait_for_budget(&cluster, "api", 0);
    cluster.create_all([member("new-1"), node("stray"), pod("debug").on_node("stray")]);
    cluster.wait_for_ready_pods(6);

    insta::assert_snapshot!(cluster.kubectl("nodegroup check").run(), @r"
    --- stdout
    VERDICT     NAMESPACE   WORKLOAD             ON NODES   PROBLEM                                                     FIX
    blocks      apps        Deployment/api       old-1      budget api allows no eviction (minAvailable 1 with 1 pod)   add a replica or relax the budget; --disable-eviction bypasses all budgets
    blocks      apps        Pod/debug            stray      no controller would bring it back                           pass --force to evict them for good
    blocks      apps        StatefulSet/pinned   old-1      no other node fits it (none matches its nodeSelector)       add nodes first, or pass --allow-pending to leave them Pending
    goes down   apps        Deployment/blog      old-1      its only ready replica goes down                            add a replica, or move it with drain, which starts its replacement first
    goes down   apps        Deployment/web       old-1      all of its ready replicas are on one node                   spread them, or give it a PodDisruptionBudget
    goes down   apps        StatefulSet/pinned   old-1      its only ready replica goes down                            add a replica
    --- stderr
    Error: 3 blockers would stop an upgrade of 3 nodes
    --- exit 3
    ");

    let codes = |arguments: &str, exit| {
        let found = cluster
            .kubectl(&format!("nodegroup check {arguments} -o json"))
            .run()
            .exits(exit)
            .json();
        found["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["code"].as_str().unwrap().to_owned())
            .collect_vec()
    };
    assert_eq!(codes("old --start-first", 3), ["unschedulable", "goes-down"]);
    assert_eq!(codes("node/stray", 3), ["no-controller"]);
    assert_eq!(codes("new", 0), [""; 0]);
    assert!(cluster.writes().is_empty());
}

#[test]
fn nodes_are_judged_one_at_a_time() {
    let cluster = Cluster::exclusive();
    cluster.create_all(["old-1", "old-2", "old-3"].map(member));
    cluster.create(apart(deployment("web", 2), HOST));
    cluster.wait_for_ready_pods(2);

    cluster
        .kubectl("nodegroup check")
        .succeeds()
        .stderr_has("Nothing would block or go down on 3 nodes");

    cluster.kubectl("nodegroup drain old --dry-run").run().exits(3);
}

#[test]
fn drain_takes_nodes_by_name() {
    let cluster = old_and_new([node("stray")], 0);
    cluster
        .kubectl("nodegroup drain node/old-1 node/old-9 --yes")
        .run()
        .exits(1)
        .stderr_has("there is no node \"old-9\"");
    assert!(cluster.writes().is_empty());

    cluster.kubectl("nodegroup drain node/old-1 nodes/stray new --yes").succeeds();
    assert_eq!(cordoned(&cluster), ["new-1", "old-1", "stray"]);

    cluster.kubectl("nodegroup drain node/stray --undo --yes").succeeds();
    assert_eq!(cordoned(&cluster), ["new-1", "old-1"]);
}
