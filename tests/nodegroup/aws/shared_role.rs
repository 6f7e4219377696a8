//! A stack may own what other nodes need to stay in the cluster.

use serde_json::json;

use super::Stacks;
use super::account::{Kind, role};
use super::moto::Call;
use crate::nodegroup::providers::Scene;
use crate::support::objects::*;

/// The stack of `first` owns a role, whose ARN is returned.
fn with_owner() -> (Scene<Stacks>, String) {
    let scene = Scene::<Stacks>::with_old([1, 1, 2]);
    let own = json!({"Fn::GetAtt": ["Role", "Arn"]});
    scene.platform.add_with_role(Kind::Stack, "first", [0, 0, 1], own);
    let name = [("StackName", "eksctl-prod-nodegroup-first")];
    let outputs = Call::query("cloudformation", "DescribeStacks", &name);
    let role = scene.platform.layer().moto.must(outputs).values("OutputValue").remove(0);
    (scene, role)
}

#[track_caller]
fn assert_refused(scene: &Scene<Stacks>, why: &str) {
    scene.nodegroup("delete first --yes").run().exits(3).stderr_has(why);
}

#[test]
fn another_groups_role_is_not_deleted_unasked() {
    let (scene, role) = with_owner();
    scene.platform.add_with_role(Kind::Managed, "second", [0, 0, 1], role.into());

    assert_refused(&scene, "would cut off second");
    scene.nodegroup("delete first --delete-shared-role --dry-run").succeeds();
    scene.nodegroup("delete first second --dry-run").succeeds();
}

#[test]
fn those_whose_role_is_unknown_may_share_it() {
    let (scene, _) = with_owner();
    scene.nodegroup("delete first --dry-run").succeeds();

    scene.cluster.create(node("loner").provider_id("aws:///eu-west-1a/i-0123"));
    assert_refused(&scene, "may cut off node loner");
    scene.cluster.delete("Node", "loner");
    scene.platform.add(Kind::Plain, "plain", [1, 0, 1]);
    assert_refused(&scene, "may cut off plain");
}

#[test]
fn a_node_class_tells_for_karpenters_nodes() {
    let (scene, _) = with_owner();
    let api = "karpenter.k8s.aws/v1";
    scene.cluster.install(
        crd(api, "EC2NodeClass")
            .set("/spec/scope", "Cluster")
            .set("/spec/names/plural", "ec2nodeclasses")
            .set("/metadata/name", "ec2nodeclasses.karpenter.k8s.aws"),
    );
    scene.cluster.create_all([
        object(api, "EC2NodeClass", "default").set("/spec/role", "another"),
        node("spot").label("karpenter.sh/nodepool", "spot").provider_id("aws:///eu-west-1a/i-0123"),
    ]);
    scene.nodegroup("delete first --dry-run").succeeds();

    scene.cluster.patch("EC2NodeClass", "default", json!({"spec": {"role": "first"}}));
    assert_refused(&scene, "would cut off EC2NodeClass default");
}

#[test]
fn an_older_stack_owns_the_access_entry_of_a_role_that_it_was_given() {
    let (scene, _) = with_owner();
    scene.platform.add_with_role(Kind::Stack, "twin", [0, 0, 1], role("old").into());
    scene.nodegroup("delete old --dry-run").succeeds();

    let entry = "<member><ResourceType>AWS::EKS::AccessEntry</ResourceType></member>";
    let list = "<StackResourceSummaries>";
    scene.platform.rewrite("ListStackResources", list, &format!("{list}{entry}"));

    let refused = scene.nodegroup("delete old --yes").run().exits(3);
    refused.stderr_has("owns the access entry").stderr_has("would cut off twin");
}
