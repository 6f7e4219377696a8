//! Other people's things survive.

use serde_json::json;

use super::fixtures::*;
use crate::support::objects::*;
use crate::support::relay::Fault;
use crate::support::{Cluster, wait};

#[test]
fn users_custom_resources_block_until_a_flag_decides() {
    let cluster = Cluster::exclusive();
    install(&cluster, &[widget_crd(), widget("shipped"), config_map("settings")]);
    let team = cluster.create_namespace("team");
    team.create_all(["a", "b"].map(widget));

    uninstall(&cluster, "-f addon.yaml --yes").run().exits(3).stderr_has("2 Widgets: 2 in team");
    assert_eq!(writes(&cluster), [""; 0]);

    uninstall(&cluster, "-f addon.yaml --yes --keep-crds").succeeds();
    assert_eq!((cluster.list("Widget").len(), team.list("Widget").len()), (0, 2));

    let mut asking =
        uninstall(&cluster, "-f addon.yaml --delete-custom-resources").spawn_on_terminal();
    asking.expect("Type \"test\" to go on").type_line("test").wait().success();
    assert!(!cluster.exists(CRD, "widgets.gizmo.test"));
}

#[test]
fn what_only_its_controller_wrote_is_the_add_ons_own_but_for_volumes() {
    let cluster = Cluster::exclusive();
    let agent =
        deployment("agent", 0).pod_set("/spec/containers/0/command", json!(["/bin/gizmod"]));
    let kinds = [widget_crd(), crd("gizmo.test/v1", "Volume"), agent];
    install(&cluster, &[&kinds[..], &operator("apps")].concat());
    for (plural, made) in
        [("widgets", widget("block")), ("volumes", widget("disk").set("/kind", "Volume"))]
    {
        cluster.call(
            "POST",
            &format!("/apis/gizmo.test/v1/namespaces/apps/{plural}?fieldManager=gizmod"),
            made.into(),
        );
    }

    uninstall(&cluster, "-f addon.yaml --yes")
        .run()
        .exits(3)
        .stderr_has("1 Volume: 1 in apps")
        .stdout_has("only gizmod wrote it");
    cluster.delete("Volume", "disk");
    uninstall(&cluster, "-f addon.yaml --yes").succeeds();

    assert!(cluster.list(CRD).is_empty());
}

#[test]
fn what_appears_during_the_run_stops_its_crd_and_its_namespace() {
    let cluster = Cluster::exclusive();
    install(&cluster, &[namespace("gizmo"), widget_crd(), deployment("agent", 0)]);
    let late = |object: Object, trigger: &'static str| {
        let api = cluster.api();
        cluster.relay(move |request| {
            if request.is("DELETE", trigger) {
                api.create(object.clone());
            }
            Fault::Pass
        })
    };

    let relay = late(widget("late"), "/deployments/");
    uninstall(&cluster, "-f addon.yaml --yes")
        .via(&relay)
        .run()
        .exits(1)
        .stderr_has("it now holds Widget apps/late");
    let relay = late(secret("late").namespace("gizmo"), "/widgets/late");
    let output =
        uninstall(&cluster, "-f addon.yaml --yes --delete-custom-resources").via(&relay).run();

    output.exits(1).stderr_has("it now holds Secret gizmo/late");
    assert!(!is_terminating(&cluster.get("Namespace", "gizmo")));
}

#[test]
fn a_users_secret_survives_even_if_the_controller_takes_it_back() {
    let cluster = Cluster::exclusive();
    install(&cluster, &[widget_crd()]);
    cluster.restart_controllers();
    let certificate = cluster.create(widget("certificate"));
    cluster.create_all([secret("tls"), config_map("request")].map(|it| it.owned_by(&certificate)));
    let api = cluster.api();
    let relay = cluster.relay(move |request| {
        if request.is("DELETE", "/widgets/certificate") {
            api.patch(
                "Secret",
                "tls",
                json!({"metadata": {"ownerReferences": [owner_reference(&certificate)]}}),
            );
        }
        Fault::Pass
    });

    let command = uninstall(&cluster, "-f addon.yaml --yes --delete-custom-resources");
    command.via(&relay).succeeds().stdout_has("released from Widget apps/certificate");

    assert!(cluster.get("Secret", "tls")["metadata"]["ownerReferences"].is_null());
    assert_eq!(cluster.names("ConfigMap"), ["kube-root-ca.crt"]);
}

#[test]
fn a_stateful_sets_claims_stay_until_delete_data() {
    let cluster = Cluster::shared();
    let set = stateful_set("db", 1)
        .set("/spec/volumeClaimTemplates/0", claim("data"))
        .set("/spec/persistentVolumeClaimRetentionPolicy/whenDeleted", "Delete");
    install(&cluster, &[set]);
    cluster.create(claim("data-db-other-0"));
    cluster.wait_for("PersistentVolumeClaim", "data-db-0", |it| {
        it["metadata"]["ownerReferences"].is_array()
    });

    let report = uninstall(&cluster, "-f addon.yaml --yes -o json").succeeds().json();

    assert_eq!(kept(&report), ["PersistentVolumeClaim data-db-0"]);
    let survivor = cluster.get("PersistentVolumeClaim", "data-db-0");
    assert!(survivor["metadata"]["ownerReferences"].is_null() && !is_terminating(&survivor));

    cluster.create(pod("reader").pod_set(
        "/spec/volumes/0",
        json!({"name": "data", "persistentVolumeClaim": {"claimName": "data-db-0"}}),
    ));
    uninstall(&cluster, "-f addon.yaml --yes --delete-data")
        .run()
        .exits(3)
        .stderr_has("reader mounts");
    cluster.delete("Pod", "reader");
    uninstall(&cluster, "-f addon.yaml --yes --delete-data").succeeds();
    assert_eq!(cluster.names("PersistentVolumeClaim"), ["data-db-other-0"]);
}

