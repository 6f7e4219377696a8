//! What `tests/demo` shows: a believable mess, and all three plugins at work on it.

use serde_json::{Value, json};

use crate::classic::stock_cluster;
use crate::nodegroup::aws::Stacks;
use crate::nodegroup::providers::Platform;
use crate::support::api::Api;
use crate::support::objects::*;
use crate::support::{Cluster, kubelet};

#[test]
fn all_three_plugins() {
    println!("Starting etcd, the API server, the controllers and moto on loopback…");
    let cluster = Cluster::fresh();
    let aws = Stacks::start(&cluster);
    make_a_mess(&cluster, &aws);
    let show = |arguments: &str| {
        println!("\n$ kubectl {arguments}");
        let both_streams = cluster.command("sh", "-c").arg(format!("kubectl {arguments} 2>&1"));
        let output = aws.aim(both_streams).succeeds();
        print!("{}", output.stdout);
        output
    };

    println!("\n# 1. Finished training jobs still hold GPUs.");
    show("tfclean list -A");
    let freed = show("tfclean -A --yes").stdout_has("6 nvidia.com/gpu.");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        let picture = picture(&format!("$ kubectl tfclean -A --yes\n{}", freed.stdout));
        std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/plan.svg"), picture).unwrap();
    }

    println!("\n# 2. An old node group has to go, and the shop must stay up.");
    show("nodegroup list");
    show("nodegroup delete old --yes");
    assert_eq!(aws.size("old"), None);

    println!("\n# 3. An operator has to go, with what it made at run time.");
    show("uninstall helm/cache -n cache-system --delete-namespace --yes");
    let left: Vec<_> =
        cluster.inventory().into_iter().filter(|name| name.contains("cache")).collect();
    assert_eq!(left, [""; 0]);
    println!("\nNothing of the operator is left.");

    if std::env::var_os("DEMO_KEEP").is_some() {
        let variables = aws.aim(cluster.command("env", "")).succeeds().stdout;
        println!("\nTo explore, paste this into another shell. Ctrl-C here removes everything.\n");
        for (name, value) in variables
            .lines()
            .filter_map(|line| line.split_once('='))
            .filter(|(name, _)| !["HOME", "LANG"].contains(name))
        {
            println!("export {name}={}", shell_words::quote(value));
        }
        loop {
            std::thread::park();
        }
    }
}

/// The README's picture of a terminal.
fn picture(text: &str) -> String {
    let width =
        text.lines().map(|line| line.chars().count()).max().unwrap_or_default() * 17 / 2 + 32;
    let height = text.lines().count() * 19 + 28;
    let lines = text.lines().enumerate().map(|(index, line)| {
        let escaped = line.replace('&', "&amp;").replace('<', "&lt;");
        format!(
            "<text x=\"16\" y=\"{}\" xml:space=\"preserve\">{escaped}</text>\n",
            28 + index * 19
        )
    });
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {width} {height}\" font-family=\"monospace\" font-size=\"14\" fill=\"#e6edf3\">\n\
         <rect width=\"100%\" height=\"100%\" rx=\"6\" fill=\"#0d1117\"/>\n{}</svg>\n",
        lines.collect::<String>()
    )
}

fn make_a_mess(cluster: &Cluster, aws: &Stacks) {
    cluster.install_crd("kubeflow.org/v1", "TFJob");
    cluster.install_crd("kubeflow.org/v1", "PyTorchJob");

    aws.add_group("old", [2, 0, 4]);
    let shop = deployment("shop", 4)
        .pod_set("/spec/containers/0/resources/requests", json!({"cpu": "2", "memory": "4Gi"}));
    cluster.create_all([
        shop.pod_annotation(kubelet::READY_AFTER, "1s"),
        pdb("shop", "maxUnavailable", 1),
    ]);
    cluster.wait_for_ready_pods(4);
    aws.add_group("new", [2, 1, 4]);
    cluster.create(node("gpu-1").label("kops.k8s.io/instancegroup", "gpu").gpus(16));

    let vision = cluster.create_namespace("vision");
    training_job(
        &vision,
        "TFJob",
        "resnet",
        "Succeeded",
        &[("chief-0", "Succeeded"), ("ps-0", "Running")],
    );
    training_job(
        &vision,
        "PyTorchJob",
        "detr",
        "Running",
        &[("master-0", "Running"), ("worker-0", "Running")],
    );
    let replicas = [("master-0", "Succeeded"), ("worker-0", "Running"), ("worker-1", "Running")];
    training_job(
        &cluster.create_namespace("speech"),
        "PyTorchJob",
        "whisper",
        "Succeeded",
        &replicas,
    );
    stock_cluster(&cluster.create_namespace("legacy"), 1);

    install_operator(cluster);
}

/// As its operator leaves it: each replica has two GPUs.
fn training_job(api: &Api, kind: &str, name: &str, state: &str, replicas: &[(&str, &str)]) {
    let since = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(75);
    let condition =
        json!({"type": state, "status": "True", "lastTransitionTime": format!("{since:.0}")});
    let job = api
        .create(object("kubeflow.org/v1", kind, name).status(json!({"conditions": [condition]})));
    api.create_all(replicas.iter().map(|(replica, phase)| {
        let limits = json!({"cpu": "4", "memory": "16Gi", "nvidia.com/gpu": "2"});
        let pod = pod(&format!("{name}-{replica}")).owned_by(&job).on_node("gpu-1");
        pod.pod_set("/spec/containers/0/resources/limits", limits).status(json!({"phase": phase}))
    }));
}

/// A Helm release, and the webhook and the Lease that its controller would make once it runs.
fn install_operator(cluster: &Cluster) {
    let (api, name) = (cluster.create_namespace("cache-system"), "cache-operator");
    let account = json!({"kind": "ServiceAccount", "name": name, "namespace": "cache-system"});
    let templates = [
        deployment(name, 1).on_node("new-1").pod_set("/spec/serviceAccountName", name),
        service(name),
        object("v1", "ServiceAccount", name),
        role("ClusterRole", name, vec![rule("*", "cache.example.test", "caches")]),
        binding("ClusterRole", name, account),
        object("cache.example.test/v1", "Cache", "default"),
    ];
    let home = cluster.home();
    home.write("chart/Chart.yaml", "{apiVersion: v2, name: cache-operator, version: 1.4.0}");
    home.write("chart/crds/cache.yaml", crd("cache.example.test/v1", "Cache").to_string());
    home.write(
        "chart/templates/all.yaml",
        templates.map(|object| object.to_string()).join("\n---\n"),
    );
    cluster.helm(4, "install cache ./chart -n cache-system").succeeds();
    cluster.restart_controllers();

    let leader: Value = api.wait_for_ready_pods(1).remove(0);
    let webhook = json!({"name": "pods.cache.example.test", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"namespace": "cache-system", "name": name}}});
    api.create_all([
        object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "cache-injector")
            .set("/webhooks/-", webhook),
        object("coordination.k8s.io/v1", "Lease", "cache-leader")
            .namespace("kube-system")
            .set("/spec/holderIdentity", name_of(&leader)),
    ]);
}
