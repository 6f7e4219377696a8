//! Drains that meet trouble on the way.

use std::sync::Once;

use itertools::Itertools;
use serde_json::json;

use super::scene::*;
use crate::support::kubelet;
use crate::support::objects::*;
use crate::support::relay::{Fault, Request, first};

fn is_eviction(request: &Request) -> bool {
    request.is("POST", "/eviction")
}

#[test]
fn if_a_cordon_fails_nothing_is_evicted_and_a_rerun_continues() {
    let cluster = old_and_new([deployment("web", 4)], 4);
    let relay = cluster.relay(first(1, |it| it.is("PATCH", "/nodes/old-2"), Fault::status(403)));

    cluster
        .kubectl("nodegroup drain old --yes")
        .via(&relay)
        .run()
        .exits(1)
        .stderr_has("cordon Node old-2");
    assert_eq!((evictions(&cluster).len(), cordoned(&cluster)), (0, vec!["old-1".into()]));

    cluster.kubectl("nodegroup drain old --yes").succeeds();
    assert_eq!(pods_on(&cluster, "old"), [""; 0]);
}

#[test]
fn a_server_error_or_a_lost_answer_evicts_the_pod_once() {
    for fault in [Fault::status(500), Fault::ResetAfter] {
        let cluster = old_and_new([stateful_set("db", 1)], 1);
        let relay = cluster.relay(first(1, is_eviction, fault));

        cluster.kubectl("nodegroup drain old --yes").via(&relay).succeeds();

        assert_eq!((evictions(&cluster).len(), pods_on(&cluster, "old").len()), (1, 0));
    }
}

#[test]
fn a_namesake_on_another_node_is_never_evicted() {
    let refusal =
        json!({"message": "Cannot evict pod as it would violate the pod's disruption budget."});
    for answer in [Fault::body(429, refusal.to_string()), Fault::Pass] {
        let cluster = old_and_new([stateful_set("db", 1)], 1);
        let (api, once) = (cluster.api(), Once::new());
        let relay = cluster.relay(move |request| {
            if !is_eviction(request) {
                return Fault::Pass;
            }
            once.call_once(|| {
                api.delete("Pod", "db-0");
                api.wait_for("Pod", "db-0", |pod| pod["spec"]["nodeName"] == "new-1");
            });
            answer.clone()
        });

        cluster.kubectl("nodegroup drain old --yes").via(&relay).succeeds();

        assert_eq!(relay.requests().iter().filter(|it| is_eviction(it)).count(), 1);
        assert!(evictions(&cluster).iter().all(|eviction| eviction.code == 409));
        assert_eq!(pods_on(&cluster, "new"), ["db-0"]);
    }
}

#[test]
fn a_stall_names_the_pod_the_budget_and_why_the_replacement_is_not_ready() {
    let cluster = old_and_new([replica_set("web", 2), pdb("web", "maxUnavailable", 1)], 2);
    wait_for_budget(&cluster, "web", 1);
    // The room that the plan has seen is gone when it is needed.
    let api = cluster.api();
    let relay = cluster.relay(move |request| {
        if is_eviction(request) {
            api.patch(
                "Node",
                "new-1",
                json!({"spec": {"taints": [{"key": "late", "effect": "NoSchedule"}]}}),
            );
        }
        Fault::Pass
    });

    let mut drain = cluster.kubectl("nodegroup drain old --yes").via(&relay).spawn();
    drain.expect("Waiting: Pod apps/web-").expect("waits for PodDisruptionBudget apps/web");
    let report = drain.expect("is Pending and cannot be scheduled").interrupt().wait().exits(130);

    report.stderr_has("Left: wait NodeGroup old: Pod apps/web-");
    assert_eq!(evictions(&cluster).iter().map(|it| it.code).collect_vec(), [201]);
    assert_eq!(cordoned(&cluster), ["old-1", "old-2"]);
}

#[test]
fn pods_on_a_dead_node_are_reported_and_not_forced() {
    let cluster = old_and_new([pod("stuck").on_node("old-1"), pod("free").on_node("old-2")], 2);
    cluster.kill_node("old-1");

    let output = cluster
        .kubectl("nodegroup drain old --yes --force --grace-period 0 --give-up-after 1s")
        .run();

    output
        .exits(1)
        .stderr_has("Pod apps/stuck cannot stop: its node old-1 is not ready")
        .stderr_has("Node old-2 drained");
    assert_eq!(cluster.names("Pod"), ["stuck"]);
}

