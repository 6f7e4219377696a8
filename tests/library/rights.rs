//! Rights are checked before the first change.

use serde_json::json;

use crate::classic::{assert_empty, stock_cluster};
use crate::support::Cluster;
use crate::support::objects::*;

#[test]
fn a_missing_right_blocks_everything() {
    let cluster = Cluster::shared();
    stock_cluster(&cluster, 1);
    let tenant = cluster.tenant();
    cluster.grant(&tenant, [rule("list", "*", "*"), rule("delete", "", "services")]);

    for flag in ["--yes", "--dry-run"] {
        cluster
            .kubectl("tfclean")
            .arg(flag)
            .user(&tenant)
            .run()
            .exits(3)
            .stderr_has("you may not delete replicationcontrollers");
    }
    assert!(cluster.writes().is_empty());
}

#[test]
fn rights_on_named_objects_in_one_namespace_are_enough() {
    let cluster = Cluster::shared();
    stock_cluster(&cluster, 1);
    let tenant = cluster.tenant();
    let mut by_name = rule("get delete", "", "services replicationcontrollers");
    by_name["resourceNames"] = json!(["tf-worker0"]);
    cluster.grant(&tenant, [rule("list", "", "pods services replicationcontrollers"), by_name]);

    let command = cluster.kubectl("tfclean --yes").user(&tenant);
    let flag = "--delete-unseen=secrets,configmaps";
    command.clone().succeeds().stderr_has(flag);
    assert!(cluster.writes().is_empty());
    command.arg(flag).succeeds().stderr_has("you may not list deployments.apps");

    assert_empty(&cluster);
}

#[test]
fn a_sweep_keeps_what_the_user_may_not_delete() {
    let cluster = Cluster::exclusive();
    let others: Vec<_> = (0..9).map(|index| cluster.extra_namespace(&index.to_string())).collect();
    for api in others.iter().chain([&cluster.api()]) {
        api.create(service("tf-ps0"));
    }
    let tenant = cluster.tenant();
    cluster.grant_everywhere(&tenant, [rule("list watch", "*", "*")]);
    cluster.grant(&tenant, [rule("delete", "", "services")]);

    let report =
        cluster.kubectl("tfclean -A --running --yes -o json").user(&tenant).succeeds().json();

    assert_eq!(report["kept"].as_array().unwrap().len(), 9);
    assert_eq!(report["kept"][0]["reason"], "you may not delete services in namespace apps-0");
    assert!(!cluster.exists("Service", "tf-ps0"));
    assert_eq!(cluster.writes().len(), 1);
}
