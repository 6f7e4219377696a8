//! What is particular to Cluster API.

use serde_json::{Value, json};

use super::{Deployments, Pools};
use crate::nodegroup::providers::{Platform, Scene};
use crate::nodegroup::scene::{member, nodes_where};
use crate::support::controllers::capi::{self, CLUSTER_NAME, DELETE_MARK};
use crate::support::objects::*;
use crate::support::relay::Fault;
use crate::support::{Cluster, wait};

#[test]
#[ignore = "needs root, for a real controller"]
fn the_groups_may_live_in_another_cluster() {
    let (workload, management) = (Cluster::exclusive(), Cluster::fresh());
    let controller = capi::start(&management, workload.api());
    let platform = Deployments { controller, workload: workload.api() };
    platform.add_group("old", [3, 1, 4]);
    let theirs = capi::machine_deployment(&management, "theirs", 0);
    management.create(
        theirs
            .set("/spec/clusterName", "staging")
            .set("/spec/template/spec/clusterName", "staging"),
    );
    workload.create(member("spare-1"));
    workload.home().write("management", management.kubeconfig().to_string());
    let nodegroup = |arguments: &str| {
        let flags = "--management-kubeconfig management --management-context test";
        workload.kubectl(&format!("nodegroup {arguments} {flags}"))
    };

    workload
        .kubectl("nodegroup delete old --yes")
        .run()
        .exits(3)
        .stderr_has("--management-context");
    workload.kubectl("nodegroup list --management-context tset").run().exits(2).stderr_has("tset");
    nodegroup("list").succeeds().stdout_has("old").never_prints("theirs");
    nodegroup("remove-node old-2 --yes").succeeds();
    assert_eq!(platform.machines("old"), ["old-1", "old-3"]);
    nodegroup("delete old --yes").succeeds();

    assert_eq!(management.names("MachineDeployment"), ["theirs"]);
    assert_eq!(workload.names("Node"), ["spare-1"]);
}

#[test]
#[ignore = "needs root, for a real controller"]
fn a_namesake_cluster_with_other_machines_is_left_alone() {
    let scene = Scene::<Deployments>::with_old([0, 0, 4]);
    let stranger =
        node("stranger").provider_id("example://elsewhere").annotation(CLUSTER_NAME, "prod");
    scene.cluster.create(stranger.annotation("cluster.x-k8s.io/cluster-namespace", "apps"));

    scene.nodegroup("delete old --yes").run().exits(3).stderr_has("are not in this cluster");
}

/// Gives `old` the template `v2`, and waits until its Machines count as outdated.
fn upgrade(scene: &Scene<Deployments>, strategy: &str) {
    let machine = json!({"infrastructureRef": capi::create_template(&scene.cluster, "v2")});
    let strategy = json!({"type": strategy, "rollingUpdate": null});
    let spec = json!({"template": {"spec": machine}, "rollout": {"strategy": strategy}});
    scene.cluster.patch("MachineDeployment", "old", json!({"spec": spec}));
    wait::until("the Machines to be outdated", || {
        let nodes =
            scene.nodegroup("describe old -o json").succeeds().json()["items"][0]["nodes"].take();
        nodes.as_array().is_some_and(|nodes| nodes.iter().all(|node| node["outdated"] == true))
    });
}

#[test]
#[ignore = "needs root, for a real controller"]
fn a_rolling_update_is_left_to_cluster_api() {
    let scene = Scene::<Deployments>::with_old([2, 0, 4]);
    scene.platform.hold_boots(true);
    upgrade(&scene, "RollingUpdate");

    for command in ["remove-node old-1", "remove-node old-1 --replace", "roll old"] {
        scene.nodegroup(&format!("{command} --yes")).run().exits(3).stderr_has("rollout");
    }
    assert!(scene.cluster.writes().is_empty());
}

#[test]
#[ignore = "needs root, for a real controller"]
fn under_on_delete_replacing_the_machines_is_the_rollout() {
    let scene = Scene::<Deployments>::with_old([3, 0, 4]);
    upgrade(&scene, "OnDelete");

    scene.nodegroup("remove-node old-1 --replace --yes").succeeds();
    scene.nodegroup("remove-node old-4 --yes").run().exits(3).stderr_has("several templates");
    scene.nodegroup("roll old --outdated --yes").succeeds();

    let upgraded = nodes_where(&scene.cluster, |node| node["metadata"]["labels"]["image"] == "v2");
    assert_eq!(upgraded, ["old-4", "old-5", "old-6"]);
    assert_eq!(scene.platform.machines("old"), upgraded);
    scene.nodegroup("roll old --outdated --yes").succeeds().stderr_has("nothing to replace");
}

#[test]
#[ignore = "needs root, for a real controller"]
fn a_count_of_up_to_date_machines_that_lags_is_no_rollout() {
    let scene = Scene::<Deployments>::with_old([2, 0, 4]);

    for node in ["old-1", "old-2"] {
        scene.cluster.patch_status("MachineDeployment", "old", json!({"upToDateReplicas": 1}));
        scene.nodegroup(&format!("remove-node {node} --replace --yes")).succeeds();
    }

    assert_eq!(scene.platform.machines("old"), ["old-3", "old-4"]);
}

