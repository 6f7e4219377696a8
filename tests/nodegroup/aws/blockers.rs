//! What AWS would refuse or miscount stops a change before it begins.

use super::moto::Reply;
use super::{Managed, Plain, Stacks};
use crate::nodegroup::providers::{Platform, Scene};

/// Has AWS describe the groups with `new` in the place of `old`, for what moto cannot hold.
fn describe_with(account: &super::Account, old: &'static str, new: &str) {
    let new = new.to_owned();
    account.meddle(move |call, answer| {
        let reply = answer(call);
        if call.action() != "DescribeAutoScalingGroups" {
            return reply;
        }
        assert!(reply.body.contains(old), "{reply:?}");
        Reply { body: reply.body.replace(old, &new), ..reply }
    });
}

fn add_field(account: &super::Account, name: &str, value: &str) {
    describe_with(account, "</MinSize>", &format!("</MinSize><{name}>{value}</{name}>"));
}

#[track_caller]
fn assert_refused<P: Platform>(scene: &Scene<P>, command: &str, why: &str) {
    scene.nodegroup(&format!("{command} --yes")).run().exits(3).stderr_has(why);
    assert!(scene.cluster.writes().is_empty());
}

#[test]
fn a_size_that_does_not_count_instances_is_not_changed() {
    let scene = Scene::<Plain>::with_old([2, 0, 4]);
    let aws = &scene.platform;

    describe_with(aws, "</InstanceId>", "</InstanceId><WeightedCapacity>2</WeightedCapacity>");
    assert_refused(&scene, "remove-node old-1", "in weights");
    add_field(aws, "DesiredCapacityType", "vcpu");
    assert_refused(&scene, "scale old --nodes 3", "in weights");
    describe_with(aws, ">InService<", ">Standby<");
    assert_refused(&scene, "scale old --nodes 1", "is Standby");
    assert!(aws.writes().is_empty());

    describe_with(aws, "</InstanceId>", "</InstanceId><WeightedCapacity>1</WeightedCapacity>");
    scene.nodegroup("remove-node old-1 --yes").succeeds();
}

#[test]
fn deletion_protection_blocks_the_deletions_that_it_covers() {
    let scene = Scene::<Stacks>::with_old([1, 0, 4]);
    scene.platform.add(super::Kind::Plain, "plain", [1, 0, 1]);

    add_field(&scene.platform, "DeletionProtection", "prevent-all-deletion");
    assert_refused(&scene, "delete old", "deletion protection (prevent-all-deletion)");
    add_field(&scene.platform, "DeletionProtection", "prevent-force-deletion");
    assert_refused(&scene, "delete plain", "deletion protection (prevent-force-deletion)");
    scene.nodegroup("delete old --dry-run").succeeds();

    assert!(scene.platform.writes().is_empty());
}

#[test]
fn a_suspended_terminate_process_blocks_all_but_a_forced_deletion() {
    let scene = Scene::<Managed>::with_old([1, 0, 4]);
    scene.platform.add(super::Kind::Plain, "plain", [1, 0, 1]);
    for group in ["old", "plain"] {
        let layer = scene.platform.layer();
        let process = [("ScalingProcesses.member.1", "Terminate")];
        layer.moto.scaling("SuspendProcesses", &layer.groups[group].scaling, &process);
    }

    assert_refused(&scene, "delete old", "resume-processes --scaling-processes Terminate");
    scene.nodegroup("delete plain --yes").succeeds();
}
