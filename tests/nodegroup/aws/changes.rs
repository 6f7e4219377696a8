//! Stacks, instances and what goes wrong with them.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::json;

use super::moto::Reply;
use super::{Managed, Plain, Stacks};
use crate::nodegroup::providers::{Platform, Scene};
use crate::nodegroup::scene::*;
use crate::support::objects::*;

#[test]
fn termination_protection_is_shown_and_cleared_after_the_drain() {
    let scene = Scene::<Stacks>::with_old([1, 1, 2]);
    scene.run_on(&["old-1"], [stateful_set("db", 2)], 2);
    insta::assert_snapshot!(scene.nodegroup("delete old --dry-run").run(), @r"
    --- stdout
    Plan for context test (https://127.0.0.1:[port])

    NAMESPACE   WORKLOAD         PODS     ON NODES   PACED BY      ROUNDS
    apps        StatefulSet/db   2 of 2   old-1      1 at a time   2

    ACTION    NAMESPACE     KIND        NAME                                     REASON
    suspend   -             NodeGroup   old                                      so that it cannot grow again; its Launch process is suspended, and its maximum capped
    wait      -             NodeGroup   old                                      until all are drained; a node that joins is cordoned and drained too
    cordon    -             Node        old-1                                    so that no pod moves twice; it leaves external load balancers
    evict     apps          Pod         db-0                                     of StatefulSet db
    evict     apps          Pod         db-1                                     of StatefulSet db
    drain     -             Node        old-1                                    until its pods and volumes have gone, and their apps are back
    check     -             NodeGroup   old                                      after a failure, that no pod stays detached
    check     -             NodeGroup   old                                      again, that every machine which goes has been drained
    record    kube-system   ConfigMap   teardown-nodegroup-eksctl-old-66cf1f34   so that a rerun can finish once the group has gone
    delete    -             NodeGroup   old                                      with 1 machine; stack eksctl-prod-nodegroup-old, whose termination protection is cleared
    restore   -             NodeGroup   old                                      its stack's termination protection, if the deletion does not go through
    check     -             Nodes       of old                                   for those whose machines have gone
    delete    -             Node        old-1                                    once its machine has gone
    forget    kube-system   ConfigMap   teardown-nodegroup-eksctl-old-66cf1f34   the journal, once all else is done
    --- stderr
    Dry run: nothing was changed.
    --- exit 0
    ");

    let mut delete =
        scene.nodegroup("delete old --cfn-role-arn arn:aws:iam::1:role/cfn").spawn_on_terminal();
    delete.expect("Type \"old\"").type_line("old").wait().success();

    assert_eq!(
        scene.platform.writes(),
        [
            "CreateOrUpdateTags",
            "SuspendProcesses",
            "CreateOrUpdateTags",
            "UpdateAutoScalingGroup",
            "UpdateTerminationProtection",
            "DeleteStack"
        ]
    );
    let role = scene.platform.calls().iter().find_map(|call| call.parameter("RoleARN"));
    assert_eq!(role.as_deref(), Some("arn:aws:iam::1:role/cfn"));
}

#[test]
fn eks_is_not_told_to_delete_until_the_budget_has_let_every_pod_go() {
    let scene = Scene::<Managed>::with_old([1, 1, 2]);
    scene.run_on(&["old-1"], [deployment("web", 3), pdb("web", "maxUnavailable", 1)], 3);
    let api = scene.cluster.api();
    scene.platform.meddle(move |call, answer| {
        assert!(call.action() != "DeleteNodegroup" || pods_on(&api, "old").is_empty());
        answer(call)
    });

    scene.nodegroup("delete old --yes").succeeds();

    assert_eq!(scene.platform.writes().last().map(String::as_str), Some("DeleteNodegroup"));
}

#[test]
fn a_labelled_node_that_joins_during_the_drain_is_drained_and_removed() {
    let scene = Scene::<Stacks>::with_old([1, 1, 2]);
    scene.run_on(&["old-1"], [deployment("web", 4)], 4);
    let relay = scene.before_evicting(|aws| aws.autoscale("old", 2));

    scene.nodegroup("delete old --yes").via(&relay).succeeds().stderr_has("Node old-2 drained");

    assert_eq!((scene.cluster.names("Node").len(), pods_on(&scene.cluster, "spare").len()), (1, 4));
}

#[test]
fn an_unlabelled_node_that_joins_stops_the_deletion() {
    let scene = Scene::<Plain>::with_old([1, 1, 2]);
    scene.run_on(&["old-1"], [deployment("web", 2)], 2);
    let relay = scene.before_evicting(|aws| aws.autoscale("old", 2));

    scene
        .nodegroup("delete old --yes")
        .via(&relay)
        .run()
        .exits(1)
        .stderr_has("since the drain: old-2");
    assert_eq!(scene.platform.machines("old"), ["old-1", "old-2"]);

    scene.nodegroup("delete old --yes").succeeds();
    assert_eq!(scene.cluster.names("Node"), ["spare-1"]);
}

#[test]
fn a_termination_whose_answer_is_lost_lowers_the_size_once() {
    for (applied, status, code) in [(true, 500, "InternalFailure"), (false, 400, "Throttling")] {
        let scene = Scene::<Plain>::with_old([3, 0, 3]);
        let first = AtomicBool::new(true);
        scene.platform.meddle(move |call, answer| {
            if !call.action().starts_with("Terminate") || !first.swap(false, SeqCst) {
                return answer(call);
            }
            applied.then(|| answer(call));
            Reply::error(call, status, code, "injected")
        });

        scene.nodegroup("remove-node old-1 --yes").succeeds();

        assert_eq!(scene.platform.size("old"), Some([2, 0, 3]));
        assert_eq!(scene.platform.writes().len(), if applied { 1 } else { 2 });
    }
}

#[test]
fn victims_keep_the_zones_even_and_an_uneven_choice_gets_a_warning() {
    let scene = Scene::<Plain>::with_old([4, 0, 4]);
    let zones = [
        ("AvailabilityZones.member.1", "eu-west-1a"),
        ("AvailabilityZones.member.2", "eu-west-1b"),
    ];
    scene.platform.layer().moto.scaling("UpdateAutoScalingGroup", "old", &zones);
    for (name, zone) in [("old-1", "a"), ("old-2", "a"), ("old-3", "b"), ("old-4", "b")] {
        scene.cluster.patch(
            "Node",
            name,
            json!({"metadata": {"labels": {"topology.kubernetes.io/zone": zone}}}),
        );
    }
    scene.run_on(&["old-2"], [deployment("a", 1)], 1);
    scene.run_on(&["old-3"], [deployment("b", 2)], 3);
    scene.run_on(&["old-4"], [deployment("c", 3)], 6);

    scene
        .nodegroup("remove-node old-1 old-2 --dry-run")
        .succeeds()
        .stderr_has("AZRebalance may terminate");
    scene.nodegroup("scale old --by -2 --yes").succeeds().never_prints("AZRebalance");

    assert_eq!(scene.platform.machines("old"), ["old-2", "old-4"]);
}

#[test]
fn a_label_does_not_make_a_node_a_member() {
    let scene = Scene::<Managed>::with_old([2, 0, 2]);
    scene.cluster.create(member("old-9").provider_id("aws:///eu-west-1a/i-0123"));

    scene
        .nodegroup("remove-node old-9 --yes")
        .run()
        .exits(3)
        .stderr_has("its machine is not a member");
    scene.nodegroup("delete old --yes").succeeds();

    assert_eq!(
        (scene.cluster.names("Node").len(), cordoned(&scene.cluster)),
        (2, vec!["old-9".into()])
    );
}

#[test]
fn launches_that_somebody_else_suspended_stay_suspended() {
    let scene = Scene::<Plain>::with_old([1, 0, 2]);
    scene.run_on(&["old-1"], [pod("held").finalizer("example.test/hold")], 1);
    scene.platform.layer().moto.scaling(
        "SuspendProcesses",
        "old",
        &[("ScalingProcesses.member.1", "Launch")],
    );

    scene
        .nodegroup("scale old --by 1 --yes")
        .run()
        .exits(3)
        .stderr_has("Launch process is suspended");
    scene.nodegroup("delete old --force --yes").spawn().expect("evicted").interrupt().wait();
    scene.nodegroup("drain old --undo --yes").succeeds();

    assert_eq!(scene.platform.layer().moto.describe("old").values("ProcessName"), ["Launch"]);
    assert_eq!(scene.platform.size("old"), Some([1, 0, 2]));
}

#[test]
fn an_update_that_eks_accepts_and_then_fails_is_a_failure() {
    let scene = Scene::<Managed>::with_old([1, 0, 4]);
    scene.platform.layer().group("old").update_error = Some("the subnet has no addresses left");

    let failed = scene.nodegroup("scale old --nodes 2 --yes").run().exits(1);

    failed.stderr_has("the subnet has no addresses left").never_prints("old resized");
}

#[test]
fn only_instances_of_an_earlier_template_are_outdated() {
    let scene = Scene::<Plain>::with_old([3, 0, 3]);
    let first = scene.platform.layer().group("old").booted[0].clone();
    // moto shows every instance with its group's present configuration.
    scene.platform.meddle(move |call, answer| {
        let reply = answer(call);
        let as_launched = |member: &str| match member.contains(&first) {
            true => member.replace(">nodes<", ">earlier<"),
            false => member.into(),
        };
        Reply { body: reply.body.split_inclusive("</member>").map(as_launched).collect(), ..reply }
    });

    scene.nodegroup("describe old").succeeds().stdout_has("OUTDATED");
    scene.nodegroup("roll old --outdated --yes").succeeds();

    assert_eq!(scene.platform.machines("old"), ["old-2", "old-3", "old-4"]);
}

#[test]
fn the_node_of_an_unreachable_stranger_stays_as_its_machine_may_still_run() {
    let scene = Scene::<Managed>::with_old([1, 0, 2]);
    scene.cluster.create(member("old-9").provider_id("aws:///eu-west-1a/i-0123"));
    scene.cluster.kill_node("old-9");

    scene.nodegroup("delete old --yes").succeeds();

    assert_eq!(scene.cluster.names("Node"), ["old-9", "spare-1"]);
}
