//! Deletions that do not go smoothly.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::moto::Reply;
use super::{Managed, Plain, Stacks};
use crate::nodegroup::providers::{Platform, Scene};

#[test]
fn a_failed_deletion_names_the_resource_is_listed_and_is_tried_again() {
    let scene = Scene::<Stacks>::with_old([1, 1, 2]);
    scene.platform.layer().group("old").obstacle = Some("SecurityGroup");

    scene
        .nodegroup("delete old --yes")
        .run()
        .exits(1)
        .stderr_has("SecurityGroup (has a dependent object)");
    scene.nodegroup("list").succeeds().stdout_has("DELETE_FAILED");
    assert!(scene.cluster.exists("Node", "old-1"));

    scene.platform.layer().group("old").obstacle = None;
    scene.nodegroup("delete old --yes").succeeds().stderr_has("will be tried again");
    assert_eq!(scene.platform.size("old"), None);
}

#[test]
fn a_managed_group_that_eks_cannot_delete_is_explained_and_tried_again() {
    let scene = Scene::<Managed>::with_old([1, 1, 2]);
    scene.platform.layer().group("old").obstacle = Some("a network interface is in use");

    let failed = scene.nodegroup("delete old --yes").run().exits(1);
    failed.stderr_has("EKS could not delete node group old: a network interface is in use");
    scene.nodegroup("list").succeeds().stdout_has("DELETE_FAILED");

    scene.platform.layer().group("old").obstacle = None;
    scene.nodegroup("delete old --yes").succeeds();
    assert_eq!((scene.platform.size("old"), scene.journals()), (None, vec![]));
}

#[test]
fn a_stack_that_is_not_deleted_gets_its_protection_back() {
    let scene = Scene::<Stacks>::with_old([1, 1, 2]);
    scene.platform.meddle(|call, answer| match &*call.action() {
        "DeleteStack" => Reply::error(call, 403, "AccessDenied", "not authorized"),
        _ => answer(call),
    });

    scene.nodegroup("delete old --yes").run().exits(1).stderr_has("NodeGroup old restored");

    assert!(scene.platform.layer().group("old").protected);
}

#[test]
fn a_deletion_waits_for_an_update_and_outlives_a_lost_answer() {
    let scene = Scene::<Managed>::with_old([1, 1, 2]);
    let tries = AtomicUsize::new(0);
    scene.platform.meddle(move |call, answer| {
        match (call.action() == "DeleteNodegroup").then(|| tries.fetch_add(1, SeqCst)) {
            Some(0) => Reply::error(call, 409, "ResourceInUseException", "it is being updated"),
            Some(1) => {
                answer(call);
                Reply::error(call, 503, "ServiceUnavailableException", "injected")
            }
            _ => answer(call),
        }
    });

    scene.nodegroup("delete old --yes").succeeds();

    assert_eq!(scene.platform.writes().iter().filter(|it| *it == "DeleteNodegroup").count(), 3);
}

#[test]
fn a_stack_that_another_imports_from_is_not_drained_and_a_cancelled_deletion_ends_the_run() {
    let scene = Scene::<Stacks>::with_old([1, 1, 2]);
    scene.platform.layer().group("old").importer = Some("monitoring");

    scene.nodegroup("delete old --yes").run().exits(3).stderr_has("monitoring imports from it");
    assert!(scene.cluster.writes().is_empty());

    scene.platform.meddle(|call, answer| match &*call.action() {
        "ListImports" => Reply::error(call, 403, "AccessDenied", "not authorized"),
        _ => answer(call),
    });
    let failed = scene.nodegroup("delete old --yes").run().exits(1);
    failed.stderr_has("would go unnoticed").stderr_has("was cancelled, and it is CREATE_COMPLETE");
    assert!(scene.platform.layer().group("old").protected);
}

#[test]
fn a_slow_deletion_is_not_taken_for_one_that_is_stuck() {
    let scene = Scene::<Stacks>::with_old([1, 1, 2]);
    scene.platform.hold_departures(true);

    let mut delete = scene.nodegroup("delete old --give-up-after 1s --yes").spawn();
    delete.expect("DELETE_IN_PROGRESS");
    std::thread::sleep(std::time::Duration::from_secs(3));
    scene.platform.hold_departures(false);

    delete.wait().success();
}

#[test]
fn scale_in_protection_is_lifted_so_that_the_deletion_can_end() {
    let scene = Scene::<Stacks>::with_old([1, 1, 2]);
    {
        let layer = scene.platform.layer();
        let group = &layer.groups["old"];
        let protect =
            [("InstanceIds.member.1", &*group.booted[0]), ("ProtectedFromScaleIn", "true")];
        layer.moto.scaling("SetInstanceProtection", &group.scaling, &protect);
    }

    scene.nodegroup("delete old --yes").succeeds().prints("lose their scale-in protection");

    assert_eq!(scene.platform.size("old"), None);
}

#[test]
fn lifecycle_hooks_that_a_forced_deletion_skips_are_named() {
    let scene = Scene::<Plain>::with_old([1, 1, 2]);
    for (name, event) in [("flush-logs", "TERMINATING"), ("warm-up", "LAUNCHING")] {
        let transition = format!("autoscaling:EC2_INSTANCE_{event}");
        let hook = [("LifecycleHookName", name), ("LifecycleTransition", &transition)];
        scene.platform.layer().moto.scaling("PutLifecycleHook", "old", &hook);
    }

    let plan = scene.nodegroup("delete old --dry-run").succeeds();

    plan.stderr_has("lifecycle hooks: flush-logs").never_prints("warm-up");
}