#[test]
fn a_namespace_stays_while_it_holds_other_things() {
    let cluster = Cluster::exclusive();
    install(&cluster, &[namespace("gizmo"), config_map("settings").namespace("gizmo")]);
    cluster.home().write("system.yaml", yaml(&["default", "kube-system"].map(namespace)));
    let gizmo = cluster.within("gizmo");
    gizmo.create(secret("theirs"));
    let keeps = |flags: &str, code, reason| {
        uninstall(&cluster, &format!("-f addon.yaml -f system.yaml --yes {flags}"))
            .run()
            .exits(code)
            .stdout_has(reason);
        assert!(!is_terminating(&cluster.get("Namespace", "gizmo")));
    };

    keeps("", 0, "it also holds Secret theirs");
    gizmo.create(claim("data"));
    keeps("--delete-namespace", 3, "it holds PersistentVolumeClaim gizmo/data");
    gizmo.create(config_map("marked").label("teardown/keep", "true"));
    keeps("--delete-namespace --delete-data", 3, "it holds ConfigMap gizmo/marked");
    gizmo.delete("ConfigMap", "marked");
    uninstall(&cluster, "-f addon.yaml -f system.yaml --yes --delete-namespace --delete-data")
        .succeeds();

    assert_eq!(
        cluster.names("Namespace"),
        ["apps", "default", "kube-node-lease", "kube-public", "kube-system"]
    );
}

#[test]
fn the_network_a_storage_driver_and_gitops_each_block() {
    let cluster = Cluster::exclusive();
    nodes(&cluster, 1);
    let agent = daemon_set("agent")
        .pod_set("/spec/volumes/0", json!({"name": "cni", "hostPath": {"path": "/etc/cni/net.d"}}))
        .label("kustomize.toolkit.fluxcd.io/name", "infra");
    install(
        &cluster,
        &[
            agent,
            object("storage.k8s.io/v1", "CSIDriver", "disk.gizmo.test").set("/spec", json!({})),
        ],
    );
    let volume = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"},
        "csi": {"driver": "disk.gizmo.test", "volumeHandle": "1"}});
    let team = cluster.create_namespace("team");
    team.create_all([
        object("v1", "PersistentVolume", "disk").set("/spec", volume),
        claim("data").set("/spec/volumeName", "disk"),
        pod("web"),
    ]);
    wait::until("the volume to be bound", || {
        cluster.get("PersistentVolume", "disk")["status"]["phase"] == "Bound"
    });

    let flags = ["--remove-network", "--delete-data", "--ignore-gitops"];
    for missing in flags {
        let others = flags.into_iter().filter(|flag| *flag != missing);
        let output = uninstall(&cluster, "-f addon.yaml --yes").args(others).run();
        output.exits(3).stderr_has(missing).stderr_has("1 blocker");
    }
    uninstall(&cluster, "-f addon.yaml --yes")
        .args(flags)
        .succeeds()
        .stderr_has("hosts are not cleaned");

    assert!(!is_terminating(&team.get("PersistentVolumeClaim", "data")));
}

#[test]
fn the_plan_says_what_will_break() {
    let cluster = Cluster::exclusive();
    let class = object("networking.k8s.io/v1", "IngressClass", "gizmo")
        .set("/spec/controller", "gizmo.test/ingress");
    let priority = object("scheduling.k8s.io/v1", "PriorityClass", "gizmo").set("/value", 5);
    install(&cluster, &[operator("apps"), vec![class, priority]].concat());
    cluster.install(converting(crd("other.test/v1", "Thing"), "apps", "operator"));
    let spec = json!({"ingressClassName": "gizmo", "defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}});
    let ingress = object("networking.k8s.io/v1", "Ingress", "shop")
        .set("/spec", spec)
        .finalizer("ingress.gizmo.test/lb");
    cluster.create(ingress);
    wait::until("the class to be admitted", || {
        cluster
            .kubectl("create -f -")
            .stdin(pod("web").set("/spec/priorityClassName", "gizmo").to_string())
            .run()
            .code
            == 0
    });

    uninstall(&cluster, "-f addon.yaml --dry-run")
        .succeeds()
        .stderr_has("the finalizer ingress.gizmo.test/lb from Ingress apps/shop")
        .stderr_has("things.other.test stays and converts through the add-on's webhook")
        .stderr_has("IngressClass gizmo is still used by Ingress apps/shop")
        .stderr_has("PriorityClass gizmo is still used by Pod apps/web");
}
