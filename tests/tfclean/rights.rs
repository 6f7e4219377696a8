//! Users who may not see or do everything.

use super::fixtures::*;
use crate::support::objects::*;
use crate::support::relay::Fault;

#[test]
fn the_pods_of_a_kind_that_cannot_be_listed_are_no_orphans() {
    let cluster = training_cluster();
    let job = with_replicas(&cluster, in_state("TFJob", "a", "Running"));
    cluster.create_all(loose_replica(&job, "chief", "Running"));
    let user = cluster.tenant();
    cluster.grant(&user, [rule("*", "", "*"), rule("*", "apps", "*"), rule("*", "batch", "*")]);

    let output = cluster.kubectl("tfclean --running --yes").user(&user).succeeds();

    output.stderr_has("you may not list tfjobs.kubeflow.org");
    assert_eq!(writes(&cluster), [""; 0]);
}

#[test]
fn a_list_of_jobs_that_fails_is_not_an_empty_one() {
    let cluster = training_cluster();
    with_replicas(&cluster, in_state("TFJob", "a", "Running"));
    let relay =
        cluster.relay(|it| if it.is("GET", "/tfjobs") { Fault::status(404) } else { Fault::Pass });

    cluster.kubectl("tfclean --yes").via(&relay).run().exits(1).stderr_has("cannot list tfjobs");

    assert_eq!(writes(&cluster), [""; 0]);
}

#[test]
fn an_age_makes_a_sweep_which_keeps_what_it_may_not_delete() {
    let cluster = training_cluster();
    cluster.create_all([in_state("TFJob", "a", "Succeeded"), in_state("JAXJob", "b", "Succeeded")]);
    let user = cluster.tenant();
    cluster.grant(&user, [rule("list watch", "*", "*"), rule("delete", "kubeflow.org", "tfjobs")]);
    let command = cluster.kubectl("tfclean --delete-jobs --yes").user(&user);

    command.clone().run().exits(3).stderr_has("you may not delete jaxjobs");
    command.arg("--older-than=1d").succeeds().stderr_has("keeping JAXJob");

    assert_eq!(writes(&cluster), ["delete tfjobs/a"]);
}

#[test]
fn a_job_stays_until_the_user_gives_up_the_secrets_that_it_may_own() {
    let cluster = training_cluster();
    let job = cluster.create(in_state("TFJob", "a", "Succeeded"));
    cluster.create(secret("key").label("teardown/keep", "true").owned_by(&job));
    let user = cluster.tenant();
    let core = "pods services replicationcontrollers persistentvolumeclaims configmaps";
    let groups =
        "apps batch kubeflow.org trainer.kubeflow.org jobset.x-k8s.io ray.io scheduling.volcano.sh";
    cluster
        .grant(&user, groups.split(' ').map(|it| rule("*", it, "*")).chain([rule("*", "", core)]));
    let command = cluster.kubectl("tfclean --delete-jobs --yes");
    let (blind, flag) = (command.clone().user(&user), "--delete-unseen=secrets");

    blind.clone().succeeds().stderr_has("keeping TFJob").stderr_has(flag);
    blind.clone().arg("a").run().exits(3).stderr_has(flag);
    // The flag gives up only what cannot be seen.
    command.arg(flag).succeeds().prints("key, which is marked teardown/keep");
    assert_eq!(writes(&cluster), [""; 0]);

    blind.arg(flag).succeeds().never_prints("Warning");
    assert_eq!(writes(&cluster), ["delete tfjobs/a"]);
}
