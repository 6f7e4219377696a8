//! Finding groups: `list` and `describe`.

use serde_json::json;

use super::scene::*;
use crate::support::Cluster;
use crate::support::home::Home;
use crate::support::objects::*;

#[test]
fn groups_are_listed_with_what_is_requested_of_them() {
    let cluster = Cluster::exclusive();
    let gpu = |name, zone| {
        member(name)
            .label("alpha.eksctl.io/nodegroup-name", "gpu")
            .label("topology.kubernetes.io/zone", zone)
            .label("node.kubernetes.io/instance-type", "p4d.24xlarge")
            .set("/status/nodeInfo/kubeletVersion", "v1.34.1")
            .gpus(8)
    };
    let resources = json!({"limits": {"cpu": "2500m", "memory": "8Gi", "nvidia.com/gpu": "3"}});
    cluster.create_all([
        gpu("gpu-1", "a"),
        gpu("gpu-2", "b"),
        node("k").label("karpenter.sh/nodepool", "spot").label(POOL, "gpu"),
        node("z").label("agentpool", "system").label("team", "red"),
        node("o").annotation("oci.oraclecloud.com/node-pool-id", "ocid1"),
        node("stray"),
        pod("train").on_node("gpu-1").set("/spec/containers/0/resources", resources),
    ]);
    cluster.kill_node("gpu-2");

    insta::assert_snapshot!(cluster.kubectl("nodegroup list").run(), @r"
    --- stdout
    NAME     PROVIDER    READY   TYPES          ZONES    VERSIONS   CPU       MEMORY      GPUS   AGE
    gpu      eks         1/2     p4d.24xlarge   a,b      v1.34.1    2.5/128   8Gi/512Gi   3/16   [time]
    ocid1    oci         1/1     <none>         <none>   <none>     0/64      0/256Gi     0/0    [time]
    spot     karpenter   1/1     <none>         <none>   <none>     0/64      0/256Gi     0/0    [time]
    system   aks         1/1     <none>         <none>   <none>     0/64      0/256Gi     0/0    [time]
    <none>   <none>      1/1     <none>         <none>   <none>     0/64      0/256Gi     0/0    [time]
    --- stderr
    Warning: no group has 1 node: stray
      Hint: check judges them too, and drain takes node/NAME
    --- exit 0
    ");
    let listed = cluster.kubectl("nodegroup get gpu --no-cloud -o json").succeeds().json();
    assert_eq!(listed["items"][0]["requested"]["nvidia.com/gpu"], 3);
    let by_team = cluster.kubectl("nodegroup list --group-label team -o json").succeeds().json();
    assert_eq!(
        (by_team["items"].as_array().unwrap().len(), &by_team["items"][0]["name"]),
        (1, &json!("red"))
    );
    assert!(cluster.writes().is_empty());
}

#[test]
fn a_name_must_mean_exactly_one_group() {
    let cluster = Cluster::exclusive();
    cluster.create_all([member("workers-1"), node("k").label("karpenter.sh/nodepool", "workers")]);

    cluster
        .kubectl("nodegroup drain workers --yes")
        .run()
        .exits(2)
        .stderr_has("eks/workers or karpenter/workers");
    cluster
        .kubectl("nodegroup drain wrokers --yes")
        .run()
        .exits(1)
        .stderr_has("did you mean workers?");
    cluster.kubectl("nodegroup drain gone --ignore-not-found --yes").succeeds();
    cluster.kubectl("nodegroup drain -l no=match --yes").succeeds().stderr_has("No node matches");
    for flags in ["", "--no-cloud"] {
        let typo = cluster
            .kubectl(&format!("nodegroup drain eks/workers --cluster tset --yes {flags}"))
            .run();
        assert_ne!(typo.stderr_has("tset").code, 0);
    }
    assert!(cluster.writes().is_empty());

    cluster.kubectl("nodegroup drain --name karpenter/workers --yes").succeeds();
    assert_eq!(cordoned(&cluster), ["k"]);
}

#[test]
fn bad_usage_is_explained() {
    let home = Home::new();
    let refused = |arguments: &str| home.kubectl(&format!("nodegroup {arguments}")).run().exits(2);
    refused("drain -n old").stderr_has("--name");
    refused("drain").stderr_has("required");
    refused("drain old -l a=b").stderr_has("cannot be used with");
    refused("drain old --max-unavailable 0").stderr_has("nothing would ever move");
    refused("drain old --parallel 120%").stderr_has("a share such as 25%");
}

#[test]
fn describe_shows_the_nodes_and_what_would_block_a_drain() {
    let cluster = old_and_new([pod("debug").on_node("old-1")], 1);

    insta::assert_snapshot!(cluster.kubectl("nodegroup describe old").run(), @r"
    --- stdout
    NAME   PROVIDER   READY   TYPES    ZONES    VERSIONS   CPU     MEMORY    GPUS   AGE
    old    eks        2/2     <none>   <none>   <none>     0/128   0/512Gi   0/0    [time]

    NODE    STATUS   PODS   TYPE     ZONE     VERSION   CPU    MEMORY    GPUS   AGE
    old-1   Ready    1      <none>   <none>   <none>    0/64   0/256Gi   0/0    [time]
    old-2   Ready    0      <none>   <none>   <none>    0/64   0/256Gi   0/0    [time]

    NAMESPACE   WORKLOAD    PODS     ON NODES   PACED BY   ROUNDS
    apps        Pod/debug   1 of 1   old-1      <none>     1

    DRAIN
    Blocked: no controller would bring back 1 pod: apps/debug
      Hint: pass --force to evict them for good
    --- exit 0
    ");
    let described = cluster.kubectl("nodegroup describe new -o json").succeeds().json();
    assert_eq!(described["items"][0]["nodes"][0]["name"], "new-1");
    assert_eq!(described["items"][0]["blockers"], json!([]));
}
