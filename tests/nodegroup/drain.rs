//! Drains that go well.

use itertools::Itertools;
use serde_json::{Value, json};

use super::scene::*;
use crate::support::api::{Api, is_ready};
use crate::support::objects::*;
use crate::support::{Cluster, kubelet, wait};

#[test]
fn the_plan_shows_what_paces_each_workload() {
    let cluster = Cluster::exclusive();
    cluster.create(member("old-1"));
    cluster.create_all([
        stateful_set("db", 3),
        pdb("db", "maxUnavailable", 1),
        stateful_set("web", 4),
    ]);
    cluster.wait_for_ready_pods(7);
    wait_for_budget(&cluster, "db", 1);
    cluster.create(member("new-1"));

    insta::assert_snapshot!(cluster.kubectl("nodegroup drain old --dry-run").run(), @r"
    --- stdout
    Plan for context test (https://127.0.0.1:[port])

    NAMESPACE   WORKLOAD          PODS     ON NODES   PACED BY                       ROUNDS
    apps        StatefulSet/db    3 of 3   old-1      budget db (maxUnavailable 1)   3
    apps        StatefulSet/web   4 of 4   old-1      2 at a time                    2

    ACTION   NAMESPACE   KIND        NAME    REASON
    wait     -           NodeGroup   old     until all are drained; a node that joins is cordoned and drained too
    cordon   -           Node        old-1   so that no pod moves twice; it leaves external load balancers
    evict    apps        Pod         db-0    of StatefulSet db
    evict    apps        Pod         db-1    of StatefulSet db
    evict    apps        Pod         db-2    of StatefulSet db
    evict    apps        Pod         web-0   of StatefulSet web
    evict    apps        Pod         web-1   of StatefulSet web
    evict    apps        Pod         web-2   of StatefulSet web
    evict    apps        Pod         web-3   of StatefulSet web
    drain    -           Node        old-1   until its pods and volumes have gone, and their apps are back
    check    -           NodeGroup   old     after a failure, that no pod stays detached
    --- stderr
    Dry run: nothing was changed.
    --- exit 0
    ");
    for flags in ["", "--disable-eviction"] {
        cluster.kubectl(&format!("nodegroup drain old --dry-run=server {flags}")).succeeds();
    }
    assert_eq!(evictions(&cluster).len(), 7);
    assert!(cluster.writes().is_empty());
}

#[test]
fn a_stock_cluster_drains_with_no_flag_and_critical_pods_go_last() {
    let critical =
        |workload: Object| workload.pod_set("/spec/priorityClassName", "system-cluster-critical");
    let cluster = old_and_new(
        [
            critical(deployment("coredns", 2)),
            pdb("coredns", "maxUnavailable", 1),
            critical(deployment("metrics", 1))
                .pod_set("/spec/volumes/-", json!({"name": "tmp", "emptyDir": {}})),
            daemon_set("cni"),
            pod("static").on_node("old-1").annotation("kubernetes.io/config.mirror", "x"),
            pod("finished").on_node("old-1").status(json!({"phase": "Succeeded"})),
            deployment("web", 4).pod_annotation(kubelet::STOP_AFTER, "300ms"),
        ],
        10,
    );

    let drain = cluster.kubectl("nodegroup drain old --yes --ignore-daemonsets --grace-period 7");
    drain.succeeds().stderr_has("Cordoned 2 Nodes. Evicted 8 Pods. Drained 2 Nodes.");

    let app = |name: &str| name.split('-').next().unwrap().to_owned();
    assert_eq!(
        pods_on(&cluster, "old").iter().map(|it| app(it)).collect_vec(),
        ["cni", "cni", "static"]
    );
    let writes = cluster.writes().into_iter().filter(|it| it.resource != "leases").collect_vec();
    let (cordons, evicted) = (&writes[..2], evictions(&cluster));
    assert!(cordons.iter().all(|it| it.resource == "nodes"));
    let is_critical = evicted.iter().map(|it| ["coredns", "metrics"].contains(&&*app(&it.name)));
    assert_eq!(is_critical.dedup().collect_vec(), [false, true]);
    for options in evicted.iter().map(|it| &it.body["deleteOptions"]) {
        assert!(options["preconditions"]["uid"].is_string() && options["gracePeriodSeconds"] == 7);
    }
}

#[test]
fn an_app_with_no_budget_keeps_half_of_its_replicas_ready() {
    let cluster = old_and_new([deployment("web", 4)], 4);

    let set = name_of(&cluster.list("ReplicaSet")[0]).to_owned();
    freeze(&cluster, "new-1", true);

    let mut drain = cluster.kubectl("nodegroup drain old --yes --start-first=false").spawn();
    drain
        .expect("so that Deployment apps/web keeps 2 of 4 ready")
        .expect(&set)
        .expect("has not started");
    assert_eq!((evictions(&cluster).len(), pods_on(&cluster, "old").len()), (2, 2));

    freeze(&cluster, "new-1", false);
    drain.wait().success();
    assert_eq!((evictions(&cluster).len(), pods_on(&cluster, "old").len()), (4, 0));
}

#[test]
fn pacing_can_be_turned_off() {
    let cluster = old_and_new([deployment("web", 4)], 4);
    freeze(&cluster, "new-1", true);

    cluster
        .kubectl("nodegroup drain old --yes --max-unavailable 100% --wait-for-apps=false")
        .succeeds();

    assert_eq!(pods_on(&cluster, "old"), [""; 0]);
}

#[test]
fn a_budget_is_followed_without_a_storm_of_refusals() {
    let web = deployment("web", 6).pod_annotation(kubelet::READY_AFTER, "150ms");
    let cluster = old_and_new([web, pdb("web", "minAvailable", 5)], 6);
    wait_for_budget(&cluster, "web", 1);
    let (relay, ready) = before_evictions(&cluster, |api, _| {
        api.list("Pod").iter().filter(|it| is_ready(it)).count()
    });

    cluster.kubectl("nodegroup drain old --yes --start-first=false").via(&relay).succeeds();

    assert_eq!(*ready.lock(), [6; 6]);
    assert_eq!(pods_on(&cluster, "old"), [""; 0]);
}

#[test]
fn an_unready_pod_goes_although_its_budget_allows_nothing() {
    let cluster = old_and_new([deployment("web", 2), pdb("web", "minAvailable", 2)], 2);
    let sick =
        pod("sick").label("app", "web").on_node("new-1").annotation(kubelet::NEVER_READY, "");
    cluster.create(sick);
    cluster.wait_for("Pod", "sick", |pod| pod["status"]["phase"] == "Running");
    cluster.wait_for("PodDisruptionBudget", "web", |it| {
        it["status"]["expectedPods"] == 3 && it["status"]["currentHealthy"] == 2
    });

    cluster.kubectl("nodegroup drain new --yes --force").succeeds();

    assert!(!cluster.exists("Pod", "sick"));
}

#[test]
fn nodes_drain_together_unless_parallel_limits_them() {
    let held = |name: &str, node| pod(name).on_node(node).finalizer("example.test/hold");
    let cluster = old_and_new([held("a", "old-1"), held("b", "old-2")], 2);

    let mut serial = cluster.kubectl("nodegroup drain old --yes --force --parallel 1").spawn();
    serial.expect("Pod apps/a is held by the finalizer").interrupt().wait().exits(130);
    assert_eq!((evictions(&cluster).len(), cordoned(&cluster).len()), (1, 2));

    let mut together = cluster.kubectl("nodegroup drain old --yes --force").spawn();
    together.expect("Pod apps/b evicted");
    for name in ["a", "b"] {
        cluster.patch("Pod", name, json!({"metadata": {"finalizers": null}}));
    }
    together.wait().success();
}

#[test]
fn jobs_are_left_to_finish_and_a_node_that_joins_is_drained_too() {
    let cluster = old_and_new([job("train").pod_annotation(kubelet::KEEP_RUNNING, "")], 1);
    let worker = name_of(&cluster.list("Pod")[0]).to_owned();
    let mut drain = cluster.kubectl("nodegroup drain old --yes --wait-for-jobs").spawn();
    drain.expect("cordoned");

    let owner = cluster.create(config_map("owner"));
    cluster.create(node("late"));
    cluster.create(pod("early-bird").on_node("late").owned_by(&owner));
    cluster.patch("Node", "late", json!({"metadata": {"labels": {POOL: "old"}}}));
    drain.expect("Node late drained").expect("of Job apps/train has not finished");
    cluster.wait_until_gone("Pod", "early-bird");
    assert_eq!(cluster.names("Pod"), [&*worker]);
    assert_eq!(cordoned(&cluster), ["late", "old-1", "old-2"]);

    cluster.patch_status("Pod", &worker, json!({"phase": "Succeeded"}));
    drain.wait().success();
    cluster.wait_for("Job", "train", |job| job["status"]["succeeded"] == 1);
}

#[test]
fn a_pod_selector_leaves_the_rest() {
    let cluster = old_and_new([deployment("web", 2), pod("debug")], 3);

    cluster
        .kubectl(&format!("nodegroup drain -l {POOL}=old --pod-selector app=web --yes"))
        .succeeds();

    assert_eq!(pods_on(&cluster, "old"), ["debug"]);
}

#[test]
fn nodes_leave_load_balancers_first_except_the_last_that_serve_a_local_service() {
    let local = service("edge")
        .set("/spec/type", "LoadBalancer")
        .set("/spec/externalTrafficPolicy", "Local");
    let edge = daemon_set("edge")
        .pod_set("/spec/nodeSelector", json!({"kubernetes.io/hostname": "old-1"}));
    let cluster = old_and_new([local, edge, deployment("web", 1)], 2);
    let excluded =
        |api: &Api| nodes_where(api, |node: &Value| node["metadata"]["labels"][EXCLUDED] == "true");
    let (relay, seen) = before_evictions(&cluster, move |api, _| excluded(api));

    let drain = cluster.kubectl("nodegroup drain old --yes").via(&relay);
    drain.succeeds().stderr_has("only selected nodes serve Service apps/edge");

    assert_eq!(*seen.lock(), [["old-2"]]);
    assert_eq!(excluded(&cluster), ["old-2"]);
}

#[test]
fn undo_reverts_only_what_the_drain_changed() {
    let cluster = Cluster::exclusive();
    let theirs = member("old-2").set("/spec/unschedulable", true).label(EXCLUDED, "theirs");
    cluster.create_all([member("old-1"), theirs, member("old-3"), member("new-1")]);
    let marks = |name| {
        let node = cluster.get("Node", name);
        [
            node["metadata"]["labels"].clone(),
            node["metadata"]["annotations"].clone(),
            node["spec"]["unschedulable"].clone(),
        ]
    };
    wait::until("what the controllers add to a new node", || {
        ["old-1", "old-2"].map(marks).iter().all(|[labels, annotations, _]| {
            labels["beta.kubernetes.io/os"] == "linux"
                && annotations["node.alpha.kubernetes.io/ttl"] == "0"
        })
    });
    let before = ["old-1", "old-2"].map(marks);
    cluster.kubectl("nodegroup drain old --yes").succeeds();
    cluster.kubectl("uncordon old-3").succeeds();
    cluster.kubectl("cordon old-3").succeeds();

    cluster
        .kubectl("nodegroup drain old --undo --yes")
        .succeeds()
        .stdout_has("somebody else cordoned it");

    assert_eq!(["old-1", "old-2"].map(marks), before);
    assert_eq!(cordoned(&cluster), ["old-2", "old-3"]);
}