#[test]
#[ignore = "needs root, for a real controller"]
fn a_count_that_is_not_ours_to_raise_is_kept_by_replacing_afterwards() {
    let scene = Scene::<Deployments>::with_old([2, 0, 4]);
    let managed = json!({"cluster.x-k8s.io/replicas-managed-by": "someone"});
    scene.cluster.patch("MachineDeployment", "old", json!({"metadata": {"annotations": managed}}));

    scene.nodegroup("roll old --yes").run().exits(3).stderr_has("something else owns");
    scene
        .nodegroup("remove-node old-1 --replace --yes")
        .succeeds()
        .stderr_has("only after the drain");

    assert_eq!(scene.cluster.names("Node"), ["old-2", "old-3", "spare-1"]);
    assert!(scene.cluster.writes().iter().all(|it| it.resource != "machinedeployments"));
}

#[test]
#[ignore = "needs root, for a real controller"]
fn whatever_would_defeat_the_change_blocks_it() {
    let scene = Scene::<Deployments>::with_old([3, 0, 4]);
    let refused = |kind: &str, name: &str, pointer: (&str, &str), command: &str, why: &str| {
        let set = |value: Value| json!({"metadata": {pointer.0: {pointer.1: value}}});
        scene.cluster.patch(kind, name, set("true".into()));
        scene.nodegroup(&format!("{command} --yes")).run().exits(3).stderr_has(why);
        scene.cluster.patch(kind, name, set(Value::Null));
    };
    let (kind, remove) = ("MachineDeployment", "remove-node old-1");
    let managed = ("annotations", "cluster.x-k8s.io/replicas-managed-by");
    refused(kind, "old", managed, "scale old -N 4", "something else owns");
    refused(kind, "old", ("labels", "topology.cluster.x-k8s.io/owned"), "delete old", "topology");
    refused(kind, "old", ("annotations", "cluster.x-k8s.io/paused"), remove, "is paused");
    refused(
        "Machine",
        &scene.platform.machine("old-1"),
        ("annotations", "cluster.x-k8s.io/paused"),
        remove,
        "is paused",
    );
    refused(
        "Machine",
        &scene.platform.machine("old-2"),
        ("annotations", DELETE_MARK),
        remove,
        "might go instead",
    );
    assert!(scene.cluster.writes().is_empty());
}

#[test]
#[ignore = "needs root, for a real controller"]
fn a_paused_cluster_blocks_before_the_drain_and_after_it() {
    let scene = Scene::<Deployments>::with_old([2, 0, 4]);
    scene.run_on(&["old-1"], [deployment("web", 1)], 1);
    let api = scene.cluster.api();
    let pause = move |paused| _ = api.patch("Cluster", "prod", json!({"spec": {"paused": paused}}));

    pause(true);
    for command in ["delete old --yes", "scale old -N 3 --yes", "remove-node old-1 --yes"] {
        scene.nodegroup(command).run().exits(3).stderr_has("/prod is paused");
    }
    pause(false);
    let relay = scene.before_evicting(move |_| pause(true));
    scene.nodegroup("remove-node old-1 --yes").via(&relay).run().exits(1).stderr_has("is paused");

    assert_eq!(scene.platform.size("old"), Some([2, 0, 4]));
}

#[test]
#[ignore = "needs root, for a real controller"]
fn a_deployment_whose_rollouts_are_paused_still_scales() {
    let scene = Scene::<Deployments>::with_old([1, 0, 4]);
    scene.cluster.patch("MachineDeployment", "old", json!({"spec": {"paused": true}}));

    scene.nodegroup("scale old -N 2 --yes").succeeds();

    assert_eq!(scene.platform.machines("old"), ["old-1", "old-2"]);
}

#[test]
#[ignore = "needs root, for a real controller"]
fn a_missing_right_in_the_management_cluster_blocks() {
    let scene = Scene::<Deployments>::with_old([2, 0, 4]);
    let user = scene.cluster.tenant();
    scene.cluster.grant_everywhere(&user, [rule("get list watch", "*", "*"), rule("*", "", "*")]);

    let refused = scene.nodegroup("remove-node old-1 --yes").user(&user).run().exits(3);

    refused.stderr_has("in the management cluster, you may not patch machines");
}

#[test]
#[ignore = "needs root, for a real controller"]
fn the_mark_is_taken_back_when_the_size_cannot_fall() {
    let scene = Scene::<Deployments>::with_old([2, 0, 4]);
    let relay = scene.cluster.relay(|request| match request.is("PATCH", "/machinedeployments/") {
        true => Fault::status(403),
        false => Fault::Pass,
    });

    scene.nodegroup("remove-node old-1 --yes").via(&relay).run().exits(1);

    assert!(
        scene.cluster.get("Machine", &scene.platform.machine("old-1"))["metadata"]["annotations"]
            [DELETE_MARK]
            .is_null()
    );
    assert_eq!(scene.cluster.writes().iter().filter(|it| it.resource == "machines").count(), 2);
    assert_eq!(scene.platform.size("old"), Some([2, 0, 4]));
}

#[test]
#[ignore = "needs root, for a real controller"]
fn a_pool_without_machines_offers_no_choice() {
    let scene = Scene::<Pools>::with_old([1, 0, 1]);
    let ids = ["example://bare-1", "example://bare-2"];
    scene.cluster.create(capi::machine_pool(&scene.cluster, "bare", 2, Some(&ids)));
    scene
        .cluster
        .create_all([node("bare-1").provider_id(ids[0]), node("bare-2").provider_id(ids[1])]);
    scene.cluster.wait_for("MachinePool", "bare", |pool| pool["spec"]["providerIDList"].is_array());

    scene.nodegroup("remove-node bare-1 --yes").run().exits(3).stderr_has("offers no choice");
    scene.nodegroup("scale bare --nodes 0 --dry-run").succeeds();
    scene.nodegroup("delete bare --yes").succeeds();

    assert_eq!(scene.cluster.names("Node"), ["old-1", "spare-1"]);
}
