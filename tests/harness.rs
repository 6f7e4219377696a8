//! The harness itself, tried with the real kubectl and helm.

use std::time::Duration;

use base64::prelude::*;
use itertools::Itertools;
use serde_json::json;

use crate::support::api::has_condition;
use crate::support::home::Home;
use crate::support::objects::*;
use crate::support::output::normalise;
use crate::support::proxy::Proxy;
use crate::support::relay::{Fault, first};
use crate::support::{Cluster, kubelet, pki, wait};

#[test]
fn a_deployment_becomes_ready_and_goes() {
    let cluster = Cluster::shared();
    cluster.create(deployment("web", 3));
    cluster.wait_for_ready_pods(3);

    let output = cluster.kubectl("delete deployment web --cascade=foreground").run();

    insta::assert_snapshot!(output, @r#"
    --- stdout
    deployment.apps "web" deleted from ns-NNNN namespace
    --- exit 0
    "#);
    wait::until("the pods to go", || cluster.list("Pod").is_empty());
}

#[test]
fn annotations_steer_the_kubelet() {
    let cluster = Cluster::shared();
    cluster.create_all([
        job("done"),
        pod("broken").annotation(kubelet::FAIL, "").annotation(kubelet::LOG, "one\ntwo\n"),
        pod("given").on_node("node-1").status(json!({"phase": "Pending", "reason": "Given"})),
    ]);

    cluster.wait_for("Job", "done", |job| has_condition(job, "Complete"));
    cluster.wait_for("Pod", "broken", |pod| pod["status"]["phase"] == "Failed");
    assert_eq!(cluster.kubectl("logs broken --tail=1").succeeds().stdout, "two\n");
    assert_eq!(cluster.get("Pod", "given")["status"]["phase"], "Pending");
}

#[test]
fn a_dead_node_holds_its_pods() {
    let cluster = Cluster::exclusive();
    cluster.create_all([node("alive"), node("dead")]);
    cluster.create_all([pod("free").on_node("alive"), pod("held").on_node("dead")]);
    cluster.wait_for_ready_pods(2);

    cluster.kill_node("dead");
    cluster.delete("Pod", "held");
    cluster.delete("Pod", "free");

    cluster.wait_until_gone("Pod", "free");
    assert_eq!(cluster.names("Pod"), ["held"]);
}

#[test]
fn the_audit_log_holds_this_tests_requests() {
    let cluster = Cluster::shared();
    cluster.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: notes}}");
    let tenant = cluster.tenant();
    let delete = cluster.kubectl("delete configmap notes --wait=false").user(&tenant);

    delete.clone().run().exits(1).stderr_has("Forbidden");
    cluster.grant(&tenant, [rule("delete", "", "configmaps")]);
    delete.clone().arg("--dry-run=server").succeeds();
    delete.succeeds();

    let deletes = cluster.requests().into_iter().filter(|request| request.verb == "delete");
    assert_eq!(deletes.map(|request| request.code).collect_vec(), [403, 200, 200]);
    let write = cluster.writes().into_iter().exactly_one().unwrap();
    assert_eq!(write.to_string(), "delete configmaps/notes");
    assert_eq!(write.body["propagationPolicy"], "Background");
}

#[test]
fn the_relay_injects_faults() {
    let cluster = Cluster::shared();
    cluster.create_all(["a", "b"].map(config_map));
    let delete_with = |fault, name| {
        let relay = cluster.relay(first(1, |request| request.method == "DELETE", fault));
        cluster
            .kubectl("delete configmap --wait=false --request-timeout=5s")
            .arg(name)
            .via(&relay)
            .run()
    };

    delete_with(Fault::status(500), "a").exits(1).stderr_has("injected fault 500");
    delete_with(Fault::ResetBefore, "a").exits(1);
    delete_with(Fault::Freeze, "a").exits(1);
    assert!(cluster.exists("ConfigMap", "a"));
    delete_with(Fault::ResetAfter, "a").exits(1);
    assert!(!cluster.exists("ConfigMap", "a"));
    delete_with(Fault::Warn("careful".into()), "b").success().stderr_has("Warning: careful");
    delete_with(Fault::throttle(1), "b").stderr_has("NotFound");
}