#[test]
fn a_node_is_drained_only_once_its_volumes_are_detached() {
    let cluster = old_and_new([], 0);
    let volume = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"],
        "csi": {"driver": "example.test", "volumeHandle": "h"}, "claimRef": {"namespace": "apps", "name": "logs"}});
    let attachment = |name: &str| {
        let spec = json!({"attacher": "example.test", "nodeName": "old-1", "source": {"persistentVolumeName": name}});
        object("storage.k8s.io/v1", "VolumeAttachment", name)
            .set("/spec", spec)
            .finalizer("example.test/attacher")
    };
    let stays = pod("static").on_node("old-1").annotation("kubernetes.io/config.mirror", "x");
    cluster.create_all([
        object("v1", "PersistentVolume", "logs").set("/spec", volume),
        stays.set(
            "/spec/volumes/-",
            json!({"name": "logs", "persistentVolumeClaim": {"claimName": "logs"}}),
        ),
        attachment("logs"),
        attachment("data"),
    ]);
    let drain = cluster.kubectl("nodegroup drain old --yes");

    drain
        .clone()
        .arg("--give-up-after=1s")
        .run()
        .exits(1)
        .stderr_has("still has attached volumes: data\n");

    let mut drain = drain.spawn();
    drain.expect("Node old-1: 1 volume detaching");
    cluster.patch("VolumeAttachment", "data", json!({"metadata": {"finalizers": null}}));
    cluster.delete("VolumeAttachment", "data");
    drain.wait().success();
}

#[test]
fn a_pod_that_lands_after_the_plan_passes_the_same_guards() {
    let cluster = old_and_new([deployment("web", 2)], 2);
    let (api, once) = (cluster.api(), Once::new());
    let relay = cluster.relay(move |request| {
        if request.is("PATCH", "/nodes/") {
            once.call_once(|| drop(api.create(pod("late").on_node("old-1"))));
        }
        Fault::Pass
    });

    let output = cluster.kubectl("nodegroup drain old --yes").via(&relay).run();

    output.exits(1).stderr_has("no controller would bring back 1 pod: apps/late");
    assert_eq!(pods_on(&cluster, "old"), ["late"]);
}

#[test]
fn a_pod_that_ignores_the_cordon_is_not_chased_for_ever() {
    let operator = deployment("operator", 1)
        .pod_set("/spec/tolerations/-", json!({"operator": "Exists"}))
        .pod_set("/spec/nodeSelector", json!({POOL: "old"}))
        .pod_annotation(kubelet::STOP_AFTER, "1h");
    let cluster = old_and_new([operator], 1);
    let original = pods_on(&cluster, "old").remove(0);

    let mut drain = cluster.kubectl("nodegroup drain old --yes --allow-pending").spawn();
    drain.expect("evicted");
    cluster.wait_for_ready_pods(1);
    cluster.call(
        "DELETE",
        &format!("/api/v1/namespaces/apps/pods/{original}"),
        json!({"gracePeriodSeconds": 0}),
    );

    drain.wait().success().stderr_has("came back after an eviction");
    assert_eq!(evictions(&cluster).len(), 1);
}

#[test]
fn it_stops_if_someone_uncordons_a_node() {
    let cluster =
        old_and_new([pod("slow").on_node("old-1").annotation(kubelet::STOP_AFTER, "1h")], 1);
    let mut drain = cluster.kubectl("nodegroup drain old --yes --force").spawn();
    drain.expect("is shutting down");

    cluster.kubectl("nodegroup drain old --undo --yes").succeeds();

    drain.wait().exits(1).stderr_has("someone has uncordoned Node old-");
    assert_eq!(cordoned(&cluster), [""; 0]);
}

#[test]
fn a_budget_that_was_charged_for_a_failed_eviction_is_explained() {
    let cluster = old_and_new([stateful_set("db", 2), pdb("db", "maxUnavailable", 1)], 2);
    wait_for_budget(&cluster, "db", 1);
    let status = json!({"disruptionsAllowed": 0, "disruptedPods": {"db-1": kubelet::now()}});
    cluster.patch_status("PodDisruptionBudget", "db", status);

    let mut drain = cluster.kubectl("nodegroup drain old --yes").spawn();

    drain.expect("it still counts an eviction of db-1").interrupt().wait().exits(130);
    assert!(evictions(&cluster).is_empty());
}
