//! What is particular to Cluster API.

use serde_json::{Value, json};

use super::stand_in::{DELETE_MARK, DEPLOYMENTS, POOLS, Running};
use super::{Deployments, Pools};
use crate::nodegroup::providers::{Platform, Scene};
use crate::nodegroup::scene::member;
use crate::support::Cluster;
use crate::support::objects::*;
use crate::support::relay::Fault;

#[test]
fn the_groups_may_live_in_another_cluster() {
    let (workload, management) = (Cluster::exclusive(), Cluster::fresh());
    let controller = Running::start(DEPLOYMENTS, management.api(), workload.api());
    controller.change(|it| _ = it.api.create(DEPLOYMENTS.sized_group("old", [3, 1, 4])));
    management.create(DEPLOYMENTS.bare_group("theirs").set("/spec/clusterName", "staging"));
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
    assert_eq!(management.names("Machine"), ["old-1", "old-3"]);
    nodegroup("delete old --yes").succeeds();

    assert_eq!(management.names("MachineDeployment"), ["theirs"]);
    assert_eq!(workload.names("Node"), ["spare-1"]);
}

#[test]
fn a_namesake_cluster_with_other_machines_is_left_alone() {
    let scene = Scene::<Deployments>::with_old([1, 0, 4]);
    scene.cluster.patch("Machine", "old-1", json!({"spec": {"providerID": "example://elsewhere"}}));

    scene.nodegroup("delete old --yes").run().exits(3).stderr_has("are not in this cluster");
}

#[test]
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
    refused("Machine", "old-1", ("annotations", "cluster.x-k8s.io/paused"), remove, "is paused");
    refused("Machine", "old-2", ("annotations", DELETE_MARK), remove, "might go instead");

    scene.cluster.patch_status(kind, "old", json!({"replicas": 3, "upToDateReplicas": 1}));
    scene.nodegroup("remove-node old-1 --yes").run().exits(3).stderr_has("rollout");
    assert!(scene.cluster.writes().is_empty());
}

#[test]
fn a_paused_cluster_blocks_before_the_drain_and_after_it() {
    let scene = Scene::<Deployments>::with_old([2, 0, 4]);
    scene.cluster.install_crd("cluster.x-k8s.io/v1beta2", "Cluster");
    scene.cluster.create(object("cluster.x-k8s.io/v1beta2", "Cluster", "prod"));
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
fn a_deployment_whose_rollouts_are_paused_still_scales() {
    let scene = Scene::<Deployments>::with_old([1, 0, 4]);
    scene.cluster.patch("MachineDeployment", "old", json!({"spec": {"paused": true}}));

    scene.nodegroup("scale old -N 2 --yes").succeeds();

    assert_eq!(scene.platform.machines("old"), ["old-1", "old-2"]);
}

#[test]
fn a_missing_right_in_the_management_cluster_blocks() {
    let scene = Scene::<Deployments>::with_old([2, 0, 4]);
    let user = scene.cluster.tenant();
    scene.cluster.grant_everywhere(&user, [rule("get list watch", "*", "*"), rule("*", "", "*")]);

    let refused = scene.nodegroup("remove-node old-1 --yes").user(&user).run().exits(3);

    refused.stderr_has("in the management cluster, you may not patch machines");
}

#[test]
fn the_mark_is_taken_back_when_the_size_cannot_fall() {
    let scene = Scene::<Deployments>::with_old([2, 0, 4]);
    let relay = scene.cluster.relay(|request| match request.is("PATCH", "/machinedeployments/") {
        true => Fault::status(403),
        false => Fault::Pass,
    });

    scene.nodegroup("remove-node old-1 --yes").via(&relay).run().exits(1);

    assert!(
        scene.cluster.get("Machine", "old-1")["metadata"]["annotations"][DELETE_MARK].is_null()
    );
    assert_eq!(scene.cluster.writes().iter().filter(|it| it.resource == "machines").count(), 2);
    assert_eq!(scene.platform.size("old"), Some([2, 0, 4]));
}

#[test]
fn a_pool_without_machines_offers_no_choice() {
    let scene = Scene::<Pools>::with_old([1, 0, 1]);
    let ids = ["example://bare-1", "example://bare-2"];
    scene
        .cluster
        .create(POOLS.sized_group("bare", [2, 0, 4]).set("/spec/providerIDList", json!(ids)));
    scene
        .cluster
        .create_all([node("bare-1").provider_id(ids[0]), node("bare-2").provider_id(ids[1])]);

    scene.nodegroup("remove-node bare-1 --yes").run().exits(3).stderr_has("offers no choice");
    scene.nodegroup("scale bare --nodes 0 --dry-run").succeeds();
    scene.nodegroup("delete bare --yes").succeeds();

    assert_eq!(scene.cluster.names("Node"), ["old-1", "spare-1"]);
}
