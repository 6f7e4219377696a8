//! The cleanup state machine, on the stand-in kubelet's nodes.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::objects::*;
use crate::support::relay::{Fault, Request};
use crate::support::{Cluster, kubelet, wait};

const CLEAN: &str =
    "-f addon.yaml --yes --node-cleanup daemonset/agent --cleanup-env CLEAN=hunter2";

/// An agent with an account of its own, on `count` nodes. Also returns the inventory from before.
fn installed(count: usize, agent: Object) -> (Cluster, BTreeSet<String>) {
    let cluster = Cluster::exclusive();
    nodes(&cluster, count);
    let before = cluster.inventory();
    install(&cluster, &[account("agent"), agent.pod_set("/spec/serviceAccountName", "agent")]);
    cluster.wait_for_ready_pods(count);
    (cluster, before)
}

/// The places that a JSON report gives this result for.
pub fn cleanups(report: &Value, result: &str) -> Vec<String> {
    let steps = report["steps"].as_array().into_iter().flatten();
    let chosen = steps.filter(|step| step["action"] == "clean" && step["result"] == result);
    chosen.filter_map(|step| step["name"].as_str()).map(Into::into).sorted().collect()
}

fn annotate_node(cluster: &Cluster, node: &str, key: &str, value: Value) {
    cluster.patch("Node", node, json!({"metadata": {"annotations": {key: value}}}));
}

#[test]
fn three_components_are_cleaned_on_a_hundred_nodes() {
    let cluster = Cluster::exclusive();
    nodes(&cluster, 100);
    let before = cluster.inventory();
    let few = daemon_set("gateway").pod_set("/spec/nodeSelector/kubernetes.io~1hostname", "node-7");
    install(&cluster, &[daemon_set("agent"), few, deployment("sync", 2)]);
    cluster.wait_for_ready_pods(103);

    let more = "--node-cleanup ds/gateway --node-cleanup deployment/sync -o json";
    let report =
        uninstall(&cluster, &format!("{CLEAN} {more}")).succeeds().never_prints("hunter2").json();

    let (agents, others): (Vec<_>, Vec<_>) =
        cleanups(&report, "done").into_iter().partition(|it| it.starts_with("agent"));
    assert_eq!(
        (agents.len(), others.join(", ")),
        (100, "gateway on node-7, sync on replica 1, sync on replica 2".into())
    );
    assert_inventory(&cluster, &before, &[]);
    let requests = cluster.requests();
    let per_node =
        requests.iter().filter(|it| ["pods", "nodes"].contains(&&*it.resource) && it.verb == "get");
    assert_eq!(
        (per_node.count(), writes(&cluster).len()),
        (0, 3 + 3 * 4),
        "{:#?}",
        writes(&cluster)
    );
}

#[test]
fn the_helper_is_ready_before_the_agent_goes_and_runs_only_after() {
    let (cluster, _) =
        installed(2, daemon_set("agent").pod_annotation(kubelet::STOP_AFTER, "300ms"));
    uninstall(&cluster, &format!("{CLEAN} --dry-run=server"))
        .succeeds()
        .stdout_has("runs once with CLEAN set");
    assert_eq!(writes(&cluster), [""; 0]);
    let api = cluster.api();
    let relay = cluster.relay(move |request| {
        let needs_no_pods =
            request.is("PATCH", "/agent-uninstall") || request.is("DELETE", "/serviceaccounts/");
        assert!(!needs_no_pods || api.list("Pod").is_empty());
        Fault::Pass
    });

    uninstall(&cluster, CLEAN).via(&relay).succeeds().never_prints("hosts are not cleaned");

    assert!(writes(&cluster)[0].starts_with("create configmaps/teardown-uninstall-"));
    assert_order(
        &cluster,
        &[
            "create daemonsets/agent-uninstall",
            "delete daemonsets/agent",
            "patch daemonsets/agent-uninstall",
            "delete daemonsets/agent-uninstall",
            "delete serviceaccounts/agent",
        ],
    );
}

#[test]
fn a_failing_node_is_reported_and_only_it_is_tried_again() {
    let (cluster, before) =
        installed(3, daemon_set("agent").pod_annotation(kubelet::LOG, "route is busy\n"));
    annotate_node(&cluster, "node-2", kubelet::FAIL_INIT, "".into());

    let output = uninstall(&cluster, &format!("{CLEAN} -o json")).run().exits(1);

    let report = output.stderr_has("route is busy").stderr_has("is parked").json();
    assert_eq!(cleanups(&report, "failed"), ["agent on node-2"]);
    assert_eq!(cleanups(&report, "done"), ["agent on node-1", "agent on node-3"]);
    assert!(cluster.list("Pod").is_empty() && cluster.exists("ServiceAccount", "agent"));

    annotate_node(&cluster, "node-2", kubelet::FAIL_INIT, Value::Null);
    annotate_node(&cluster, "node-1", kubelet::FAIL_INIT, "".into());
    let report = uninstall(&cluster, "-f addon.yaml --yes -o json").succeeds().json();
    assert_eq!(cleanups(&report, "done"), ["agent on node-2"]);
    assert_inventory(&cluster, &before, &[]);
}

