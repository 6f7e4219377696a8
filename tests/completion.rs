//! Tab completion, asked for as a shell asks kubectl.

use serde_json::json;

use crate::support::objects::*;
use crate::support::relay::Fault;
use crate::support::{Cluster, tools};

/// `line` ends with the word being typed.
fn command(cluster: &Cluster, line: &str) -> crate::support::command::Command {
    let plugin = line.split(' ').next().expect("a plugin");
    let folder = cluster.home().path();
    cluster.kubectl(plugin).args(["completion", "--dir"]).arg(folder).succeeds();
    cluster
        .kubectl("__complete")
        .args(line.split(' '))
        .env("PATH", format!("{}:{}", folder.display(), tools::search_path()))
}

fn offered(cluster: &Cluster, line: &str) -> Vec<String> {
    let output = command(cluster, line).succeeds().stdout;
    output.lines().filter(|line| !line.starts_with(':')).map(Into::into).collect()
}

#[test]
fn commands_flags_and_their_values_complete() {
    let cluster = Cluster::shared();
    assert_eq!(offered(&cluster, "nodegroup dr"), ["drain"]);
    assert_eq!(offered(&cluster, "tfclean --dry"), ["--dry-run"]);
    assert_eq!(offered(&cluster, "tfclean list -o y"), ["yaml"]);
    assert_eq!(offered(&cluster, "uninstall --context "), ["test"]);
    assert_eq!(offered(&cluster, "tfclean list --kubeconfig kubeco"), ["kubeconfig"]);
}

#[test]
fn names_come_from_the_cluster_that_the_line_selects() {
    let cluster = Cluster::exclusive();
    cluster.create(node("spot-1").label("eks.amazonaws.com/nodegroup", "spot"));
    let training = pod("mnist-ps-0")
        .pod_set("/spec/containers/0/args", json!(["--job_name=ps", "--task_index=0"]));
    cluster.extra_namespace("ml").create(training);
    cluster.home().write("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}");
    cluster.helm(4, "install shop ./chart").succeeds();

    assert_eq!(offered(&cluster, "tfclean -n app"), ["apps", "apps-ml"]);
    assert_eq!(offered(&cluster, "tfclean m"), [""; 0]);
    assert_eq!(offered(&cluster, "tfclean -n apps-ml m"), ["mnist"]);
    assert_eq!(offered(&cluster, "tfclean -A m"), ["mnist"]);
    assert_eq!(offered(&cluster, "nodegroup drain sp"), ["spot"]);
    assert_eq!(offered(&cluster, "nodegroup remove-node sp"), ["spot-1"]);
    assert_eq!(offered(&cluster, "uninstall sh"), ["shop"]);
}

#[test]
fn a_silent_cluster_offers_nothing() {
    let cluster = Cluster::shared();
    let relay = cluster.relay(|_| Fault::Silence);
    for line in ["tfclean --request-timeout=0 -n ns", "tfclean --request-timeout=0 mn"] {
        assert_eq!(command(&cluster, line).via(&relay).succeeds().stdout, ":4\n");
    }
}
