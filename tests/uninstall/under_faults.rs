//! Uninstalling, with a mishap on the way.

use super::fixtures::*;
use super::restore::as_installed;
use super::submariner;
use crate::faults::{self, Trial};
use crate::support::api::{Api, has_condition};
use crate::support::kubelet;
use crate::support::objects::*;

#[test]
fn a_release_with_hooks_and_run_time_objects() {
    faults::survives(|cluster| {
        nodes(cluster, 1);
        cluster.install(widget_crd());
        let mut templates = operator("apps");
        templates.extend([
            widget("main"),
            claim("data"),
            hook(job("drain"), "pre-delete"),
            hook(job("report"), "post-delete"),
        ]);
        release(cluster, &templates);
        let pod = cluster.wait_for_ready_pods(1).remove(0);
        cluster.create_all([
            webhooks("made", [webhook("apps", "operator")]),
            object("coordination.k8s.io/v1", "Lease", "leader")
                .set("/spec/holderIdentity", name_of(&pod)),
            widget("users"),
        ]);
        Trial::new(uninstall(cluster, "addon --yes --ignore-not-found --concurrency 2"))
    });
}

#[test]
fn manifests_with_a_crd_and_a_claim_that_must_be_released() {
    faults::survives(|cluster| {
        nodes(cluster, 1);
        let set = stateful_set("db", 1)
            .set("/spec/volumeClaimTemplates/0", claim("data"))
            .set("/spec/persistentVolumeClaimRetentionPolicy/whenDeleted", "Delete");
        install(cluster, &[operator("apps"), vec![widget_crd(), widget("main"), set]].concat());
        cluster.create(widget("users"));
        cluster.wait_for_ready_pods(1);
        cluster.wait_for("PersistentVolumeClaim", "data-db-0", |claim| {
            claim["metadata"]["ownerReferences"].is_array()
        });
        let api = cluster.api();
        Trial::new(uninstall(cluster, "-f addon.yaml --yes --delete-custom-resources"))
            .also_comparing(move || {
                let claim = api.get("PersistentVolumeClaim", "data-db-0");
                assert!(!is_terminating(&claim));
                vec![claim["metadata"]["ownerReferences"].to_string()]
            })
    });
}

#[test]
fn a_selector() {
    faults::survives(|cluster| {
        nodes(cluster, 1);
        let labelled = operator("apps").into_iter().map(|it| it.label("app", "operator"));
        cluster.create_all(labelled.chain([config_map("bystander")]));
        cluster.create(webhooks("made", [webhook("apps", "operator")]));
        cluster.wait_for_ready_pods(1);
        Trial::new(uninstall(cluster, "-l app=operator --yes --concurrency 8"))
    });
}

#[test]
fn node_cleanup() {
    faults::survives(|cluster| {
        nodes(cluster, 2);
        let agent = daemon_set("agent").pod_annotation(kubelet::STOP_AFTER, "300ms");
        install(cluster, &[account("agent"), agent.pod_set("/spec/serviceAccountName", "agent")]);
        cluster.wait_for_ready_pods(2);
        let flags = "-f addon.yaml --yes --node-cleanup daemonset/agent --cleanup-env CLEAN=1";
        leaving_no_helper(Trial::new(uninstall(cluster, flags)), cluster.api(), "agent")
    });
}

#[test]
fn a_recipe_in_a_dead_operators_place() {
    faults::survives(|cluster| {
        submariner::add_marks(cluster);
        let home = submariner::install_submariner(cluster, 0, "0.18.1");
        let system = cluster.within("kube-system");
        let marks = move || {
            let (dns, node) = (system.get("ConfigMap", "coredns"), system.get("Node", "node-1"));
            vec![dns["data"].to_string(), node["metadata"]["labels"].to_string()]
        };
        let trial = Trial::new(uninstall(cluster, "submariner --yes --ignore-not-found"));
        leaving_no_helper(trial.also_comparing(marks), home, "submariner-agents")
    });
}

#[test]
fn a_restore() {
    faults::survives(|cluster| {
        nodes(cluster, 1);
        let own = webhooks("own", [webhook("apps", "operator")]);
        release(cluster, &[operator("apps"), vec![widget_crd(), own, job("migrate")]].concat());
        cluster.install(widget_crd());
        let owner = cluster.get("ServiceAccount", "operator");
        let shared = webhooks("shared", [webhook("apps", "operator"), webhook("apps", "other")]);
        let dependents =
            [secret("login").set("/stringData/key", "value"), claim("data"), account("helper")];
        cluster.create_all(
            dependents.map(|it| it.owned_by(&owner)).into_iter().chain([widget("users"), shared]),
        );
        cluster.wait_for("Job", "migrate", |job| has_condition(job, "Complete"));
        cluster.wait_for_ready_pods(1);
        let kinds = ["ServiceAccount", "PersistentVolumeClaim", "Widget", "Service", WEBHOOKS];
        let (api, before) = (cluster.api(), as_installed(cluster, &kinds));
        uninstall(cluster, "addon --yes --delete-custom-resources").succeeds();
        Trial::new(uninstall(cluster, "restore --yes --concurrency 4"))
            .also_comparing(move || {
                assert_eq!(as_installed(&api, &kinds), before);
                let (job, login) = (api.get("Job", "migrate"), api.get("Secret", "login"));
                assert!(has_condition(&job, "Complete") && job["spec"]["suspend"] == false);
                vec![
                    login["data"].to_string(),
                    login["metadata"]["ownerReferences"][0]["name"].to_string(),
                ]
            })
            .throughout(|api| {
                let pods = api.names("Pod");
                assert!(!pods.iter().any(|name| name.starts_with("migrate")), "the job ran again");
            })
    });
}

/// The helpers' pods run in `home` as `account`.
fn leaving_no_helper(trial: Trial, home: Api, account: &'static str) -> Trial {
    let helpers = |api: &Api| {
        let pods = api.list_everywhere("Pod").into_iter();
        pods.filter(|pod| pod["metadata"]["labels"]["teardown/helper"].is_string()).count()
    };
    trial
        .throughout(move |api| {
            let has_rights = home.exists("ServiceAccount", account);
            assert!(has_rights || helpers(api) == 0, "a helper outlived its account");
        })
        .after_exit(move |api| assert_eq!(helpers(api), 0, "a helper is left running"))
}

#[test]
fn the_doctors_fixes() {
    faults::survives(|cluster| {
        cluster.create_all([
            service("restarting"),
            webhooks("dead", [webhook("apps", "absent")]),
            webhooks("mixed", [webhook("apps", "absent"), webhook("apps", "restarting")]),
            secret("held").finalizer(FINALIZER),
        ]);
        cluster.delete("Secret", "held");
        let api = cluster.api();
        Trial::new(uninstall(cluster, "doctor --fix --yes --stuck-after=0 --remove-finalizers"))
            .also_comparing(move || vec![api.get(WEBHOOKS, "mixed")["webhooks"].to_string()])
    });
}
