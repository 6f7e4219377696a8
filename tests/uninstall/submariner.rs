//! The built-in recipe, on objects shaped as subctl and the operator make them. No Submariner code runs.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::fixtures::*;
use super::node_cleanup::cleanups;
use crate::support::api::{Api, is_ready};
use crate::support::objects::*;
use crate::support::{Cluster, kubelet};

const HOME: &str = "submariner-operator";
const BROKER: &str = "submariner-k8s-broker";
const CLEANUP: &str = "controllers.submariner.io/cleanup";
const AGENTS: [&str; 2] = ["submariner-gateway", "submariner-routeagent"];
const COREFILE: &str = ".:53 {\n    kubernetes cluster.local\n}\n";

fn custom(kind: &str, name: &str) -> Object {
    object("submariner.io/v1alpha1", kind, name)
}

fn agent(name: &str) -> Object {
    let agent = daemon_set(name).pod_set("/spec/serviceAccountName", "submariner-agents");
    if name.contains("gateway") {
        agent.pod_set("/spec/nodeSelector/submariner.io~1gateway", "true")
    } else {
        agent
    }
}

/// A cluster that is [marked](add_marks), and its inventory at that point.
fn prepared() -> (Cluster, BTreeSet<String>) {
    let cluster = Cluster::exclusive();
    add_marks(&cluster);
    let before = cluster.inventory();
    (cluster, before)
}

/// Two nodes and CoreDNS, with Submariner's marks on them.
pub fn add_marks(cluster: &Cluster) {
    cluster.create_all([node("node-1").label("submariner.io/gateway", "true"), node("node-2")]);
    let corefile = format!(
        "#lighthouse-start AUTO-GENERATED\nclusterset.local:53 {{\n}}\n#lighthouse-end\n{COREFILE}"
    );
    cluster.create(config_map("coredns").namespace("kube-system").set("/data/Corefile", corefile));
}

pub fn install_submariner(cluster: &Cluster, operator_pods: u32, version: &str) -> Api {
    for kind in ["Submariner", "ServiceDiscovery", "Broker", "Endpoint"] {
        cluster.install_crd("submariner.io/v1alpha1", kind);
    }
    cluster.restart_controllers();
    let home = cluster.create_namespace(HOME);
    let subject = json!({"kind": "ServiceAccount", "name": "submariner-agents", "namespace": HOME});
    home.create_all([
        account("submariner-agents"),
        secret("broker-secret-x1"),
        role("ClusterRole", "submariner-agents", vec![]),
        binding("ClusterRole", "submariner-agents", subject.clone()),
        binding("ClusterRole", "view", subject).set("/metadata/name", "submariner-view"),
        deployment("submariner-operator", operator_pods),
        custom("Endpoint", "west"),
    ]);
    let spec = json!({"version": version, "repository": "localhost", "clusterID": "east", "globalCIDR": ""});
    let main =
        home.create(custom("Submariner", "submariner").set("/spec", spec).finalizer(CLEANUP));
    let discovery = home
        .create(custom("ServiceDiscovery", "service-discovery").owned_by(&main).finalizer(CLEANUP));
    home.create_all(AGENTS.map(|name| agent(name).owned_by(&main)));
    home.create(deployment("submariner-lighthouse-agent", 1).owned_by(&discovery));
    home.wait_for_ready_pods(4 + operator_pods as usize);
    home
}

fn install_broker(cluster: &Cluster, members: &[&str]) -> Api {
    let broker = cluster.create_namespace(BROKER);
    broker.create_all([custom("Broker", "submariner-broker"), account("cluster-east")]);
    broker.create_all(members.iter().map(|id| custom("Endpoint", id).set("/spec/cluster_id", *id)));
    broker
}

fn assert_marks_are_gone(cluster: &Cluster) {
    assert_eq!(
        cluster.within("kube-system").get("ConfigMap", "coredns")["data"]["Corefile"],
        COREFILE
    );
    assert!(cluster.get("Node", "node-1")["metadata"]["labels"]["submariner.io/gateway"].is_null());
}

/// Does as the operator does, which removes its finalizer however the helpers have ended.
fn stand_in_for_the_operator(home: Api) -> Controller {
    let workloads = [
        ("DaemonSet", AGENTS[0]),
        ("DaemonSet", AGENTS[1]),
        ("Deployment", "submariner-lighthouse-agent"),
    ];
    let mut has_run = false;
    Controller::start(home, move |home| {
        if has_run || !is_terminating(&home.get("Submariner", "submariner")) {
            return;
        }
        has_run = true;
        workloads.iter().for_each(|(kind, name)| home.delete(kind, name));
        home.wait_for_ready_pods(1);
        home.create_all(workloads.map(|(kind, name)| {
            let name = format!("{name}-uninstall");
            let helper = if kind == "DaemonSet" { agent(&name) } else { deployment(&name, 1) };
            helper.pod_set(
                "/spec/initContainers/0",
                json!({"name": "clean", "image": "localhost/app:1"}),
            )
        }));
        let has_ended = |pod: &&Value| {
            name_of(pod).contains("-uninstall")
                && (is_ready(pod) || pod["status"]["initContainerStatuses"].is_array())
        };
        crate::support::wait::until("the helpers", || {
            home.list("Pod").iter().filter(has_ended).count() == 4
        });
        workloads.iter().for_each(|(kind, name)| home.delete(kind, &format!("{name}-uninstall")));
        for (kind, name) in
            [("ServiceDiscovery", "service-discovery"), ("Submariner", "submariner")]
        {
            home.patch(kind, name, json!({"metadata": {"finalizers": null}}));
        }
    })
}

