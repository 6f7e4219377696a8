//! Uninstalling, with a mishap on the way.

use super::fixtures::*;
use crate::faults::{self, Trial};
use crate::support::api::Api;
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
fn node_cleanup() {
    faults::survives(|cluster| {
        nodes(cluster, 2);
        let agent = daemon_set("agent").pod_annotation(kubelet::STOP_AFTER, "300ms");
        install(cluster, &[account("agent"), agent.pod_set("/spec/serviceAccountName", "agent")]);
        cluster.wait_for_ready_pods(2);
        let helpers = |api: &Api| {
            let pods = api.list("Pod").into_iter();
            pods.filter(|pod| pod["metadata"]["labels"]["teardown/helper"].is_string()).count()
        };
        let flags = "-f addon.yaml --yes --node-cleanup daemonset/agent --cleanup-env CLEAN=1";
        Trial::new(uninstall(cluster, flags))
            .throughout(move |api| {
                let has_rights = api.exists("ServiceAccount", "agent");
                assert!(has_rights || helpers(api) == 0, "a helper outlived its account");
            })
            .after_exit(move |api| assert_eq!(helpers(api), 0, "a helper is left running"))
    });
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
