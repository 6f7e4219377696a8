//! Backups, and restoring from them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use crate::support::api::has_condition;
use crate::support::objects::*;
use crate::support::{Cluster, kubelet};

#[test]
fn the_printed_command_restores_what_was_deleted() {
    let cluster = Cluster::shared();
    let tricky = [
        "yes",
        "n",
        "1_000",
        "0644",
        "1e3",
        "12:30:45",
        "~",
        "",
        " a\n  b \n\n",
        "<<",
        "=",
        "2024-01-01",
        "0o7",
        "é\r\n",
    ];
    cluster.create_all([
        service("tf-ps0"),
        service("tf-ps1").set("/spec/clusterIP", "None"),
        deployment("tf-ps0", 1).pod_set("/spec/containers/0/args", json!(tricky)),
        job("tf-worker0").pod_annotation(kubelet::KEEP_RUNNING, ""),
        job("tf-worker1"),
        pod("tf-worker2"),
    ]);
    cluster.wait_for("Job", "tf-worker1", |job| has_condition(job, "Complete"));
    cluster.wait_for_ready_pods(3);

    let output = cluster.kubectl("tfclean --yes -o json --backup-dir").arg("it's here").succeeds();

    let report = output.json();
    let folder = Path::new(report["backup"].as_str().unwrap());
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(folder), mode(&folder.join("objects.yaml"))], [0o700, 0o600]);
    assert!(fs::read_to_string(folder.join("finished.yaml")).unwrap().contains("name: tf-worker1"));

    cluster.command("sh", "-c").arg(output.restore_command()).succeeds();
    cluster.wait_for_ready_pods(3);
    assert!(has_condition(&cluster.get("Job", "tf-worker1"), "Complete"));
    assert_eq!(cluster.list("Pod").len(), 3, "a finished job is not run again");
    assert_eq!(cluster.get("Service", "tf-ps1")["spec"]["clusterIP"], "None");
    assert_eq!(
        cluster.get("Deployment", "tf-ps0")["spec"]["template"]["spec"]["containers"][0]["args"],
        json!(tricky)
    );
}

#[test]
fn without_a_backup_nothing_is_deleted() {
    let cluster = Cluster::shared();
    cluster.create(service("tf-ps0"));

    cluster
        .kubectl("tfclean --yes --backup-dir kubeconfig")
        .run()
        .exits(1)
        .stderr_has("cannot write the backup");
    assert!(cluster.writes().is_empty());

    assert_eq!(
        cluster.kubectl("tfclean --yes --no-backup -o json").succeeds().json()["backup"],
        json!(null)
    );
    assert_eq!(cluster.writes().len(), 1);
}

#[test]
fn backups_go_to_the_state_folder() {
    let cluster = Cluster::shared();
    cluster.create(service("tf-ps0"));
    let state = cluster.home().path().join("state");
    let report =
        cluster.kubectl("tfclean --yes -o json").env("XDG_STATE_HOME", &state).succeeds().json();
    assert!(
        Path::new(report["backup"].as_str().unwrap())
            .starts_with(state.join("kubectl-teardown/backups"))
    );
}

#[test]
fn kubectl_applies_a_backup_of_the_first_release() {
    let cluster = Cluster::exclusive();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/0.1.0/backup");
    let apply = |file| cluster.kubectl("apply --server-side -f").arg(folder.join(file)).succeeds();

    apply("prerequisites.yaml");
    cluster.kubectl("wait --for=condition=Established crd/widgets.example.com").succeeds();
    apply("objects.yaml");

    let restored = cluster.within("widgets");
    assert_eq!(restored.get("ConfigMap", "settings")["data"], json!({"mode": "0644", "on": "yes"}));
    assert_eq!(restored.get("Deployment", "operator")["spec"]["replicas"], 0);
    cluster
        .kubectl("get widgets/first -n widgets -o jsonpath={.spec.size}")
        .succeeds()
        .stdout_has("3");
    assert!(restored.names("Job").is_empty(), "a finished job is only on record");
}
