//! Finding the cluster and its groups.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use itertools::Itertools;
use serde_json::json;

use super::Stacks;
use super::account::{Kind, create_scaling};
use super::moto::{Call, Reply};
use crate::nodegroup::providers::Scene;
use crate::nodegroup::scene::cordoned;
use crate::support::command::Command;
use crate::support::objects::Object;
use crate::support::wait;

fn listed(command: Command) -> Vec<String> {
    let document = command.args(["-o", "json"]).succeeds().json();
    let items = document["items"].as_array().into_iter().flatten();
    items
        .map(|it| {
            format!("{}/{} {}", it["provider"], it["name"], it["totalNodes"]).replace('"', "")
        })
        .collect()
}

#[test]
fn every_kind_of_group_is_found_across_pages_and_throttling() {
    let scene = Scene::<Stacks>::with_old([1, 1, 2]);
    let aws = &scene.platform;
    // moto's pages hold fifty stacks.
    for index in 0..50 {
        let stack =
            [("StackName", &*format!("other-{index}")), ("TemplateBody", r#"{"Resources": {}}"#)];
        aws.layer().moto.must(Call::query("cloudformation", "CreateStack", &stack));
    }
    create_scaling(&aws.layer().moto, "elsewhere", [1, 1, 1], "kubernetes.io/cluster/staging");
    for (kind, name) in [
        (Kind::OldStack, "ancient"),
        (Kind::ManagedStack, "both"),
        (Kind::Managed, "eks"),
        (Kind::Plain, "plain"),
    ] {
        aws.add(kind, name, [1, 0, 2]);
    }
    let calls = AtomicUsize::new(0);
    aws.meddle(move |call, answer| {
        if calls.fetch_add(1, SeqCst) % 5 == 1 {
            return Reply::error(call, 400, "Throttling", "Rate exceeded");
        }
        let (path, body) = (
            call.path.replace("maxResults=100", "maxResults=1"),
            call.body.replace("MaxRecords=100", "MaxRecords=2"),
        );
        answer(&Call { path, body, ..call.clone() })
    });

    let expected = [
        "eksctl/ancient 1",
        "eks/both 1",
        "eks/eks 1",
        "eksctl/old 1",
        "asg/plain 1",
        "eks/spare 1",
    ];
    assert_eq!(listed(scene.nodegroup("list")), expected);
    aws.meddle(|call, answer| answer(call));
    insta::assert_snapshot!(scene.nodegroup("list").run(), @r"
    --- stdout
    NAME      PROVIDER   READY   SIZE     MIN      MAX      STATUS            TYPES                ZONES    VERSIONS   CPU    MEMORY    GPUS   AGE
    ancient   eksctl     1/1     1        0        2        CREATE_COMPLETE   m5.large             <none>   <none>     0/64   0/256Gi   0/0    [time]
    both      eks        1/1     1        0        2        ACTIVE            m5.large,t3.medium   <none>   <none>     0/64   0/256Gi   0/0    [time]
    eks       eks        1/1     1        0        2        ACTIVE            m5.large,t3.medium   <none>   <none>     0/64   0/256Gi   0/0    [time]
    old       eksctl     1/1     1        1        2        CREATE_COMPLETE   m5.large             <none>   <none>     0/64   0/256Gi   0/0    [time]
    plain     asg        1/1     1        0        2        ACTIVE            m5.large             <none>   <none>     0/64   0/256Gi   0/0    [time]
    spare     eks        1/1     <none>   <none>   <none>   <none>            <none>               <none>   <none>     0/64   0/256Gi   0/0    [time]
    --- exit 0
    ");
    scene.nodegroup("delete ancient both --yes").succeeds();
    assert_eq!(listed(scene.nodegroup("list")), expected[2..]);
}

#[test]
fn a_failed_lookup_is_an_error_and_never_a_shorter_list() {
    let scene = Scene::<Stacks>::with_old([1, 1, 2]);
    scene.platform.add(Kind::Managed, "eks", [1, 1, 1]);
    for action in [
        "DescribeCluster",
        "ListNodegroups",
        "DescribeNodegroup",
        "DescribeStacks",
        "DescribeAutoScalingGroups",
    ] {
        scene.platform.meddle(move |call, answer| match call.action() == action {
            true => Reply::error(call, 403, "AccessDenied", "not authorized"),
            false => answer(call),
        });
        scene
            .nodegroup("list")
            .run()
            .exits(1)
            .stderr_has(&format!("{action} failed: AccessDenied"))
            .stderr_has("--no-cloud");
        scene
            .nodegroup("delete old --ignore-not-found --yes -v")
            .run()
            .exits(1)
            .never_prints("hunter2");
    }
    assert!(scene.platform.writes().is_empty() && scene.cluster.writes().is_empty());
}

#[test]
fn without_credentials_labels_will_do_except_for_changing_machines() {
    let scene = Scene::<Stacks>::with_old([1, 1, 2]);
    let keyless = |arguments| scene.nodegroup(arguments).env_remove("AWS_ACCESS_KEY_ID");
    assert_eq!(listed(scene.nodegroup("list --no-cloud")), ["eksctl/old 1", "eks/spare 1"]);
    keyless("list").succeeds().stderr_has("no usable AWS credentials").stdout_has("old");
    keyless("delete old --yes").run().exits(3).stderr_has("no usable AWS credentials");
    keyless("delete unlabelled --ignore-not-found --yes").run().exits(3);
    scene.nodegroup("scale old --by 1 --no-cloud --yes").run().exits(3).stderr_has("--no-cloud");

    scene.cluster.home().write(".aws/config", "[default]\ncredential_process = sleep 3600\n");
    keyless("drain old --yes").succeeds().stderr_has("none came within");

    assert_eq!(cordoned(&scene.cluster), ["old-1"]);
    assert!(scene.platform.calls().is_empty());
}

#[test]
fn the_cluster_region_and_profile_come_from_the_kubeconfig() {
    let scene = Scene::<Stacks>::with_old([0, 0, 2]);
    let (home, token) = (scene.cluster.home(), &scene.cluster.admin().token);
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": token}});
    let helper = home.write_executable("aws", &format!("#!/bin/sh\necho '{credential}'\n"));
    let args = "--region eu-west-1 eks get-token --cluster-name prod --profile ops"
        .split(' ')
        .collect_vec();
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": helper, "args": args, "interactiveMode": "Never"});
    let keys =
        |name| format!("[{name}]\naws_access_key_id = {name}\naws_secret_access_key = hunter2\n");
    home.write(".aws/credentials", keys("ops") + &keys("other"));
    assert_eq!(listed(scene.nodegroup("list")), ["eks/spare 1"]);
    assert_eq!(
        listed(scene.nodegroup("list --cluster prod --region eu-west-1")),
        ["eksctl/old 0", "eks/spare 1"]
    );

    home.write(
        "kubeconfig",
        Object::from(scene.cluster.kubeconfig())
            .set("/users/0/user", json!({"exec": exec}))
            .to_string(),
    );
    for (flags, key) in [("", "=ops/"), ("-p other", "=other/")] {
        assert_eq!(
            listed(scene.nodegroup(&format!("list {flags}"))),
            ["eksctl/old 0", "eks/spare 1"]
        );
        let signed = scene.platform.last_authorization();
        assert!(signed.contains(key) && signed.contains("/eu-west-1/"), "{signed}");
    }
}

#[test]
fn another_cluster_or_one_that_is_not_active_is_refused() {
    let scene = Scene::<Stacks>::with_old([1, 1, 2]);
    scene.platform.layer().cluster["status"] = "DELETING".into();
    scene.nodegroup("delete old --yes").run().exits(3).stderr_has("EKS cluster prod is DELETING");
    scene
        .nodegroup("delete old --cluster-name staging --yes")
        .run()
        .exits(3)
        .stderr_has("no cluster staging");

    // The same labels on other instances, behind another endpoint.
    scene.platform.layer().cluster = json!({"endpoint": "https://other.invalid"});
    scene.nodegroup("delete old --dry-run").succeeds();
    let twin =
        Object::from(scene.cluster.get("Node", "old-1")).set("/metadata/resourceVersion", "");
    scene.cluster.delete("Node", "old-1");
    scene.cluster.create(twin.provider_id("aws:///eu-west-1a/i-0123"));
    for command in ["delete old", "drain old", "scale old --by 1"] {
        let refused = scene.nodegroup(&format!("{command} --cluster prod --yes")).run().exits(3);
        refused.stderr_has("is not the cluster that the kubeconfig points at");
    }
    assert!(scene.platform.writes().is_empty() && scene.cluster.writes().is_empty());
}

#[test]
fn groups_are_described_all_at_once() {
    const GROUPS: usize = 12;
    let scene = Scene::<Stacks>::with_old([1, 1, 2]);
    (0..GROUPS)
        .for_each(|index| scene.platform.add(Kind::Managed, &format!("g{index}"), [0, 0, 1]));
    let asked = Arc::new(AtomicUsize::new(0));
    scene.platform.meddle(move |call, answer| {
        if call.action() == "DescribeNodegroup" {
            asked.fetch_add(1, SeqCst);
            wait::until("the other calls", || asked.load(SeqCst) >= GROUPS);
        }
        answer(call)
    });

    assert_eq!(listed(scene.nodegroup("list")).len(), GROUPS + 2);
    assert_eq!(scene.platform.calls().len(), GROUPS + 5);
}

#[test]
fn a_profile_of_aws_login_is_used() {
    let scene = Scene::<super::Plain>::with_old([1, 0, 2]);
    let session = "arn:aws:iam::111122223333:user/ops";
    let keys = serde_json::json!({"accessKeyId": "from-login", "secretAccessKey": "secret",
        "sessionToken": "token", "accountId": "111122223333", "expiresAt": "2099-01-01T00:00:00Z"});
    let cached = serde_json::json!({"accessToken": keys, "tokenType": "aws_sigv4", "refreshToken": "refresh",
        "idToken": "id", "clientId": "client", "dpopKey": "unused while the keys are fresh"});
    let home = scene.cluster.home();
    home.write(".aws/config", format!("[default]\nlogin_session = {session}\n"));
    // The cache is named by the session's SHA-256.
    home.write(
        ".aws/login/cache/9a81860ff734c84a11caeeaaae0fb67edfb1d624e2892b4870d6f03bc880591e.json",
        cached.to_string(),
    );

    let list = scene.nodegroup("list").env_remove("AWS_ACCESS_KEY_ID");
    list.env_remove("AWS_SECRET_ACCESS_KEY").succeeds().stdout_has("asg");

    assert!(scene.platform.last_authorization().contains("Credential=from-login/"));
}
