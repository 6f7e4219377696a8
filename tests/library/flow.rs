//! Dry runs, exit codes, documents, signals, and changes between the plan and the run.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::classic::{assert_empty, stock_cluster};
use crate::support::api::Api;
use crate::support::home::Home;
use crate::support::objects::*;
use crate::support::output::Output;
use crate::support::relay::Fault;
use crate::support::{Cluster, kubelet};

#[test]
fn nothing_changes_without_confirmation() {
    let cluster = Cluster::shared();
    stock_cluster(&cluster, 1);

    cluster
        .kubectl("tfclean")
        .stdin("y\n")
        .run()
        .exits(3)
        .stdout_has("tf-worker0")
        .stderr_has("--yes");
    cluster.kubectl("tfclean --dry-run --yes").succeeds().stdout_has("tf-worker0");
    assert!(cluster.requests().iter().all(|request| request.verb != "delete"));
    cluster
        .kubectl("tfclean --dry-run=server")
        .succeeds()
        .stderr_has("nothing was changed")
        .never_prints("deleted");

    assert_eq!(cluster.requests().iter().filter(|request| request.is_dry_run()).count(), 2);
    assert!(cluster.writes().is_empty());
    assert!(!cluster.home().path().join(".local").exists(), "no backup");
}

#[test]
fn the_document_is_the_same_in_json_and_yaml() {
    let cluster = Cluster::shared();
    let made = cluster.create(service("tf-ps0"));

    let json = cluster.kubectl("tfclean --dry-run -o json").succeeds().json();
    let yaml = cluster.kubectl("tfclean --dry-run -o yaml").succeeds().stdout;

    let step = json!({"action": "delete", "apiVersion": "v1", "kind": "Service", "namespace": cluster.namespace(),
        "name": "tf-ps0", "uid": uid_of(&made), "reason": "is named like a task, and its pods are gone", "result": "planned"});
    let expected = json!({"context": "test", "server": cluster.url(), "dryRun": true, "backup": null,
        "steps": [step], "kept": [], "blockers": [], "warnings": [], "freed": {}});
    assert_eq!(json, expected);
    assert_eq!(serde_yaml::from_str::<Value>(&yaml).unwrap(), expected);
}

#[test]
fn bad_usage_is_exit_2_and_still_prints_a_document() {
    let home = Home::new();
    for arguments in
        ["--timeout 240", "--concurrency 0", "-l a=b=c", "-n Not/Valid", "--dry-run=maybe"]
    {
        let report =
            home.kubectl("tfclean -o json").args(arguments.split(' ')).run().exits(2).json();
        assert!(report["error"]["message"].as_str().unwrap().contains("invalid value"), "{report}");
    }
}

/// Runs `kubectl tfclean --yes`, making a change after the plan and before any delete.
fn run_with_change(cluster: &Cluster, change: impl Fn(&Api) + Send + Sync + 'static) -> Output {
    let (api, once) = (cluster.api(), std::sync::Once::new());
    let relay = cluster.relay(move |request| {
        if request.is("POST", "selfsubjectaccessreviews") {
            once.call_once(|| change(&api));
        }
        Fault::Pass
    });
    cluster.kubectl("tfclean --yes").via(&relay).run()
}

#[test]
fn a_namesake_made_after_the_plan_survives() {
    let cluster = Cluster::shared();
    cluster.create(service("tf-ps0"));
    run_with_change(&cluster, |api| {
        api.delete("Service", "tf-ps0");
        api.create(service("tf-ps0"));
    })
    .success();
    assert!(cluster.exists("Service", "tf-ps0"));
}

#[test]
fn guards_judge_again_on_the_current_state() {
    let cluster = Cluster::shared();
    cluster.create_all(["tf-ps0", "tf-ps1", "tf-ps2", "tf-ps3"].map(service));
    cluster.create(deployment("tf-ps4", 1));
    let pod = name_of(&cluster.wait_for_ready_pods(1)[0]).to_owned();

    let output = run_with_change(&cluster, move |api| {
        let annotate = |key: &str, value: &str| json!({"metadata": {"annotations": {key: value}}});
        api.patch("Service", "tf-ps0", annotate("teardown/keep", "true"));
        api.patch("Service", "tf-ps1", json!({"spec": {"selector": {"app": "shop"}}}));
        api.patch("Service", "tf-ps2", annotate("meta.helm.sh/release-name", "shop"));
        api.patch("Service", "tf-ps3", annotate("note", "a harmless edit"));
        api.patch("Pod", &pod, annotate("teardown/keep", "true"));
    });

    output
        .success()
        .stderr_has("its selector has changed")
        .stderr_has("Helm release shop has taken it over");
    assert_eq!(cluster.names("Service"), ["tf-ps0", "tf-ps1", "tf-ps2"]);
    assert_eq!(cluster.names("Deployment"), ["tf-ps4"]);
}