#[test]
fn a_dead_node_holds_up_no_other_and_can_be_skipped() {
    let (cluster, before) = installed(3, daemon_set("agent"));
    let bystander = deployment("web", 1).on_node("node-3");
    cluster.home().write("web.yaml", yaml([&bystander]));
    cluster.create(bystander);
    cluster.wait_for_ready_pods(4);
    cluster.kill_node("node-3");

    let mut run = uninstall(&cluster, &format!("{CLEAN} -f web.yaml -o json")).spawn();
    run.expect("agent: 2 of 3 nodes cleaned");
    let report = run.interrupt().wait().exits(130).stderr_has("--skip-unreachable-nodes").json();
    assert_eq!(cleanups(&report, "done"), ["agent on node-1", "agent on node-2"]);
    assert!(
        cluster
            .list("Pod")
            .iter()
            .all(|pod| pod["spec"]["nodeName"] == "node-3" && is_terminating(pod))
    );

    uninstall(&cluster, &format!("{CLEAN} -f web.yaml --skip-unreachable-nodes"))
        .succeeds()
        .stderr_has("node node-3 is unreachable");
    assert_inventory(&cluster, &before, &[]);
}

#[test]
fn a_node_that_the_helper_never_reaches_fails_at_the_deadline() {
    let (cluster, _) = installed(1, daemon_set("agent"));
    cluster.patch(
        "Node",
        "node-1",
        json!({"spec": {"taints": [{"key": "later", "effect": "NoSchedule"}]}}),
    );

    let output =
        uninstall(&cluster, &format!("{CLEAN} --cleanup-timeout 2s -o json")).run().exits(1);

    assert_eq!(
        cleanups(&output.stderr_has("timed out after 2s").json(), "failed"),
        ["agent on node-1"]
    );
    uninstall(&cluster, "-f addon.yaml --yes --no-node-cleanup").succeeds();
    assert!(cluster.list("DaemonSet").is_empty() && cluster.list("ConfigMap").len() == 1);
}

#[test]
fn a_rerun_finishes_after_kill_in_each_state() {
    type Moment = fn(&Request) -> bool;
    let moments: [(&str, Moment); 5] = [
        ("before the delete", |request| request.is("DELETE", "/daemonsets/agent?")),
        ("before the helper starts", |request| request.is("PATCH", "/agent-uninstall")),
        ("while the helper runs", |request| request.is("PUT", "/configmaps/")),
        ("before the helper goes", |request| request.is("DELETE", "/agent-uninstall")),
        ("after the helper has gone", |request| request.is("DELETE", "/serviceaccounts/")),
    ];
    for (index, (moment, has_come)) in moments.into_iter().enumerate() {
        let (cluster, before) = installed(2, daemon_set("agent"));
        let relay = cluster
            .relay(move |request| if has_come(request) { Fault::Silence } else { Fault::Pass });
        let mut run = uninstall(&cluster, CLEAN).via(&relay).spawn();
        wait::until(moment, || relay.requests().iter().any(has_come));
        run.kill().wait();

        let report = uninstall(&cluster, &format!("{CLEAN} -o json")).succeeds().json();

        assert_eq!(cleanups(&report, "done").len(), if index < 3 { 2 } else { 0 }, "{moment}");
        assert_inventory(&cluster, &before, &[]);
    }
}

#[test]
fn a_rerun_waits_for_the_agents_that_were_stopping_at_the_kill() {
    let (cluster, before) = installed(1, daemon_set("agent"));
    let pod = cluster.names("Pod").remove(0);
    cluster.patch("Pod", &pod, json!({"metadata": {"finalizers": ["other.test/hold"]}}));
    let mut first = uninstall(&cluster, CLEAN).spawn();
    cluster.wait_for("Pod", &pod, is_terminating);
    first.kill().wait();

    let mut second = uninstall(&cluster, CLEAN).spawn();
    second.expect("held by the finalizer other.test/hold");
    assert_eq!(cluster.names("Pod"), [&*pod]);
    cluster.patch("Pod", &pod, json!({"metadata": {"finalizers": null}}));

    second.wait().success().stderr_has("agent on node-1 completed");
    assert_inventory(&cluster, &before, &[]);
}

