//! What goes along with a job or a pod, and what may hide below them.

use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::objects::*;
use crate::support::relay::Fault;
use crate::support::{Cluster, wait};

#[test]
fn a_keep_mark_holds_below_any_kind() {
    let cluster = training_cluster();
    let job = cluster.create(in_state("TFJob", "a", "Succeeded"));
    let between = cluster.create(object("v1", "ServiceAccount", "runner").owned_by(&job));
    cluster.create(
        role("Role", "precious", vec![]).annotation("teardown/keep", "true").owned_by(&between),
    );

    let delete = cluster.kubectl("tfclean a --delete-jobs --yes");
    delete.clone().run().exits(3).stderr_has("precious, which is marked teardown/keep");
    assert_eq!(writes(&cluster), [""; 0]);

    cluster.patch("Role", "precious", json!({"metadata": {"annotations": null}}));
    delete.succeeds().stdout_has("takes 1 Role, 1 ServiceAccount");
    assert!(!cluster.exists("Role", "precious"));
}

#[test]
fn what_cannot_be_listed_outlives_a_pod_and_keeps_a_service() {
    let cluster = training_cluster();
    let job = cluster.create(in_state("TFJob", "a", "Succeeded"));
    let owners = cluster.create_all(replica(&job, "ps", "Running"));
    for (name, owner) in ["of-pod", "of-service"].iter().zip(&owners) {
        cluster.create(secret(name).label("teardown/keep", "true").owned_by(owner));
    }
    let user = cluster.tenant();
    let core = "pods services replicationcontrollers persistentvolumeclaims configmaps";
    let groups = ["apps", "batch", "kubeflow.org"].map(|group| rule("*", group, "*"));
    cluster.grant(&user, groups.into_iter().chain([rule("*", "", core)]));

    let output = cluster.kubectl("tfclean --yes").user(&user).succeeds();

    output.stderr_has("keeping Service").stderr_has("--delete-unseen=secrets");
    assert!(cluster.names("Pod").is_empty());
    assert_eq!(cluster.get("Secret", "of-pod")["metadata"]["ownerReferences"], json!(null));
    assert!(cluster.exists("Secret", "of-service"));
}

#[test]
fn a_claim_that_a_job_gains_during_the_question_stops_the_run() {
    let cluster = training_cluster();
    let job = cluster.create(in_state("TFJob", "a", "Succeeded"));
    let mut run = cluster.kubectl("tfclean a --delete-jobs --delete-data").spawn_on_terminal();
    run.expect("[y/N]");
    cluster.create(claim("results").owned_by(&job));

    run.type_line("y").wait().exits(3).stdout_has("results, which the plan did not show");
    assert_eq!(writes(&cluster), [""; 0]);
}

#[test]
fn a_kind_whose_cache_never_gets_ready_holds_up_no_other() {
    let cluster = training_cluster();
    with_replicas(&cluster, in_state("TFJob", "a", "Succeeded"));
    let status = json!({"kind": "Status", "code": 429, "message": "storage is (re)initializing"});
    let relay = cluster.relay(move |request| match request.is("GET", "/rayjobs") {
        true => Fault::Answer {
            code: 429,
            headers: vec![("retry-after", "1".into())],
            body: status.to_string(),
        },
        false => Fault::Pass,
    });

    let output = cluster.kubectl("tfclean --yes --timeout 30s").via(&relay).run();

    output.exits(1).stderr_has("the server failed to list rayjobs.ray.io").stderr_has("Deleted");
    assert_eq!(relay.requests().iter().filter(|request| request.is("GET", "/rayjobs")).count(), 4);
}

#[test]
fn a_dead_conversion_webhook_of_an_unrelated_kind_is_ridden_out() {
    let cluster = Cluster::fresh();
    let definition = cluster.install(crd("example.com/v1", "Widget"));
    cluster.create(object("example.com/v1", "Widget", "stored"));
    let first = &definition["spec"]["versions"][0];
    let second = Object::from(first.clone()).set("/name", "v2").set("/storage", false);
    let webhook =
        json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1:9"}});
    let spec = json!({"versions": [first, Value::from(second)], "conversion": {"strategy": "Webhook", "webhook": webhook}});
    cluster.patch("CustomResourceDefinition", "widgets.example.com", json!({"spec": spec}));
    wait::until("the kind to break", || {
        cluster.kubectl("get widgets.v2.example.com --request-timeout 2s").run().code != 0
    });
    cluster.create(service("tf-ps0"));

    cluster.kubectl("tfclean --yes --timeout 30s").succeeds().never_prints("widgets");
    assert!(!cluster.exists("Service", "tf-ps0"));
}
