//! Drains that start each replacement before they evict its pod.

use std::time::Instant;

use itertools::Itertools;
use serde_json::{Value, json};

use super::scene::*;
use crate::support::api::is_ready;
use crate::support::objects::*;
use crate::support::relay::Fault;
use crate::support::{Cluster, kubelet, wait};

const DRAIN: &str = "nodegroup drain old --yes";

fn slow(name: &str, replicas: u32) -> Object {
    deployment(name, replicas).pod_annotation(kubelet::READY_AFTER, "200ms")
}

fn detaches(cluster: &Cluster) -> usize {
    let is_detach = |body: &Value| body["metadata"]["labels"][DETACHED].is_string();
    cluster.writes().iter().filter(|it| it.code == 200 && is_detach(&it.body)).count()
}

/// The pods that are ready, each of which its ReplicaSet must control.
#[track_caller]
fn assert_settled(cluster: &Cluster, replicas: usize) {
    assert_eq!(detached(cluster), [""; 0]);
    wait::until("the extra pods to go", || cluster.list("Pod").len() == replicas);
    for pod in cluster.wait_for_ready_pods(replicas) {
        assert_eq!(pod["metadata"]["ownerReferences"][0]["controller"], true);
    }
}

#[test]
fn a_single_replica_stays_up_under_any_closed_budget() {
    let budgets = [
        pdb("a", "minAvailable", 1),
        pdb("b", "minAvailable", "100%"),
        pdb("c", "maxUnavailable", 0),
    ];
    let cluster =
        old_and_new(["a", "b", "c", "d"].map(|name| slow(name, 1)).into_iter().chain(budgets), 4);
    ["a", "b", "c"].iter().for_each(|name| wait_for_budget(&cluster, name, 0));
    let (relay, extra) = before_evictions(&cluster, |api, name| {
        let is_replacement = |pod: &&Value| name_of(pod) != name && name_of(pod)[..1] == name[..1];
        api.list("Pod").iter().filter(is_replacement).filter(|pod| is_ready(pod)).count()
    });

    cluster.kubectl(DRAIN).via(&relay).succeeds().never_prints("Warning");

    assert_eq!(extra.lock().iter().dedup().collect_vec(), [&1]);
    assert_eq!(pods_on(&cluster, "new").len(), 4);
    assert!(
        cluster.writes().iter().all(|it| !["deployments", "replicasets"].contains(&&*it.resource))
    );
    assert_settled(&cluster, 4);
}

#[test]
fn it_keeps_within_max_surge_and_waits_for_min_ready_seconds() {
    let web = deployment("web", 4)
        .set("/spec/strategy/rollingUpdate", json!({"maxSurge": 2, "maxUnavailable": 0}))
        .set("/spec/minReadySeconds", 2);
    let cluster = old_and_new([web], 4);
    let (relay, seen) = before_evictions(&cluster, |api, _| {
        let live = api
            .list("Pod")
            .iter()
            .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null())
            .count();
        (live, Instant::now())
    });

    let began = Instant::now();
    cluster.kubectl(DRAIN).via(&relay).succeeds();

    let seen = seen.lock();
    assert_eq!(seen.iter().map(|(live, _)| *live).max(), Some(6));
    assert!(
        (seen[0].1 - began).as_secs() >= 2 && (seen[3].1 - began).as_secs() >= 4,
        "a round came early"
    );
}

#[test]
fn with_no_budget_no_more_are_down_than_in_the_deployments_own_rollouts() {
    for (max_unavailable, fewest) in [(0, 8), (2, 6), (8, 4)] {
        let rolling = json!({"maxSurge": 1, "maxUnavailable": max_unavailable});
        let cluster = old_and_new([slow("web", 8).set("/spec/strategy/rollingUpdate", rolling)], 8);
        let (relay, left) = before_evictions(&cluster, |api, name| {
            let stays = |pod: &&Value| {
                name_of(pod) != name && pod["metadata"]["deletionTimestamp"].is_null()
            };
            api.list("Pod").iter().filter(stays).filter(|pod| is_ready(pod)).count()
        });

        cluster.kubectl(DRAIN).via(&relay).succeeds();

        assert!(left.lock().iter().all(|left| *left >= fewest), "{:?}", left.lock());
        assert_eq!(detaches(&cluster) == 8, max_unavailable == 0);
    }
}

#[test]
fn some_deployments_are_only_evicted() {
    let cluster = old_and_new(
        [
            deployment("recreate", 1).set("/spec/strategy/type", "Recreate"),
            deployment("no-surge", 1)
                .set("/spec/strategy/rollingUpdate", json!({"maxSurge": 0, "maxUnavailable": 1})),
            deployment("paused", 1),
            deployment("canary", 1),
        ],
        4,
    );
    cluster.patch("Deployment", "paused", json!({"spec": {"paused": true}}));
    let canary =
        cluster.list("Pod").into_iter().find(|pod| name_of(pod).starts_with("canary")).unwrap();
    cluster.create(service("canary").set("/spec/selector", canary["metadata"]["labels"].clone()));

    cluster.kubectl(DRAIN).succeeds().stderr_has("with a single replica, these will be down");

    assert_eq!((detaches(&cluster), pods_on(&cluster, "new").len()), (0, 4));
}