#[test]
fn with_a_dead_operator_we_clean_the_hosts_and_remove_everything() {
    let (cluster, before) = prepared();
    install_submariner(&cluster, 0, "0.18.1");
    install_broker(&cluster, &["east"]);
    uninstall(&cluster, "list -A").succeeds().stdout_has("recipe/submariner   installed");
    uninstall(&cluster, "submariner -n apps --yes")
        .run()
        .exits(1)
        .stderr_has("pass -n submariner-operator");

    let report = uninstall(&cluster, "submariner --yes -o json").succeeds().json();

    assert_eq!(
        cleanups(&report, "done"),
        [
            "submariner-gateway on node-1",
            "submariner-lighthouse-agent on replica 1",
            "submariner-routeagent on node-1",
            "submariner-routeagent on node-2",
        ]
    );
    let helper = cluster
        .writes()
        .into_iter()
        .find(|it| it.verb == "create" && it.resource == "daemonsets")
        .unwrap();
    let pod = &helper.body["spec"]["template"]["spec"];
    assert_eq!(
        pod["initContainers"][0]["env"],
        json!([{"name": "SUBMARINER_UNINSTALL", "value": "true"}])
    );
    assert_eq!(pod["containers"][0]["image"], "localhost/nettest:0.18.1");
    assert_order(
        &cluster,
        &[
            "delete daemonsets/submariner-gateway-uninstall",
            "patch submariners/submariner",
            "delete endpoints/west",
            "delete namespaces/submariner-operator",
            "patch nodes/node-1",
        ],
    );
    assert_marks_are_gone(&cluster);
    assert_inventory(&cluster, &before, &[]);
    uninstall(&cluster, "submariner --yes").run().exits(1).stderr_has("is not installed");
}

#[test]
fn a_live_operator_does_the_cleanup_and_a_broker_in_use_stays() {
    let (cluster, _) = prepared();
    let home = install_submariner(&cluster, 1, "devel");
    let broker = install_broker(&cluster, &["east", "west"]);
    let _operator = stand_in_for_the_operator(home.clone());

    uninstall(&cluster, "submariner --yes")
        .succeeds()
        .stdout_has("the broker in submariner-k8s-broker is used by west");

    assert!(!writes(&cluster).iter().any(|write| write.contains("-uninstall ")
        || write.ends_with("-uninstall")
        || write.starts_with("patch submariners")));
    assert_marks_are_gone(&cluster);
    assert_eq!((home.list("Pod").len(), home.names("Deployment")), (1, vec![HOME.into()]));
    assert!(
        broker.exists("Broker", "submariner-broker")
            && broker.exists("ServiceAccount", "cluster-east")
    );
}

#[test]
fn an_operator_that_gives_up_on_a_host_is_not_a_success() {
    let (cluster, _) = prepared();
    let home = install_submariner(&cluster, 1, "0.18.1");
    cluster.patch("Node", "node-2", json!({"metadata": {"annotations": {kubelet::FAIL_INIT: ""}}}));
    let _operator = stand_in_for_the_operator(home.clone());

    uninstall(&cluster, "submariner --yes")
        .run()
        .exits(1)
        .stderr_has("submariner-routeagent on node-2 (clean exited with 1)");

    assert!(home.exists("Deployment", HOME));
}

#[test]
fn a_version_without_cleanup_is_removed_with_a_warning() {
    let (cluster, before) = prepared();
    install_submariner(&cluster, 0, "v0.11.2");

    let output = uninstall(&cluster, "submariner --yes").succeeds();

    output.stderr_has("version v0.11.2 cannot clean its hosts").never_prints("cleanup helper");
    assert_inventory(&cluster, &before, &[]);
}

#[test]
fn the_printed_command_also_undoes_the_edits_to_coredns_and_the_nodes() {
    let (cluster, _) = prepared();
    install_submariner(&cluster, 0, "v0.11.2");
    let corefile = || cluster.within("kube-system").get("ConfigMap", "coredns")["data"].take();
    let labels = || cluster.get("Node", "node-1")["metadata"]["labels"].take();
    let before = (corefile(), labels());
    let output = uninstall(&cluster, "submariner --yes").succeeds();
    assert!(corefile() != before.0 && labels() != before.1);

    cluster.command("sh", "-c").arg(output.restore_command()).succeeds();

    assert_eq!((corefile(), labels()), before);
}

#[test]
fn a_release_of_its_chart_uses_the_recipe_unasked() {
    let (cluster, _) = prepared();
    chart(&cluster, "submariner-operator", &[account("submariner-agents"), agent(AGENTS[1])]);
    cluster.helm(3, "install submariner ./submariner-operator").succeeds();
    cluster.wait_for_ready_pods(2);
    cluster.create(config_map("unrelated"));

    uninstall(&cluster, "submariner --yes").run().exits(2).stderr_has("helm/submariner -n apps");
    let output = uninstall(&cluster, "helm/submariner --yes").succeeds();

    output
        .stdout_has("runs once with SUBMARINER_UNINSTALL set")
        .stderr_has("submariner-routeagent on node-2 completed");
    assert_marks_are_gone(&cluster);
    assert_eq!((releases(&cluster), cluster.exists("ConfigMap", "unrelated")), ("".into(), true));
}
