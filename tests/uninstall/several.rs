//! Several add-ons in one run, a whole namespace, and every release.

use serde_json::json;

use super::fixtures::*;
use crate::support::Cluster;
use crate::support::objects::*;

fn install_release(cluster: &Cluster, name: &str, namespace: &str, templates: &[Object]) {
    chart(cluster, name, templates);
    cluster.helm(4, &format!("install {name} ./{name} -n {namespace}")).succeeds();
}

/// The release `a-operator`, and `b-app`, which has an instance of its kind.
fn with_operator_and_app() -> (Cluster, Controller) {
    let cluster = Cluster::exclusive();
    nodes(&cluster, 1);
    install_release(
        &cluster,
        "a-operator",
        "apps",
        &[vec![widget_crd()], operator("apps")].concat(),
    );
    cluster.kubectl("wait --for condition=Established crd --all").succeeds();
    install_release(&cluster, "b-app", "apps", &[widget("main").finalizer(FINALIZER)]);
    cluster.wait_for_ready_pods(1);
    let controller = Controller::of_widgets(cluster.api(), |_| true);
    (cluster, controller)
}

#[test]
fn each_goes_before_what_it_needs_and_the_records_go_last() {
    let (cluster, _controller) = with_operator_and_app();
    uninstall(&cluster, "a-operator --yes").run().exits(3);
    uninstall(&cluster, "a-operator b-typo --yes")
        .run()
        .exits(1)
        .stderr_has("no Helm release b-typo");

    uninstall(&cluster, "helm/a-operator helm/b-app --delete-namespace --yes").succeeds();

    let record = "delete secrets/sh.helm.release.v1.b-app.v1";
    assert_order(
        &cluster,
        &["delete widgets/main", "delete deployments/operator", record, "delete namespaces/apps"],
    );
    assert!(cluster.names(CRD).is_empty());
}

#[test]
fn a_namespace_goes_with_its_releases_and_what_points_into_it() {
    let (cluster, _controller) = with_operator_and_app();
    let subject =
        |namespace| json!({"kind": "ServiceAccount", "name": "ci", "namespace": namespace});
    let bound = |name| binding("ClusterRole", "view", subject("apps")).set("/metadata/name", name);
    cluster.create_all([
        service("policy"),
        webhooks("policy", [webhook("apps", "policy")]),
        bound("ci"),
        bound("shared").set("/subjects/-", subject("default")),
        secret("notes"),
        claim("data"),
    ]);
    let command = uninstall(&cluster, "namespace/apps --yes");
    command.clone().run().exits(3).stderr_has("--delete-data");
    assert!(writes(&cluster).is_empty());

    command.arg("--delete-data").succeeds().stderr_has("ClusterRoleBinding shared stays");

    let gone = [
        ("Namespace", "apps"),
        (WEBHOOKS, "policy"),
        ("ClusterRoleBinding", "ci"),
        ("ClusterRole", "operator"),
    ];
    assert!(gone.iter().all(|(kind, name)| !cluster.exists(kind, name)));
    assert!(cluster.exists("ClusterRoleBinding", "shared"));
}

#[test]
fn a_stuck_namespace_loses_the_cause_and_nothing_else() {
    let cluster = Cluster::exclusive();
    let stuck = cluster.create_namespace("stuck");
    stuck.create(config_map("held").finalizer(FINALIZER));
    cluster.create_all([
        api_service("apps", "absent"),
        webhooks("unrelated", [webhook("apps", "absent")]),
    ]);
    cluster.wait_for("APIService", "v1.meters.test", |it| {
        it["status"]["conditions"][0]["status"] == "False"
    });
    cluster.restart_controllers();
    cluster.delete("Namespace", "stuck");
    cluster.wait_for("Namespace", "stuck", |it| {
        it["status"]["conditions"].to_string().contains("meters.test")
    });

    let doctor = uninstall(&cluster, "doctor -n stuck --stuck-after 0").run().exits(1);
    doctor.stdout_has("v1.meters.test").stdout_has("held").never_prints("unrelated");
    uninstall(&cluster, &format!("namespace/stuck --remove-finalizers={FINALIZER} --yes"))
        .succeeds();

    assert!(!cluster.exists("Namespace", "stuck") && cluster.exists(WEBHOOKS, "unrelated"));
}

#[test]
fn all_takes_load_balancers_before_their_controller_and_names_what_still_costs() {
    let cluster = Cluster::exclusive();
    cluster.create_namespace("shop");
    let balancer = operator_with("apps", vec![rule("update", "", "services/status")]);
    install_release(&cluster, "a-balancer", "apps", &balancer);
    install_release(
        &cluster,
        "shop",
        "shop",
        &[service("front").set("/spec/type", "LoadBalancer")],
    );
    cluster.create(service("manual").set("/spec/type", "LoadBalancer"));
    bind(&cluster, claim("data"));

    let ran = uninstall(&cluster, "--all -A --yes").succeeds();

    ran.stderr_has("2 objects may still cost money").stderr_has("Service apps/manual");
    assert_order(&cluster, &["delete services/front", "delete deployments/operator"]);
    uninstall(&cluster, "--all -A --yes").succeeds().stderr_has("Nothing to remove");
}