#[test]
fn under_a_full_quota_pods_are_put_back_and_evicted_as_far_as_the_budget_allows() {
    let cluster = old_and_new(
        [deployment("web", 2), deployment("lonely", 1), pdb("lonely", "minAvailable", 1)],
        3,
    );
    wait_for_budget(&cluster, "lonely", 0);
    cluster.create(object("v1", "ResourceQuota", "full").set("/spec/hard/pods", "3"));
    cluster.wait_for("ResourceQuota", "full", |quota| quota["status"]["used"]["pods"] == "3");

    let failed = cluster.kubectl(DRAIN).run().exits(1);

    failed
        .stderr_has("apps/web cannot start its replacements first: a quota")
        .stderr_has("apps/lonely allows no eviction");
    assert!(pods_on(&cluster, "new").iter().any(|name| name.starts_with("web")));
    assert!(!pods_on(&cluster, "old").iter().any(|name| name.starts_with("web")));
    assert_settled(&cluster, 3);
}

#[test]
fn a_replacement_that_the_old_pod_keeps_out_of_its_zone_comes_after_it() {
    let cluster = Cluster::exclusive();
    cluster.create(member("old-1").label(ZONE, "a"));
    cluster.create(apart(deployment("web", 1), ZONE));
    cluster.wait_for_ready_pods(1);
    cluster.create(member("new-1").label(ZONE, "a"));

    cluster.kubectl(DRAIN).succeeds().stderr_has("will be down for a moment");

    assert_eq!((detaches(&cluster), pods_on(&cluster, "new").len()), (0, 1));
}

#[test]
fn a_replacement_that_waits_for_the_leaders_lease_gets_it() {
    let cluster = old_and_new([deployment("leader", 1)], 1);
    let old = cluster.names("Pod").remove(0);
    cluster.create(
        object("coordination.k8s.io/v1", "Lease", "leader")
            .set("/spec/holderIdentity", format!("{old}_1f0c")),
    );
    freeze(&cluster, "new-1", true);

    let mut drain = cluster.kubectl(DRAIN).spawn();
    let waiting = wait::until_ok("the replacement", || {
        pods_on(&cluster, "new").pop().ok_or_else(String::new)
    });
    cluster.patch_status("Pod", &waiting, json!({"phase": "Running"}));
    drain.expect("does not become ready while the old one lives").expect(&format!("{old} evicted"));
    freeze(&cluster, "new-1", false);
    for name in pods_on(&cluster, "new") {
        cluster.patch_status(
            "Pod",
            &name,
            json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}),
        );
    }

    drain.wait().success();
    assert_settled(&cluster, 1);
}

#[test]
fn if_no_replacement_comes_the_old_pods_keep_serving() {
    let cluster = old_and_new([deployment("web", 3), pdb("web", "maxUnavailable", 1)], 3);
    wait_for_budget(&cluster, "web", 1);
    let before = cluster.names("Pod");
    freeze(&cluster, "new-1", true);

    let failed = cluster.kubectl(&format!("{DRAIN} --give-up-after 1s")).run().exits(1);

    failed.stderr_has("Deployment apps/web keeps its old pods").stderr_has("has not started");
    assert!(evictions(&cluster).is_empty());
    freeze(&cluster, "new-1", false);
    assert_settled(&cluster, 3);
    assert_eq!(cluster.names("Pod"), before);
}

#[test]
fn no_pod_stays_detached_after_ctrl_c_an_undo_or_a_rerun() {
    let cluster = old_and_new([deployment("web", 1)], 1);
    freeze(&cluster, "new-1", true);
    let start = || {
        let drain = cluster.kubectl(DRAIN).spawn();
        wait::until("a pod to be detached", || detached(&cluster).len() == 1);
        drain
    };

    start().interrupt().wait().exits(130).stderr_has("reattached");
    assert_eq!(detached(&cluster), [""; 0]);

    start().kill();
    cluster.kubectl("nodegroup drain old --undo --yes").succeeds();
    assert_eq!((detached(&cluster).len(), cordoned(&cluster).len()), (0, 0));
    assert!(
        cluster.within("kube-system").names("Lease").iter().all(|name| !name.contains("pacing"))
    );

    start().kill();
    freeze(&cluster, "new-1", false);
    cluster.kubectl(DRAIN).succeeds();
    assert_eq!(pods_on(&cluster, "new").len(), 1);
    assert_settled(&cluster, 1);
}

#[test]
fn a_detached_pod_does_not_outlive_its_app() {
    let cluster = old_and_new([deployment("web", 1)], 1);
    freeze(&cluster, "new-1", true);
    let mut drain = cluster.kubectl(DRAIN).spawn();
    drain.expect("detached").kill();

    cluster.delete("Deployment", "web");

    wait::until("the old pod to go", || pods_on(&cluster, "old").is_empty());
}

#[test]
fn a_policy_that_forbids_the_edit_leaves_eviction() {
    let cluster = old_and_new([deployment("web", 2)], 2);
    let relay = cluster
        .relay(|request| if request.is("PATCH", "/pods/") { denial(400) } else { Fault::Pass });

    cluster.kubectl(DRAIN).via(&relay).succeeds().stderr_has("its pods may not be edited");

    assert_eq!(pods_on(&cluster, "new").len(), 2);
}

#[test]
fn without_the_rights_it_is_off_with_a_warning() {
    let cluster = old_and_new([deployment("web", 2)], 2);
    let user = cluster.tenant();
    cluster.grant_everywhere(&user, [rule("get list", "*", "*"), rule("patch", "", "nodes")]);
    let plan = cluster.kubectl("nodegroup drain old --dry-run").user(&user);
    plan.clone().run().stderr_has("you may not watch deployments");

    let other = cluster.tenant();
    cluster.grant_everywhere(
        &other,
        [
            rule("get list watch", "*", "*"),
            rule("patch", "", "nodes"),
            rule("create", "", "pods/eviction"),
        ],
    );
    let drain = cluster.kubectl(DRAIN).user(&other).succeeds();

    drain
        .stderr_has("you may not patch pods, so these are evicted before their replacements start");
    assert_eq!((detaches(&cluster), pods_on(&cluster, "new").len()), (0, 2));
}
