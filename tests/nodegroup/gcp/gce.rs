//! What is particular to managed instance groups, and to Google's credentials.

use serde_json::json;

use super::fake::{Mishap, THROTTLED, TOKEN};
use super::project::{Instance, PROJECT};
use super::{Regional, Zonal};
use crate::nodegroup::providers::{Platform, Scene};
use crate::support::kubelet;
use crate::support::objects::*;

const RESIZE: &str = "instanceGroupManagers.resize";
const DELETE_INSTANCES: &str = "instanceGroupManagers.deleteInstances";

fn group(limits: &str, name: &str) -> String {
    format!("--group {limits}:{PROJECT}/zones/eu-a/instanceGroups/{name}")
}

#[test]
fn a_declared_group_has_the_declared_limits() {
    let scene = Scene::<Zonal>::with_old([2, 0, 9]);
    let old = group("2:3", "old");
    let run = |arguments: &str| scene.nodegroup(&format!("{arguments} {old}")).run();

    run("scale old --nodes 4 --yes").exits(3).stderr_has("above the maximum of old, 3");
    run("scale old --nodes 4 -M 4 --yes").exits(3).stderr_has("those of --group");
    run("remove-node old-1 --yes").exits(3).stderr_has("minimum of 2");
    run(&format!("list {old}")).exits(2).stderr_has("duplicate");
    run(&format!("list {}", group("-1:3", "new"))).exits(2).stderr_has("the minimum \"-1\"");
    run(&format!("list {}", group("0:3", "typo"))).success().stderr_has("does not exist");
    run("scale old --by 1 --yes").success();

    assert_eq!(scene.platform.size("old"), Some([3, 0, 9]));
}

#[test]
fn groups_are_found_with_one_look_at_an_instance_and_other_nodes_are_not_ours() {
    let scene = Scene::<Zonal>::with_old([5, 0, 9]);
    scene.platform.fake.change(|it| it.add_mig("plain", "zones/eu-b", 2, None));
    scene
        .cluster
        .create_all([node("a").provider_id("gce"), node("b").provider_id("gce://shop//b")]);

    let listed = scene.nodegroup("list -v -o json").succeeds().never_prints(TOKEN).json();

    assert_eq!(listed["items"][0]["totalNodes"], 5);
    assert_eq!(listed["items"][1]["size"], json!({"target": 2, "min": 0, "max": null}));
    assert_eq!(scene.platform.fake.calls("instances.get").len(), 2);
    scene.nodegroup("remove-node b --yes").run().exits(3).stderr_has("has no provider");
    scene.nodegroup("scale plain -M 5 --yes").run().exits(3).stderr_has("has no autoscaler");
}

#[test]
fn a_group_of_another_cluster_is_not_deleted() {
    let scene = Scene::<Zonal>::with_old([1, 0, 9]);
    scene.cluster.delete("Node", "old-1");

    let delete = scene.nodegroup(&format!("delete old --yes {}", group("0:9", "old")));

    delete.run().exits(3).stderr_has("no machine of old is a node of this cluster");
}

#[test]
fn an_operation_that_is_done_may_have_failed() {
    let scene = Scene::<Zonal>::with_old([1, 0, 9]);
    scene.platform.fake.change(|it| it.add_mig("plain", "zones/eu-a", 1, None));

    for command in ["scale plain --nodes 2", "remove-node plain-1", "delete plain"] {
        scene.platform.fake.service().next_failure = Some("it is in a backend service");
        scene.nodegroup(&format!("{command} --yes")).run().exits(1).stderr_has("backend service");
        assert!(scene.cluster.exists("Node", "plain-1"));
    }
}

#[test]
fn a_write_whose_answer_is_lost_is_retried_with_the_same_id() {
    let scene = Scene::<Zonal>::with_old([3, 0, 9]);
    let fake = &scene.platform.fake;
    fake.suffer(Mishap { method: DELETE_INSTANCES, refusal: (503, "Try again"), applied: true });

    scene.nodegroup("remove-node old-2 --yes").succeeds();

    let ids: Vec<_> =
        fake.calls(DELETE_INSTANCES).into_iter().map(|it| it.query["requestId"].clone()).collect();
    assert!(ids.len() == 2 && ids[0] == ids[1], "{ids:?}");
    assert_eq!(scene.platform.size("old"), Some([2, 0, 9]));
}

#[test]
fn throttling_is_not_taken_for_a_missing_permission() {
    let scene = Scene::<Zonal>::with_old([1, 0, 9]);
    scene.platform.fake.suffer(Mishap {
        method: "instances.get",
        refusal: THROTTLED,
        applied: false,
    });

    scene.nodegroup("list").succeeds().stdout_has("gce").never_prints("Quota");
}

