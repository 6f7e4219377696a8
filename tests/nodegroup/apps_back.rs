//! Exit 0 means that the apps are back, whatever they depend on.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::json;

use super::scene::*;
use crate::support::api::is_ready;
use crate::support::objects::*;
use crate::support::relay::Fault;
use crate::support::{Cluster, kubelet, wait};

const DRAIN: &str = "nodegroup drain old --yes";

#[test]
fn an_app_that_does_not_come_back_fails_the_drain_and_its_rerun() {
    let cluster = old_and_new([stateful_set("db", 1)], 1);
    freeze(&cluster, "new-1", true);
    let drain = |flags| cluster.kubectl(&format!("{DRAIN} --give-up-after 1s {flags}")).run();

    for _ in 0..2 {
        drain("")
            .exits(1)
            .stderr_has("StatefulSet apps/db has 0 of 1 replicas ready: db-0 has not started");
    }
    drain("--allow-pending").success().stderr_has("Warning: StatefulSet apps/db has 0 of 1");

    assert!(!cluster.get("Node", "old-1").to_string().contains("awaited-apps\":\""));
}

#[test]
fn an_app_that_is_scaled_down_meanwhile_is_not_waited_for() {
    let cluster = old_and_new([stateful_set("db", 1)], 1);
    freeze(&cluster, "new-1", true);
    let mut drain = cluster.kubectl(DRAIN).spawn();
    drain.expect("db-0 has not started");

    cluster.patch("StatefulSet", "db", json!({"spec": {"replicas": 0}}));

    drain.wait().success();
}

#[test]
fn a_node_that_is_on_its_way_is_told_from_none() {
    let cluster = old_and_new([stateful_set("db", 1)], 1);
    let api = cluster.api();
    let relay = cluster.relay(move |request| {
        if request.is("POST", "/eviction") {
            api.delete("Node", "new-1");
        }
        Fault::Pass
    });
    let mut drain = cluster.kubectl(DRAIN).via(&relay).spawn();
    drain.expect("no new node is on its way");

    let pod = cluster.get("Pod", "db-0");
    let about = json!({"kind": "Pod", "namespace": "apps", "name": "db-0", "uid": uid_of(&pod)});
    cluster.create(
        object("v1", "Event", "scale-up")
            .set("/involvedObject", about)
            .set("/reason", "TriggeredScaleUp"),
    );
    drain.expect("db-0 waits for a node that is on its way");

    cluster.create(member("new-2"));
    drain.wait().success();
}

fn webhook(backend: &str, failure_policy: &str) -> Object {
    let hook = json!({
        "name": "inject.example.test", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "failurePolicy": failure_policy, "timeoutSeconds": 1,
        "clientConfig": {"service": {"namespace": "apps", "name": backend}},
        "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
        // Nothing serves it here, so it is never called.
        "matchConditions": [{"name": "never", "expression": "false"}],
    });
    object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "inject")
        .set("/webhooks/-", hook)
}

#[test]
fn the_last_pod_of_a_webhook_moves_alone() {
    let slow = |app: Object| app.pod_annotation(kubelet::READY_AFTER, "500ms");
    let critical =
        stateful_set("dns", 1).pod_set("/spec/priorityClassName", "system-cluster-critical");
    let cluster = old_and_new(
        [
            slow(stateful_set("injector", 1)),
            service("injector"),
            slow(stateful_set("db", 2)),
            critical,
        ],
        4,
    );
    cluster.create(webhook("injector", "Ignore"));
    let (relay, seen) = before_evictions(&cluster, |api, name| {
        let ready = api.list("Pod").into_iter().filter(is_ready).collect_vec();
        (name.to_owned(), ready.len(), ready.iter().any(|pod| name_of(pod) == "injector-0"))
    });

    cluster.kubectl(DRAIN).via(&relay).succeeds();

    let seen = seen.lock();
    assert!(seen.iter().all(|(_, _, injector_is_up)| *injector_is_up), "{seen:?}");
    assert!(seen.contains(&("injector-0".into(), 4, true)), "{seen:?}");
}

#[test]
fn a_webhook_that_would_refuse_its_own_replacement_blocks_unless_that_starts_first() {
    let cluster = old_and_new([deployment("policy", 1), service("policy")], 1);
    cluster.create(webhook("policy", "Fail"));

    let refused = cluster.kubectl(&format!("{DRAIN} --start-first=false")).run().exits(3);
    refused.stderr_has("its own replacement would be refused");

    cluster.kubectl(DRAIN).succeeds();
}

#[test]
fn a_denial_with_any_code_is_a_wait_on_that_pod_alone() {
    for code in [400, 403, 404, 429, 500] {
        let cluster = old_and_new([stateful_set("broker", 1), stateful_set("db", 1)], 2);
        let relay = cluster.relay(move |request| {
            if request.is("POST", "broker-0/eviction") { denial(code) } else { Fault::Pass }
        });
        let mut drain = cluster.kubectl(DRAIN).via(&relay).spawn();
        drain.expect("db-0 evicted");
        wait::until("a second try", || {
            relay.requests().iter().filter(|it| it.is("POST", "broker-0/eviction")).count() > 1
        });

        cluster.delete("Pod", "broker-0");

        drain.wait().success();
        assert_eq!(pods_on(&cluster, "new"), ["broker-0", "db-0"]);
    }
}

#[test]
fn an_operators_closed_budget_is_tried_until_it_is_lifted() {
    let cluster = Cluster::exclusive();
    cluster.create(member("old-1"));
    cluster.install_crd("virt.test/v1", "Machine");
    let machine = cluster.create(object("virt.test/v1", "Machine", "vm"));
    cluster.create(
        pod("vm").label("app", "vm").owned_by(&machine).set("/spec/restartPolicy", "Never"),
    );
    cluster.wait_for_ready_pods(1);
    cluster.create_all([pdb("vm", "minAvailable", 1), member("new-1")]);
    wait_for_budget(&cluster, "vm", 0);

    let mut drain = cluster.kubectl(DRAIN).spawn();
    wait::until("a refused eviction", || evictions(&cluster).iter().any(|it| it.code == 429));
    cluster.delete("PodDisruptionBudget", "vm");

    drain.wait().success().stderr_has("until the operator of Machine vm lifts it");
}

#[test]
fn two_drains_at_once_keep_the_pacing_of_one() {
    let cluster = Cluster::exclusive();
    cluster.create_all(["a-1", "b-1"].map(member));
    let web = spread(replica_set("web", 6), HOST)
        .pod_set("/spec/topologySpreadConstraints/0/nodeTaintsPolicy", "Honor");
    cluster.create(web.pod_annotation(kubelet::READY_AFTER, "500ms"));
    cluster.wait_for_ready_pods(6);
    cluster.create(member("new-1"));
    let (api, fewest) = (cluster.api(), Arc::new(Mutex::new(6)));
    let noted = fewest.clone();
    let relay = cluster.relay(move |request| {
        let ready = api.list("Pod").iter().filter(|pod| is_ready(pod)).count();
        let mut fewest = noted.lock();
        *fewest = ready.min(*fewest);
        if request.is("POST", "/eviction") {
            Fault::Delay(Duration::from_millis(500))
        } else {
            Fault::Pass
        }
    });

    let drains = ["a", "b"].map(|group| {
        cluster.kubectl(&format!("nodegroup drain {group} --yes")).via(&relay).spawn()
    });

    drains.into_iter().for_each(|mut drain| drop(drain.wait().success()));
    assert_eq!((*fewest.lock(), pods_on(&cluster, "new").len()), (3, 6));
}
