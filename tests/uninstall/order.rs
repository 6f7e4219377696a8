//! What the add-on made at run time, and the order in which everything goes.

use serde_json::json;

use super::fixtures::*;
use crate::support::objects::*;
use crate::support::relay::{Fault, first};
use crate::support::{Cluster, kubelet};

fn running_operator(extra: &[Object]) -> (Cluster, String) {
    let cluster = Cluster::exclusive();
    nodes(&cluster, 1);
    install(&cluster, &[&operator("apps"), extra].concat());
    let pod = cluster.wait_for_ready_pods(1).remove(0);
    (cluster, name_of(&pod).into())
}

fn lease(name: &str, holder: &str) -> Object {
    object("coordination.k8s.io/v1", "Lease", name)
        .namespace("kube-system")
        .set("/spec/holderIdentity", holder)
}

#[test]
fn custom_resources_go_while_their_controller_works() {
    let checks = webhooks("checks", [webhook("apps", "operator")]);
    let (cluster, _) =
        running_operator(&[widget_crd(), widget("main").finalizer(FINALIZER), checks]);
    let _controller = Controller::of_widgets(cluster.api(), |api| api.exists(WEBHOOKS, "checks"));
    let api = cluster.api();
    let relay = cluster.relay(move |request| {
        let needed = ["/clusterroles/", "/serviceaccounts/", "/customresourcedefinitions/"];
        assert!(
            !needed.iter().any(|path| request.is("DELETE", path)) || api.list("Pod").is_empty()
        );
        Fault::Pass
    });

    uninstall(&cluster, "-f addon.yaml --yes").via(&relay).succeeds();

    assert_order(
        &cluster,
        &[
            "delete widgets/main",
            "delete validatingwebhookconfigurations/checks",
            "delete deployments/operator",
            "delete customresourcedefinitions/widgets.gizmo.test",
        ],
    );
}

#[test]
fn a_stall_is_named_and_the_controller_stays() {
    let (cluster, _) = running_operator(&[widget_crd(), widget("main").finalizer(FINALIZER)]);

    let mut run = uninstall(&cluster, "-f addon.yaml --yes").spawn();
    run.expect("Widget apps/main is held by the finalizer gizmo.test/cleanup")
        .terminate()
        .wait()
        .exits(143);

    assert_eq!(writes(&cluster), ["delete widgets/main"]);
}

#[test]
fn a_dead_controllers_finalizer_blocks_and_its_webhook_goes_first() {
    let (cluster, pod) = running_operator(&[
        widget_crd(),
        widget("main").finalizer(FINALIZER).finalizer("gizmo.test/second"),
    ]);
    cluster.create(config_map("bystander").finalizer(FINALIZER));
    cluster.delete("Deployment", "operator");
    cluster.wait_until_gone("Pod", &pod);
    let refusing = Object::from(webhook("apps", "operator")).set("/rules/0/resources/0", "widgets");
    cluster.create(webhooks("refusing", [refusing.into()]));

    uninstall(&cluster, "-f addon.yaml --yes")
        .run()
        .exits(3)
        .stderr_has("--remove-finalizers=gizmo.test/cleanup");
    uninstall(&cluster, "-f addon.yaml --yes --remove-finalizers=gizmo.test/cleanup")
        .run()
        .exits(3)
        .stderr_has("gizmo.test/second");
    uninstall(&cluster, "-f addon.yaml --yes --remove-finalizers").succeeds();

    assert!(cluster.list(CRD).is_empty() && cluster.list(WEBHOOKS).is_empty());
    assert_eq!(cluster.get("ConfigMap", "bystander")["metadata"]["finalizers"], json!([FINALIZER]));
}

#[test]
fn the_controller_stays_for_a_node_that_it_is_letting_go() {
    let (cluster, _) = running_operator(&[widget_crd()]);
    cluster.create(node("leaving").finalizer(FINALIZER));
    cluster.delete("Node", "leaving");

    let mut run = uninstall(&cluster, "-f addon.yaml --yes").spawn();
    run.expect("Node leaving is held by the finalizer");
    assert!(cluster.exists("Deployment", "operator"));
    cluster.patch("Node", "leaving", json!({"metadata": {"finalizers": null}}));

    run.wait().success();
}