#[test]
fn a_replacement_that_failed_halfway_does_not_grow_the_group_twice() {
    let scene = Scene::<Zonal>::with_old([2, 0, 9]);
    scene.platform.fake.suffer(Mishap {
        method: DELETE_INSTANCES,
        refusal: (403, "Denied"),
        applied: false,
    });
    let replace = scene.nodegroup("remove-node old-1 --replace --yes");

    replace.clone().run().exits(1).stderr_has("Denied");
    replace.succeeds();

    assert_eq!(scene.platform.machines("old"), ["old-2", "old-3"]);
    assert_eq!(scene.platform.fake.calls(RESIZE).len(), 1);
}

#[test]
fn instances_are_deleted_a_thousand_at_a_time() {
    let scene = Scene::<Zonal>::with_old([1, 0, 2000]);
    scene.platform.fake.service().page_size = 500;
    scene.platform.fake.change(|project| {
        let mig = project.migs.get_mut("old").unwrap();
        let unjoined =
            |n| Instance { name: format!("lost-{n}"), zone: "eu-a".into(), ..Instance::default() };
        mig.instances.extend((0..1001).map(unjoined));
        mig.target = 1002;
    });

    scene.nodegroup("scale old --nodes 1 --yes").succeeds();

    let calls = scene.platform.fake.calls(DELETE_INSTANCES);
    let sizes: Vec<_> =
        calls.iter().map(|it| it.body["instances"].as_array().unwrap().len()).collect();
    assert_eq!((sizes, scene.platform.machines("old")), (vec![1000, 1], vec!["old-1".into()]));
}

#[test]
fn uneven_zones_of_a_regional_group_are_warned_of() {
    let scene = Scene::<Regional>::with_old([1, 0, 9]);
    scene
        .platform
        .fake
        .change(|it| it.migs_of("old").for_each(|(_, mig)| (mig.spread, mig.target) = (true, 5)));
    let plan = |node: &str| scene.nodegroup(&format!("remove-node {node} --dry-run")).succeeds();

    plan("old-2").prints("proactive instance redistribution");
    plan("old-1").never_prints("redistribution");
}

#[test]
fn an_autoscaled_regional_group_grows_only_by_its_minimum_or_with_its_autoscaler_paused() {
    let scene = Scene::<Regional>::with_old([1, 1, 4]);
    scene.platform.fake.change(|project| {
        let autoscaler = project.migs.get_mut("old").and_then(|mig| mig.autoscaler.as_mut());
        autoscaler.unwrap()["autoscalingPolicy"]["mode"] = "ON".into();
    });

    scene.nodegroup("scale old --nodes 2 --yes").run().exits(3).stderr_has("--nodes-min");
    scene.nodegroup("scale old --nodes-min 2 --yes").succeeds();

    assert_eq!(scene.platform.size("old"), Some([2, 2, 4]));

    let autoscaler = || scene.platform.fake.service().project.migs["old"].autoscaler.clone();
    let before = autoscaler();
    scene.nodegroup("remove-node old-1 --replace --yes").succeeds();
    assert_eq!(
        (scene.platform.machines("old"), autoscaler()),
        (vec!["old-2".into(), "old-3".into()], before)
    );
}

#[test]
fn undo_restores_the_autoscaler_exactly() {
    let scene = Scene::<Zonal>::with_old([1, 1, 4]);
    let autoscaler = || scene.platform.fake.service().project.migs["old"].autoscaler.clone();
    let before = autoscaler();
    scene.run_on(&["old-1"], [deployment("slow", 1).pod_annotation(kubelet::STOP_AFTER, "1h")], 1);

    scene.nodegroup("delete old --yes").spawn().expect("evicted").kill().wait();
    assert_ne!(autoscaler(), before);
    scene.nodegroup("drain old --undo --yes").succeeds();

    assert_eq!(autoscaler(), before);
}

#[test]
fn default_credentials_are_used_and_their_lack_names_the_command() {
    let scene = Scene::<Zonal>::with_old([1, 0, 9]);
    let variable = "CLOUDSDK_AUTH_ACCESS_TOKEN";
    let without_token = |arguments| scene.nodegroup(arguments).env_remove(variable);
    let login = "gcloud auth application-default login";

    without_token("list").succeeds().stderr_has(login);
    without_token("delete old --yes").run().exits(3).stderr_has(login);
    let expired = scene.nodegroup("delete old --yes").env(variable, "expired-token").run();
    expired.exits(3).stderr_has(variable).never_prints("expired-token");

    let file = json!({
        "type": "authorized_user",
        "client_id": "id",
        "client_secret": "secret",
        "refresh_token": "refresh",
        "token_uri": format!("{}/token", scene.platform.fake.url()),
    });
    scene
        .cluster
        .home()
        .write(".config/gcloud/application_default_credentials.json", file.to_string());
    without_token("list").succeeds().stdout_has("gce");
}
