//! Deletions that do not go smoothly.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::moto::Reply;
use super::{Managed, Stacks};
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