#[test]
fn a_workload_that_mounts_a_doomed_claim_goes_early() {
    let mount = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
    let (cluster, _) = running_operator(&[widget_crd(), widget("main").finalizer(FINALIZER)]);
    let reader = deployment("reader", 1).pod_set("/spec/volumes/0", mount).on_node("node-1");
    cluster.home().write("reader.yaml", yaml([&reader]));
    cluster.create_all([claim("data").owned_by(&cluster.get("Widget", "main")), reader]);
    cluster.wait_for_ready_pods(2);
    let _controller = Controller::of_widgets(cluster.api(), |api| {
        api.delete("PersistentVolumeClaim", "data");
        !api.exists("PersistentVolumeClaim", "data")
    });

    uninstall(&cluster, "-f addon.yaml -f reader.yaml --yes --delete-data").succeeds();

    assert!(cluster.list("PersistentVolumeClaim").is_empty());
}

#[test]
fn run_time_webhooks_api_services_and_leases_go_even_if_they_come_back() {
    let (cluster, pod) = running_operator(&[]);
    let made = || webhooks("made", [webhook("apps", "operator")]);
    cluster.create_all([
        made(),
        webhooks("shared", [webhook("apps", "operator"), webhook("apps", "theirs")]),
        api_service("apps", "operator"),
        lease("leader", &format!("{pod}_5f3a")),
        lease("contested", &pod),
        lease("theirs", &format!("{pod}x_5f3a")),
    ]);
    let system = cluster.within("kube-system");
    let api = system.clone();
    let relay = cluster.relay(move |request| {
        if request.is("DELETE", "/deployments/operator") && !api.exists(WEBHOOKS, "made") {
            api.create(made());
            api.patch("Lease", "leader", json!({"spec": {"holderIdentity": ""}}));
            api.patch("Lease", "contested", json!({"spec": {"holderIdentity": "second-install"}}));
        }
        Fault::Pass
    });

    uninstall(&cluster, "-f addon.yaml --yes")
        .via(&relay)
        .succeeds()
        .stdout_has("calls Service apps/operator");

    assert_eq!(cluster.names(WEBHOOKS), ["shared"]);
    let entries = cluster.get(WEBHOOKS, "shared")["webhooks"].take();
    assert_eq!((&entries[0]["name"], entries[1].is_null()), (&json!("theirs.gizmo.test"), true));
    assert!(!cluster.exists("APIService", "v1.meters.test"));
    assert_eq!(
        ["leader", "contested", "theirs"].map(|it| system.exists("Lease", it)),
        [false, true, true]
    );
}

#[test]
fn the_journal_leads_a_rerun_to_a_lease_whose_pod_has_gone() {
    let cluster = Cluster::shared();
    install(&cluster, &[deployment("agent", 1).pod_annotation(kubelet::STOP_AFTER, "10ms")]);
    let pod = cluster.wait_for_ready_pods(1).remove(0);
    cluster.create(lease("leader", name_of(&pod)).namespace(cluster.namespace()));
    let relay = cluster.relay(first(1, |request| request.is("DELETE", "/leases/"), Fault::Silence));
    let mut run = uninstall(&cluster, "-f addon.yaml --yes").via(&relay).spawn();
    crate::support::wait::until("the Lease's delete", || {
        relay.requests().iter().any(|it| it.is("DELETE", "/leases/"))
    });
    run.kill().wait();
    cluster.patch("Lease", "leader", json!({"spec": {"holderIdentity": ""}}));
    assert_eq!(cluster.list("ConfigMap").len(), 2);

    uninstall(&cluster, "-f addon.yaml --yes").succeeds();

    assert!(cluster.list("Lease").is_empty());
    assert_eq!(cluster.names("ConfigMap"), ["kube-root-ca.crt"]);
}

#[test]
fn a_crd_that_is_terminating_already_is_no_success_until_it_has_gone() {
    let cluster = Cluster::exclusive();
    install(&cluster, &[widget_crd()]);
    cluster.create(widget("held").finalizer(FINALIZER));
    cluster.delete(CRD, "widgets.gizmo.test");
    cluster.wait_for("Widget", "held", is_terminating);

    let mut run = uninstall(&cluster, "-f addon.yaml --yes").spawn();
    run.expect("Waiting: Widget apps/held is held").interrupt().wait().exits(130);
    uninstall(&cluster, "-f addon.yaml --yes --remove-finalizers").succeeds();

    assert!(cluster.list(CRD).is_empty());
}
