//! Removing a GitOps tool leaves what it has deployed.

use serde_json::json;

use super::fixtures::*;
use crate::support::controllers::flux;
use crate::support::objects::*;
use crate::support::{Cluster, wait};

const PART_OF: &str = "app.kubernetes.io/part-of";
const KUSTOMIZE: &str = "kustomize.toolkit.fluxcd.io";

fn deployed_by_flux(object: Object) -> Object {
    object
        .label(&format!("{KUSTOMIZE}/name"), "all")
        .label(&format!("{KUSTOMIZE}/namespace"), "apps")
}

/// Flux has deployed `shop`, and itself.
fn with_flux() -> (Cluster, flux::Flux) {
    let cluster = Cluster::exclusive();
    nodes(&cluster, 1);
    let controller = flux::start(&cluster);
    cluster.kubectl(&format!("label crd --all {PART_OF}=flux")).succeeds();
    let parts = [deployment("kustomize-controller", 1).label(PART_OF, "flux"), config_map("shop")];
    cluster.create_all(parts.map(deployed_by_flux));
    cluster.wait_for_ready_pods(1);
    let spec = json!({"interval": "10m", "prune": true, "sourceRef": {"kind": "GitRepository", "name": "all"}});
    cluster.create(object(&format!("{KUSTOMIZE}/v1"), "Kustomization", "all").set("/spec", spec));
    cluster.wait_for("Kustomization", "all", |it| it["status"]["conditions"].is_array());
    let entries = json!([{"id": "apps_shop__ConfigMap", "v": "v1"}]);
    cluster.patch_status("Kustomization", "all", json!({"inventory": {"entries": entries}}));
    (cluster, controller)
}

#[test]
#[ignore = "needs root, for a real controller"]
fn flux_goes_and_its_apps_stay() {
    let (cluster, controller) = with_flux();
    let mut controller = Some(controller);
    let _kubelet = Controller::start(cluster.api(), move |api| {
        controller.take_if(|_| !api.exists("Deployment", "kustomize-controller"));
    });
    let slow = json!({"metadata": {"annotations": {crate::support::kubelet::STOP_AFTER: "1s"}}});
    cluster.patch("Pod", &cluster.names("Pod")[0], slow);

    uninstall(&cluster, "recipe/flux -n apps --delete-custom-resources --yes").succeeds();

    assert!(cluster.exists("ConfigMap", "shop") && cluster.names(CRD).is_empty());
}

#[test]
#[ignore = "needs root, for a real controller"]
fn a_kustomization_that_is_removed_by_itself_is_announced_and_prunes() {
    let (cluster, _controller) = with_flux();

    let removed = uninstall(&cluster, "kustomization/all --yes").succeeds();

    removed.stderr_has("may delete apps_shop__ConfigMap");
    wait::until("Flux to prune", || !cluster.exists("ConfigMap", "shop"));
}

#[test]
fn argo_cds_applications_lose_their_finalizers_only_once_its_pods_have_gone() {
    let cluster = Cluster::exclusive();
    nodes(&cluster, 1);
    let parts = [crd("argoproj.io/v1alpha1", "Application"), deployment("argocd-server", 1)];
    install(&cluster, &parts.map(|it| it.label(PART_OF, "argocd")));
    let application = object("argoproj.io/v1alpha1", "Application", "shop");
    cluster.create(application.finalizer("resources-finalizer.argocd.argoproj.io/background"));
    cluster.wait_for_ready_pods(1);

    uninstall(&cluster, "recipe/argocd -n apps --delete-custom-resources --yes").succeeds();

    assert_order(
        &cluster,
        &[
            "delete deployments/argocd-server",
            "patch applications/shop",
            "delete applications/shop",
        ],
    );
}

#[test]
fn an_older_argo_cd_is_known_by_its_label_and_its_field_manager() {
    let cluster = Cluster::exclusive();
    cluster.home().write(
        "addon.yaml",
        yaml([&config_map("settings").label("app.kubernetes.io/instance", "shop")]),
    );
    cluster.kubectl("apply -f addon.yaml --field-manager argocd-controller").succeeds();

    uninstall(&cluster, "-f addon.yaml --yes")
        .run()
        .exits(3)
        .stderr_has("Argo CD application shop");
}