#[test]
fn nothing_goes_unless_the_helper_can_run() {
    let (cluster, _) = installed(1, daemon_set("agent").pod_set("/spec/hostNetwork", true));
    uninstall(&cluster, &CLEAN.replace("daemonset/agent", "daemonset/agnet"))
        .run()
        .exits(1)
        .stderr_has("there is no DaemonSet apps/agnet");
    uninstall(&cluster, "-f addon.yaml --yes --node-cleanup daemonset/agent").run().exits(2);

    cluster.create(daemon_set("agent-uninstall").pod_set("/spec/nodeSelector/absent", "true"));
    uninstall(&cluster, CLEAN)
        .run()
        .exits(3)
        .stderr_has("has the name of the cleanup helper, and is not ours");
    cluster.delete("DaemonSet", "agent-uninstall");

    cluster.patch(
        "Namespace",
        "apps",
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}}),
    );
    let privileged = pod("probe").pod_set("/spec/hostNetwork", true).to_string();
    wait::until("Pod Security", || {
        cluster.kubectl("create --dry-run=server -f -").stdin(&*privileged).run().code != 0
    });
    uninstall(&cluster, CLEAN).run().exits(1).stderr_has("violates PodSecurity");

    assert_eq!(writes(&cluster), [""; 0]);
}

#[test]
fn a_recipe_names_the_add_on_and_a_deployment_is_cleaned_where_it_ran() {
    let cluster = Cluster::exclusive();
    nodes(&cluster, 6);
    cluster.patch("Node", "node-1", json!({"metadata": {"labels": {"gizmo.test/edge": "true"}}}));
    let router = deployment("router", 2)
        .pod_set("/spec/hostNetwork", true)
        .pod_set("/spec/containers/0/image", "localhost/router:v2.0.0");
    install(
        &cluster,
        &[router, daemon_set("old").pod_set("/spec/containers/0/image", "localhost/old:v1.9.0")],
    );
    let routers =
        cluster.wait_for_ready_pods(8).into_iter().filter(|pod| name_of(pod).starts_with("router"));
    let expected = routers
        .map(|pod| format!("router on {}", pod["spec"]["nodeName"].as_str().unwrap()))
        .sorted()
        .dedup()
        .collect_vec();
    let recipe = "version: 1\nname: gizmo\nmanifests: [../addon.yaml]\nnodeLabels: [gizmo.test/edge]\ncleanup:\n  \
        command: [clean, --all]\n  minimumVersion: 2.0.0\n  components: [{workload: deployment/router}, {workload: daemonset/old}]\n";
    cluster.home().write("recipes/typo.yaml", recipe.replace("  command", "  commands"));
    cluster
        .home()
        .write("recipes/gizmo.yaml", format!("\u{feff}---\n{recipe}---\n").replace('\n', "\r\n"));

    uninstall(&cluster, "--recipe recipes/typo.yaml --yes")
        .run()
        .exits(2)
        .stderr_has("typo.yaml: cleanup: unknown field `commands`")
        .stderr_has("line 6");
    let output = uninstall(&cluster, "--recipe recipes/gizmo.yaml --yes -o json").succeeds();

    assert_eq!(
        cleanups(&output.stderr_has("version v1.9.0 cannot clean its hosts").json(), "done"),
        expected
    );
    assert_order(&cluster, &["delete deployments/router-uninstall", "patch nodes/node-1"]);
    assert!(
        cluster.list("Pod").is_empty()
            && cluster.get("Node", "node-1")["metadata"]["labels"]["gizmo.test/edge"].is_null()
    );
}

#[test]
fn a_rerun_finds_the_journal_that_0_1_0_left() {
    let cluster = Cluster::exclusive();
    let journal: Value =
        serde_json::from_str(include_str!("../fixtures/0.1.0/uninstall-journal.json")).unwrap();
    cluster.create(Object::from(journal).set("/metadata/resourceVersion", Value::Null));
    let objects = [
        widget_crd(),
        account("agent"),
        daemon_set("agent"),
        deployment("sync", 1),
        service("agent"),
        config_map("settings"),
        object("storage.k8s.io/v1", "CSIDriver", "disk.gizmo.test"),
        role("ClusterRole", "agent", vec![]),
        binding("ClusterRole", "agent", Value::Null),
        pod("solo"),
    ];
    cluster.home().write("addon.yaml", yaml(&objects));
    cluster.home().write("gizmo.yaml", "version: 1\nname: gizmo\nmanifests: [addon.yaml]");

    uninstall(&cluster, "--recipe gizmo.yaml --yes")
        .run()
        .exits(3)
        .stderr_has("the hosts of DaemonSet apps/agent have not been cleaned");
    uninstall(&cluster, "--recipe gizmo.yaml --yes --no-node-cleanup").succeeds();

    assert_eq!(cluster.names("ConfigMap"), ["kube-root-ca.crt"]);
}
