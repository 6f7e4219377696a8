//! The commands that hints offer work when pasted.

use serde_json::json;

use super::fixtures::*;
use crate::support::Cluster;
use crate::support::objects::*;
use crate::support::output::Output;

/// Runs `line` in a shell whose current context leads nowhere, and whose context `test` is the cluster.
fn in_shell(cluster: &Cluster, line: &str) -> Output {
    let mut config = cluster.kubeconfig();
    config["current-context"] = "absent".into();
    let path = cluster.home().write("elsewhere", config.to_string());
    cluster.command("sh", "-c").arg(line).env("KUBECONFIG", path).env("KUBE_EDITOR", "true").run()
}

#[track_caller]
fn paste_all(cluster: &Cluster, output: &Output, expected: usize) {
    let lines = output.stdout.lines().chain(output.stderr.lines());
    let commands = lines.filter_map(|line| Some(&line[line.find("kubectl ")?..]));
    let commands: std::collections::BTreeSet<_> = commands.collect();
    assert_eq!(commands.len(), expected, "{output:?}");
    for command in commands {
        in_shell(cluster, command).success();
    }
}

#[test]
fn the_hints_of_a_stall_act_on_its_context_and_on_the_held_object_alone() {
    let cluster = Cluster::shared();
    let held = |object: Object| object.finalizer("other.test/hold");
    install(&cluster, &[config_map("held"), role("Role", "--all", vec![])].map(held));
    let bystander = cluster.create(held(role("Role", "bystander", vec![])));

    let line = "kubectl uninstall -f addon.yaml --context test --yes --no-backup --timeout 4s";
    paste_all(&cluster, &in_shell(&cluster, line).exits(1), 2);

    assert_eq!(cluster.get("Role", "bystander"), bystander);
}

#[test]
fn the_hints_of_the_planner_and_the_doctor_keep_the_context() {
    let cluster = Cluster::exclusive();
    release(&cluster, &[service("hook")]);
    cluster.create(webhooks("marked", [webhook("apps", "hook")]).label("teardown/keep", "true"));
    let run =
        |arguments| in_shell(&cluster, &format!("kubectl uninstall {arguments} --context test"));

    paste_all(&cluster, &run("unheard-of").exits(1), 1);
    paste_all(&cluster, &run("addon --dry-run").success(), 1);

    let uninstalling = json!({"metadata": {"labels": {"status": "uninstalling"}}});
    cluster.patch("Secret", "sh.helm.release.v1.addon.v1", uninstalling);
    let report = run("doctor --stuck-after 0 -o json").exits(1).json();
    let hint = report["items"][1]["hint"].as_str().unwrap();
    in_shell(&cluster, &format!("{hint} --yes")).success();
    assert_eq!(releases(&cluster), "");
}
