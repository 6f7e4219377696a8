//! What AWS would refuse or miscount stops a change before it begins.

use super::{Managed, Plain, Stacks};
use crate::nodegroup::providers::{Platform, Scene};

fn describe_with(account: &super::Account, old: &'static str, new: &str) {
    account.rewrite("DescribeAutoScalingGroups", old, new);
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

#[test]
fn a_group_that_aws_is_changing_itself_is_left_alone() {
    let scene = Scene::<Plain>::with_old([2, 0, 4]);

    scene.platform.layer().group("old").refresh = Some("InProgress");
    for command in ["roll old", "remove-node old-1", "scale old --by 1"] {
        assert_refused(&scene, command, "cancel-instance-refresh");
    }

    scene.platform.layer().group("old").refresh = Some("Cancelled");
    scene.nodegroup("roll old --dry-run").succeeds();
}

#[test]
fn a_warm_pool_could_serve_a_roll_with_old_instances() {
    let scene = Scene::<Plain>::with_old([2, 0, 4]);
    scene.platform.layer().moto.scaling("PutWarmPool", "old", &[("MinSize", "1")]);

    assert_refused(&scene, "roll old", "launches from a warm pool");
    scene.nodegroup("delete old --dry-run").succeeds().stderr_has("has a warm pool");
}

#[test]
fn a_managed_groups_own_status_counts_though_its_stack_is_complete() {
    let scene = Scene::<Managed>::with_old([1, 0, 4]);
    scene.platform.add(super::Kind::ManagedStack, "made", [1, 0, 4]);

    scene.platform.rewrite("DescribeNodegroup", "ACTIVE", "UPDATING");
    assert_refused(&scene, "scale made --by 1", "made is UPDATING");
    scene.platform.rewrite("DescribeNodegroup", "ACTIVE", "CREATE_FAILED");
    assert_refused(&scene, "scale made --by 1", "EKS refuses to update");
    scene.nodegroup("delete made --dry-run").succeeds();
}
