//! aws-auth.

use std::sync::Once;

use serde_json::json;

use super::Stacks;
use super::account::{Kind, role};
use crate::nodegroup::providers::{Platform, Scene};
use crate::support::api::Api;
use crate::support::objects::*;
use crate::support::relay::Fault;

const ADMINS: &str =
    "# People.\n- {rolearn: 'arn:aws:iam::111122223333:role/admin', groups: [ops], note: kept}\n";

fn row(name: &str) -> String {
    format!(
        "- {{rolearn: '{}', username: 'system:node:{{{{EC2PrivateDNSName}}}}', groups: ['system:nodes']}}\n",
        role(name)
    )
}

/// The group `old`, whose role `old` is in aws-auth.
fn scene() -> Scene<Stacks> {
    let scene = Scene::with_old([1, 1, 2]);
    let data = json!({"mapRoles": row("old") + ADMINS, "mapUsers": "not even a list"});
    scene.cluster.create(config_map("aws-auth").namespace("kube-system").set("/data", data));
    scene
}

fn roles(api: &Api) -> String {
    let map = api.within("kube-system").get("ConfigMap", "aws-auth");
    assert_eq!(map["data"]["mapUsers"], "not even a list");
    map["data"]["mapRoles"].as_str().unwrap_or_default().into()
}

#[test]
fn the_role_goes_last_and_a_concurrent_edit_survives() {
    let scene = scene();
    let (api, aws, once) =
        (scene.cluster.within("kube-system"), scene.platform.clone(), Once::new());
    let relay = scene.cluster.relay(move |request| {
        if request.is("PATCH", "/aws-auth") {
            assert!(aws.size("old").is_none() && !api.exists("Node", "old-1"));
            let edit = json!({"data": {"mapRoles": row("old") + ADMINS + &row("new")}});
            once.call_once(|| _ = api.patch("ConfigMap", "aws-auth", edit));
        }
        Fault::Pass
    });

    scene.nodegroup("delete old --yes").via(&relay).succeeds();

    assert_eq!(roles(&scene.cluster), format!("{ADMINS}{}", row("new")));
}

#[test]
fn a_role_that_another_group_has_under_a_path_stays() {
    let scene = scene();
    scene.platform.add_with_role(Kind::Stack, "half-made", [0, 0, 1], role("team/old").into());

    scene.nodegroup("delete half-made --yes").succeeds().stdout_has("group eksctl/old uses it too");

    assert_eq!(roles(&scene.cluster), row("old") + ADMINS);
}

#[test]
fn when_unsure_or_told_so_the_role_stays() {
    let scene = scene();
    scene.cluster.create(node("loner").provider_id("aws:///eu-west-1a/i-0123"));
    scene.nodegroup("delete old --dry-run").succeeds().stdout_has("node loner may use it too");
    scene.cluster.delete("Node", "loner");
    scene.platform.add(Kind::Plain, "plain", [0, 0, 1]);
    scene.nodegroup("delete old --dry-run").succeeds().stdout_has("group asg/plain may use it too");

    scene.nodegroup("delete old plain --update-auth-configmap=false --yes").succeeds();

    assert_eq!(roles(&scene.cluster), row("old") + ADMINS);
}

#[test]
fn a_group_that_takes_the_role_up_during_the_drain_keeps_it() {
    let scene = scene();
    scene.run_on(&["old-1"], [deployment("web", 1)], 1);
    let relay = scene.before_evicting(|aws| {
        aws.add_with_role(Kind::Stack, "new", [0, 0, 1], role("old").into())
    });

    scene
        .nodegroup("delete old --yes")
        .via(&relay)
        .succeeds()
        .stderr_has("group eksctl/new uses it too");

    assert_eq!((roles(&scene.cluster), scene.journals()), (row("old") + ADMINS, vec![]));
}

#[test]
fn a_rerun_removes_the_role_after_the_group_has_gone() {
    let scene = scene();
    scene.nodegroup("delete old --wait=false --yes").succeeds();
    scene.cluster.delete("Node", "old-1");
    assert_eq!((scene.platform.size("old"), roles(&scene.cluster)), (None, row("old") + ADMINS));

    scene.nodegroup("delete old --yes").succeeds();

    assert_eq!((roles(&scene.cluster), scene.journals()), (ADMINS.into(), vec![]));
}

#[test]
fn a_shared_role_that_eks_drops_is_put_back_even_by_a_rerun() {
    let scene = scene();
    scene.platform.add_with_role(Kind::Managed, "managed", [1, 1, 1], role("old").into());
    scene
        .nodegroup("delete managed --wait=false --yes")
        .run()
        .exits(3)
        .stderr_has("EKS drops role");
    scene.platform.hold_departures(true);
    let delete = scene.nodegroup("delete managed --yes");

    delete.clone().spawn().expect("EKS drops role").expect("is being deleted").kill().wait();
    scene.platform.hold_departures(false);
    assert_eq!(roles(&scene.cluster), ADMINS);
    delete.succeeds();

    let restored = roles(&scene.cluster);
    let rows = |text: &str| serde_yaml::from_str::<serde_json::Value>(text).unwrap();
    assert!(restored.starts_with(ADMINS));
    assert_eq!(rows(&restored), rows(&format!("{ADMINS}{}", row("old"))));
}