#[test]
fn pods_made_after_the_plan_are_awaited_too() {
    let cluster = Cluster::shared();
    cluster.create(deployment("tf-worker0", 0).pod_annotation(kubelet::STOP_AFTER, "1s"));
    run_with_change(&cluster, |api| {
        api.patch(
            "Deployment",
            "tf-worker0",
            json!({"spec": {"replicas": 2, "template": {"metadata": {"labels": {"v": "2"}}}}}),
        );
        api.wait_for_ready_pods(2);
    })
    .success();
    assert_empty(&cluster);
}

#[test]
fn a_signal_prints_the_report_and_a_rerun_finishes() {
    let cluster = Cluster::shared();
    cluster.create(
        replication_controller("tf-ps0", 1).pod_set("/metadata/finalizers/-", "example.test/hold"),
    );
    let pod = name_of(&cluster.wait_for_ready_pods(1)[0]).to_owned();
    let stalled = || {
        let mut run = cluster.kubectl("tfclean --yes -o json").spawn();
        run.expect("finalizer example.test/hold");
        run
    };

    let report = stalled()
        .interrupt()
        .wait()
        .exits(130)
        .stderr_has("interrupted, with 1 of 1 step left")
        .json();
    assert_eq!(report["steps"][0]["result"], "failed");
    stalled().terminate().wait().exits(143);
    stalled().kill().wait();

    let mut last = stalled();
    cluster.patch("Pod", &pod, json!({"metadata": {"finalizers": null}}));
    last.wait().success();
    assert_empty(&cluster);
}

#[test]
fn a_terminal_that_hangs_up_stops_the_run_in_order_unless_under_nohup() {
    let cluster = Cluster::shared();
    let hold = "example.test/hold";
    cluster.create(service("tf-ps0").finalizer(hold));
    let mut run = cluster.kubectl("tfclean --yes").spawn_on_terminal();
    run.expect(hold).signal(Signal::HUP).wait().exits(143).prints("1 of 1 step left");

    let mut run = cluster.command("nohup", "kubectl tfclean --yes").spawn();
    run.expect(hold).signal(Signal::HUP);
    cluster.patch("Service", "tf-ps0", json!({"metadata": {"finalizers": null}}));
    run.wait().success();
}

#[test]
fn a_closed_pipe_does_not_stop_a_run() {
    let cluster = Cluster::shared();
    stock_cluster(&cluster, 2);
    for arguments in ["list", "--yes"] {
        cluster
            .command("bash", "-o pipefail -c")
            .arg(format!("kubectl tfclean {arguments} 2>&1 | true"))
            .succeeds();
    }
    assert_empty(&cluster);
}

#[test]
fn control_characters_from_the_cluster_are_escaped() {
    let cluster = Cluster::shared();
    cluster.create(service("tf-ps0").annotation("meta.helm.sh/release-name", "a\x1b[2J\u{9b}b"));
    for format in ["table", "json", "yaml"] {
        cluster
            .kubectl("tfclean -o")
            .arg(format)
            .succeeds()
            .stdout_has("[2J")
            .never_prints("\x1b")
            .never_prints("\u{9b}");
    }
}

#[test]
fn a_hint_acts_on_the_cluster_and_as_the_user_of_the_run() {
    let cluster = Cluster::shared();
    cluster.create(service("tf-ps0").finalizer("example.com/hold"));
    let (user, elsewhere) = (cluster.tenant(), json!({"server": "https://127.0.0.1:9"}));
    cluster.grant(&user, [rule("*", "*", "*")]);
    let config = Object::from(cluster.kubeconfig())
        .set("/clusters/-", json!({"name": "other", "cluster": elsewhere}))
        .set("/contexts/-", json!({"name": "other", "context": {"cluster": "other"}}))
        .set("/current-context", "other");
    cluster.home().write("my config", config.to_string());
    let run = cluster.kubectl("tfclean --yes --timeout 3s -o json --context test --kubeconfig");
    let report = run.args(["my config", "--as", &user.name]).run().exits(1).json();

    let hint = report["steps"][0]["causes"][0]["hint"].as_str().unwrap();
    cluster.forget_requests();
    let shell =
        cluster.command("sh", "-c").env("KUBECONFIG", "/dev/null").env("KUBE_EDITOR", "true");
    shell.arg(&hint[hint.find("kubectl ").unwrap()..]).cwd("/").succeeds();
    let read = cluster.requests().into_iter().find(|request| request.name == "tf-ps0").unwrap();
    assert_eq!(read.impersonated["username"], user.name);
}