#[test]
fn the_relay_streams_watches_and_lets_a_test_step_in() {
    let cluster = Cluster::shared();
    let api = cluster.api();
    let relay = cluster.relay(move |request| {
        if request.is_watch() {
            api.create(config_map("just-in-time"));
        }
        Fault::Delay(Duration::from_millis(1))
    });

    let mut watch = cluster.kubectl("get configmaps --watch").via(&relay).spawn();
    watch.expect("just-in-time");
    cluster.create(config_map("later"));

    assert!(cluster.requests().iter().any(|request| request.verb == "watch"));
    watch.expect("later").kill().wait().exits(-9);
    assert!(relay.requests().iter().all(|request| request.version == http::Version::HTTP_2));
    assert!(relay.connections() >= 1 && relay.peak_in_flight() >= 1);
}

#[test]
fn a_client_certificate_works_through_the_proxy() {
    let cluster = Cluster::shared();
    let (proxy, identity) = (Proxy::to(cluster.port()), cluster.admin().client_certificate());
    let config = Object::from(cluster.kubeconfig())
        .set("/clusters/0/cluster/server", format!("https://{}", pki::UNRESOLVABLE_HOST))
        .set("/clusters/0/cluster/proxy-url", proxy.url())
        .set(
            "/users/0/user",
            json!({"client-certificate-data": BASE64_STANDARD.encode(identity.certificate)}),
        )
        .set("/users/0/user/client-key-data", BASE64_STANDARD.encode(identity.key));
    cluster.home().write("kubeconfig", config.to_string());

    cluster.kubectl("auth whoami").succeeds().stdout_has(&cluster.admin().name);

    assert_eq!(proxy.targets()[0], "cluster.invalid:443");
}

#[test]
fn an_exclusive_cluster_starts_clean_whatever_was_left() {
    let inventories = (0..3).map(|_| {
        let cluster = Cluster::exclusive();
        let inventory = cluster.inventory();
        cluster.install_crd("example.test/v1", "Widget");
        cluster.create_all([
            node("only"),
            deployment("web", 5),
            daemon_set("agent"),
            service("web"),
            pdb("web", "minAvailable", 5),
            object("example.test/v1", "Widget", "stuck").finalizer("example.test/hold").status(json!({"ok": true})),
        ]);
        cluster.wait_for_ready_pods(6);
        cluster.delete("ClusterRole", "view");
        cluster.delete("Namespace", "apps");
        let webhook = json!({"name": "dead.example.test", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"service": {"namespace": "apps", "name": "absent"}},
            "rules": [{"operations": ["*"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"]}]});
        let configuration = object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "dead");
        cluster.create(configuration.set("/webhooks/-", webhook));
        // Each API server holds a lease, which may be named after it.
        inventory.into_iter().filter(|object| !object.starts_with("Lease")).collect_vec()
    });

    assert_eq!(inventories.unique().count(), 1);
}

#[test]
fn both_helms_install_a_chart() {
    let cluster = Cluster::shared();
    cluster.home().write("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}");

    for version in [3, 4] {
        cluster.helm(version, "version --short").succeeds().stdout_has(&format!("v{version}."));
        cluster.helm(version, &format!("install release{version} ./chart")).succeeds();
    }

    assert_eq!(cluster.list("Secret").len(), 2);
}

#[test]
fn a_fresh_cluster_survives_restarts() {
    let cluster = Cluster::fresh();
    cluster.create(node("only"));
    cluster.install_crd("example.test/v1", "Widget");
    let owner = cluster.create(object("example.test/v1", "Widget", "owner"));

    cluster.restart_api_server();
    cluster.restart_controllers();

    cluster.create(pod("child").on_node("only").owned_by(&owner));
    cluster.wait_for_ready_pods(1);
    cluster.delete("Widget", "owner");
    cluster.wait_until_gone("Pod", "child");
}

#[test]
fn a_question_is_answered_on_a_terminal() {
    let cluster = Cluster::shared();
    cluster.create(config_map("notes"));

    let mut delete = cluster.kubectl("delete configmap notes --interactive").spawn_on_terminal();
    delete.expect("(y/N)").type_line("y").wait().success().stdout_has("deleted");

    assert!(!cluster.exists("ConfigMap", "notes"));
}

#[test]
fn ctrl_c_on_the_terminal_interrupts() {
    let home = Home::new();
    let mut sleeper =
        home.command("sh", "-c").arg("echo asleep; exec sleep 60").spawn_on_terminal();

    sleeper.expect("asleep").type_keys("\x03").wait().exits(-2);
}

#[test]
fn snapshots_hide_what_varies() {
    assert_eq!(
        normalise("https://127.0.0.1:2345 ns-0012-b/k8s  3m20s    v1.5 took 1.2s."),
        "https://127.0.0.1:[port] ns-NNNN-b/k8s  [time]   v1.5 took [time]."
    );
}
