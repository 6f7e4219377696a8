//! Exit 0 is true: nothing has come back, and no target or flag was left undone.

use std::sync::Once;

use serde_json::json;

use super::fixtures::*;
use crate::support::objects::*;
use crate::support::relay::Fault;
use crate::support::{Cluster, kubelet, wait};

#[test]
fn an_aggregated_role_goes_before_its_parts() {
    let cluster = Cluster::exclusive();
    let gathering = |name: &str| {
        let rule = json!({"clusterRoleSelectors": [{"matchLabels": {"into": name}}]});
        object("rbac.authorization.k8s.io/v1", "ClusterRole", name).set("/aggregationRule", rule)
    };
    let part = role("ClusterRole", "a-part", vec![rule("get", "", "pods")]).label("into", "b-edit");
    install(&cluster, &[part, gathering("b-edit").label("into", "c-admin"), gathering("c-admin")]);
    cluster.wait_for("ClusterRole", "c-admin", |role| role["rules"][0].is_object());

    uninstall(&cluster, "-f addon.yaml --yes").succeeds();

    assert_order(
        &cluster,
        &[
            "delete clusterroles/c-admin",
            "delete clusterroles/b-edit",
            "delete clusterroles/a-part",
        ],
    );
}

#[test]
fn what_comes_back_fails_the_run_and_keeps_the_record() {
    let cluster = Cluster::exclusive();
    release(&cluster, &[config_map("settings")]);
    let mut copy = cluster.get("ConfigMap", "settings");
    copy["metadata"]["resourceVersion"].take();
    let (api, once) = (cluster.api(), Once::new());
    let relay = cluster.relay(move |_| {
        if !api.exists("ConfigMap", "settings") {
            once.call_once(|| _ = api.create(copy.clone()));
        }
        Fault::Pass
    });

    uninstall(&cluster, "addon --yes")
        .via(&relay)
        .run()
        .exits(1)
        .stderr_has("made ConfigMap apps/settings again");
    assert_eq!(releases(&cluster), "addon");

    uninstall(&cluster, "addon --yes").succeeds();
}

#[test]
fn a_hook_that_is_deleted_has_not_run() {
    let cluster = Cluster::exclusive();
    nodes(&cluster, 1);
    let endless = job("drain").pod_annotation(kubelet::KEEP_RUNNING, "true");
    release(&cluster, &[config_map("settings"), hook(endless, "pre-delete")]);

    let mut run = uninstall(&cluster, "addon --yes").spawn();
    wait::until("the hook", || cluster.names("Pod").len() == 1);
    cluster.delete("Job", "drain");

    run.wait().exits(1).stderr_has("was deleted before it had finished");
    assert!(cluster.exists("ConfigMap", "settings"));
}

#[test]
fn a_hook_blocks_only_if_its_rights_reach_what_is_kept() {
    for (resources, code) in [(("", "secrets"), 0), ((GROUP, "widgets"), 3)] {
        let cluster = Cluster::exclusive();
        let subject = json!({"kind": "ServiceAccount", "name": "tidy", "namespace": "apps"});
        let hooks = [
            job("tidy").pod_set("/spec/serviceAccountName", "tidy"),
            role("Role", "tidy", vec![rule("delete", resources.0, resources.1)]),
            binding("Role", "tidy", subject),
        ];
        release(&cluster, &[&hooks.map(|it| hook(it, "pre-delete"))[..], &[widget_crd()]].concat());
        wait::until("the kind", || {
            cluster
                .kubectl("wait --for condition=Established crd --all")
                .run()
                .stdout
                .contains("met")
        });
        cluster.create(widget("users"));

        uninstall(&cluster, "addon --keep-crds --dry-run").run().exits(code);
    }
}

#[test]
fn a_target_that_would_stay_is_refused_but_a_rerun_is_not() {
    let cluster = Cluster::exclusive();
    install(&cluster, &[claim("data")]);
    uninstall(&cluster, "-f addon.yaml --yes").run().exits(3).stderr_has("--delete-data");

    cluster.home().write("addon.yaml", yaml([&claim("data"), &config_map("gone")]));
    uninstall(&cluster, "-f addon.yaml --yes").succeeds().stderr_has("Nothing to remove");
}

#[test]
fn delete_namespace_is_obeyed_for_any_source_but_never_for_a_stranger() {
    let cluster = Cluster::exclusive();
    cluster.home().write("addon.yaml", yaml([&config_map("settings")]));
    for (name, source) in [("by-file", "-f addon.yaml"), ("by-label", "-l app=gizmo")] {
        let inside = cluster.create_namespace(name);
        let command = uninstall(&cluster, &format!("{source} -n {name} --delete-namespace --yes"));
        command.clone().run().exits(3).stderr_has("nothing of the add-on is in");

        inside.create(config_map("settings").label("app", "gizmo"));
        command.succeeds();
        assert!(!cluster.exists("Namespace", name));
    }
}

#[test]
fn delete_custom_resources_is_obeyed_under_a_crd_that_helm_keeps() {
    let cluster = Cluster::exclusive();
    release(&cluster, &[widget_crd().annotation("helm.sh/resource-policy", "keep")]);
    cluster.kubectl("wait --for condition=Established crd --all").succeeds();
    cluster.create(widget("users"));

    uninstall(&cluster, "addon --delete-custom-resources --yes").succeeds();

    assert!(cluster.names("Widget").is_empty());
}

#[test]
fn an_object_whose_helm_marks_were_taken_off_stays() {
    let cluster = Cluster::exclusive();
    release(&cluster, &[config_map("adopted"), config_map("settings")]);
    cluster.kubectl("annotate configmap adopted meta.helm.sh/release-name-").succeeds();

    let report = uninstall(&cluster, "addon --purge --yes -o json").succeeds().json();

    assert_eq!(kept(&report), ["ConfigMap adopted"]);
}
