//! Logs are on disk before their pods go.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::api::Api;
use crate::support::kubelet;
use crate::support::objects::*;
use crate::support::relay::{Fault, first};

/// The job, with the live pod `<name>-ps`.
fn job_that_logged(api: &Api, name: &str, condition: &str) -> Value {
    let job = api.create(in_state("TFJob", name, condition));
    api.create_all(
        replica(&job, "ps", "Running").map(|it| it.annotation(kubelet::LOG, "loss: nan\n")),
    );
    job
}

fn log(api: &Api, pod: &str, file: &str) -> String {
    format!("logs/{}/{pod}/{file}", api.namespace())
}

#[test]
fn a_failed_jobs_logs_are_saved_and_others_only_on_request() {
    let cluster = training_cluster();
    let job = job_that_logged(&cluster, "bad", "Failed");
    let restarted = json!([{"name": "main", "image": "localhost/a", "restartCount": 2,
        "lastState": {"terminated": {"exitCode": 1}}}]);
    let [worker, _] = replica(&job, "worker", "Failed");
    let worker =
        worker.set("/spec/initContainers/-", json!({"name": "fetch", "image": "localhost/a"}));
    let worker = worker.annotation(&format!("{}.fetch", kubelet::LOG), "fetched\n");
    cluster.create(worker.set("/status/containerStatuses", restarted));
    job_that_logged(&cluster, "good", "Succeeded");

    let output = cluster.kubectl("tfclean --delete-jobs --yes -o json").succeeds();

    let saved = |pod, file| backed_up(&output, &log(&cluster, pod, file));
    assert_eq!(saved("bad-ps", "main.log").unwrap(), "loss: nan\n");
    assert_eq!(saved("bad-worker", "fetch.log").unwrap(), "fetched\n");
    assert!(saved("bad-worker", "main.previous.log").is_some());
    assert_eq!(saved("good-ps", "main.log"), None);
    let file = format!(
        "{}/{}",
        output.json()["backup"].as_str().unwrap(),
        log(&cluster, "bad-ps", "main.log")
    );
    assert_eq!(std::fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);

    job_that_logged(&cluster, "good", "Succeeded");
    let output = cluster.kubectl("tfclean --logs all --yes -o json").succeeds();
    assert_eq!(backed_up(&output, &log(&cluster, "good-ps", "main.log")).unwrap(), "loss: nan\n");
}

#[test]
fn of_a_long_log_the_last_ten_mebibytes_are_saved() {
    let cluster = training_cluster();
    job_that_logged(&cluster, "a", "Failed");
    let long = "step\n".repeat(5 << 20) + "out of memory\n";
    let relay = cluster.relay(first(1, |it| it.is("GET", "/log"), Fault::body(200, &long)));

    let output = cluster.kubectl("tfclean --yes -o json").via(&relay).succeeds();

    let saved = backed_up(&output, &log(&cluster, "a-ps", "main.log")).unwrap();
    assert!(saved.len() == 10 << 20 && long.ends_with(&saved));
}

#[test]
fn a_log_that_cannot_be_read_keeps_its_job_and_one_that_does_not_exist_does_not() {
    let cluster = training_cluster();
    job_that_logged(&cluster, "unread", "Failed");
    job_that_logged(&cluster, "unstarted", "Failed");
    let relay = cluster.relay(|request| match () {
        () if request.is("GET", "unread-ps/log") => Fault::status(403),
        () if request.is("GET", "unstarted-ps/log") => Fault::status(400),
        () => Fault::Pass,
    });

    cluster.kubectl("tfclean --yes").via(&relay).run().exits(1).stderr_has("pass --logs none");

    assert_eq!([cluster.names("Pod"), cluster.names("Service")].concat(), ["unread-ps"; 2]);
}

#[test]
fn without_the_right_to_logs_a_failed_job_is_kept_and_the_rest_goes() {
    let cluster = training_cluster();
    job_that_logged(&cluster, "bad", "Failed");
    job_that_logged(&cluster, "good", "Succeeded");
    let user = cluster.tenant();
    cluster.grant(&user, [rule("list watch", "*", "*"), rule("get delete", "", "pods services")]);

    let output = cluster.kubectl("tfclean --yes").user(&user).succeeds();
    output.stderr_has("you may not get pods/log; keeping TFJob").stderr_has("--logs none");
    assert_eq!(cluster.names("Pod"), ["bad-ps"]);
    cluster.kubectl("tfclean bad --yes").user(&user).run().exits(3).stderr_has("--logs none");

    cluster.kubectl("tfclean --logs none --yes").user(&user).succeeds();
    assert!(cluster.names("Pod").is_empty());
}
