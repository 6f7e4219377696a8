//! The question, on a real terminal.

use serde_json::json;

use crate::support::Cluster;
use crate::support::objects::*;

#[test]
fn the_question_names_the_cluster_and_defaults_to_no() {
    let cluster = Cluster::shared();
    cluster.create(service("tf-ps0"));
    let answer = |keys: &str| {
        let mut run = cluster.kubectl("tfclean").spawn_on_terminal();
        run.expect(&format!("Run this plan on context test ({})? [y/N]", cluster.url()))
            .type_keys(keys)
            .wait()
    };

    answer("\n").exits(3);
    answer("yes please\n").exits(3);
    assert!(cluster.writes().is_empty());
    answer("y\n").success();
    assert!(!cluster.exists("Service", "tf-ps0"));
}

#[test]
fn a_signal_at_the_question_changes_nothing_and_restores_the_terminal() {
    let cluster = Cluster::shared();
    cluster.create(service("tf-ps0"));
    cluster
        .kubectl("tfclean")
        .spawn_on_terminal()
        .expect("[y/N]")
        .type_keys("y\x03")
        .wait()
        .exits(130);

    let script = "kubectl tfclean </dev/tty & until stty -a | grep -q -e -icanon; do sleep 0.05; done; \
        kill $!; wait $!; echo \"exit $?\"; stty -a";
    let output = cluster.command("sh", "-c").arg(script).spawn_on_terminal().wait();
    output.stdout_has("exit 143").stdout_has(" icanon");
    assert!(cluster.writes().is_empty());
}

#[test]
fn piped_input_cannot_answer() {
    let cluster = Cluster::shared();
    cluster.create(service("tf-ps0"));
    let mut run = cluster
        .command("sh", "-c")
        .arg("yes | kubectl tfclean -o json >report")
        .spawn_on_terminal();
    run.expect("tf-ps0").expect("[y/N]").type_line("n").wait().exits(3);
}

#[test]
fn only_what_was_shown_and_still_holds_is_done() {
    let cluster = Cluster::shared();
    cluster.create_all(["tf-ps0", "tf-ps1"].map(service));
    let mut run = cluster.kubectl("tfclean").spawn_on_terminal();
    run.expect("[y/N]");

    cluster.create_all([
        service("tf-ps2"),
        pod("shop").label("app", "tf-ps1").set("/spec/nodeSelector", json!({"no": "where"})),
    ]);

    run.type_line("y").wait().success().stdout_has("not in the plan that you confirmed");
    assert_eq!(cluster.names("Service"), ["tf-ps1", "tf-ps2"]);
}

#[test]
fn more_than_one_namespace_needs_the_context_typed() {
    let cluster = Cluster::exclusive();
    for api in [cluster.api(), cluster.extra_namespace("b")] {
        api.create(service("tf-ps0"));
    }
    let answer = |line: &str| {
        cluster
            .kubectl("tfclean -A --running")
            .spawn_on_terminal()
            .expect("Type \"test\"")
            .type_line(line)
            .wait()
    };

    answer("y").exits(3);
    answer("test").success();
    assert_eq!(cluster.writes().len(), 2);
}
