//! `kubectl uninstall restore` brings an add-on back as its installer left it.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::api::{Api, has_condition};
use crate::support::objects::*;
use crate::support::relay::Fault;
use crate::support::rest::elements;
use crate::support::{Cluster, kubelet, wait};

const PASSWORD: &str = "correct-horse-battery";
const RESTORE: &str = "restore --yes";

fn login() -> Object {
    secret("login").set("/stringData/password", PASSWORD)
}

/// All that an installer has set on the objects of these kinds, with its field managers.
pub fn as_installed(api: &Api, kinds: &[&str]) -> BTreeMap<String, String> {
    let objects = kinds.iter().flat_map(|kind| api.list(kind)).collect_vec();
    let describe = |object: &Value| {
        let metadata = &object["metadata"];
        let managers =
            elements(&metadata["managedFields"]).iter().filter(|it| it["subresource"].is_null());
        let managers =
            managers.map(|it| format!("{} {} {}", it["manager"], it["operation"], it["fieldsV1"]));
        let kept = ["labels", "annotations", "finalizers", "ownerReferences"]
            .map(|field| &metadata[field]);
        let rest = Object::from(object.clone()).set("/metadata", json!(kept)).set("/status", ());
        let text = format!("{} {}", *rest, managers.sorted().join(" "));
        objects.iter().fold(text, |text, owner| text.replace(uid_of(owner), name_of(owner)))
    };
    objects.iter().map(|it| (format!("{} {}", it["kind"], name_of(it)), describe(it))).collect()
}

#[test]
fn a_release_comes_back_whole_and_helm_upgrades_it() {
    for (version, driver) in [(3, "secret"), (4, "secret"), (4, "configmap")] {
        let cluster = Cluster::shared();
        let helm = |arguments: &str| {
            cluster.helm(version, arguments).env("HELM_DRIVER", driver).succeeds()
        };
        let web = deployment("web", 1)
            .pod_set("/spec/containers/0/image", "localhost/web:{{ .Values.tag }}");
        let random = secret("login").set("/stringData/password", "{{ .Values.password }}");
        chart(
            &cluster,
            "addon",
            &[random, web, service("web"), account("web"), config_map("settings")],
        );
        helm(&format!("install addon ./addon --set tag=0,password={PASSWORD}"));
        helm("upgrade addon ./addon --reuse-values --set tag=1");
        let state =
            || as_installed(&cluster, &["Secret", "ConfigMap", "Service", "ServiceAccount"]);
        let (before, records) = (state(), helm("get all addon").stdout);
        let spec = cluster.get("Deployment", "web")["spec"].take();

        uninstall(&cluster, "addon --yes").succeeds().never_prints("Warning");
        assert_eq!(cluster.home().files_revealing(PASSWORD), [""; 0]);
        uninstall(&cluster, RESTORE).succeeds().never_prints("Warning");

        assert_eq!(state(), before);
        assert_eq!(cluster.get("Deployment", "web")["spec"], spec);
        assert_eq!(helm("get all addon").stdout, records);
        uninstall(&cluster, RESTORE).succeeds().stderr_has("Nothing to restore.");
        helm("upgrade addon ./addon --reuse-values --set tag=2");
        assert!(cluster.get("Deployment", "web")["spec"].to_string().contains("web:2"));
    }
}

#[test]
fn kubectl_diff_finds_nothing_and_a_later_apply_meets_no_conflict() {
    for how in ["", "--server-side --field-manager pipeline"] {
        let cluster = Cluster::shared();
        let manifest = |extra: &[(&str, &str)], replicas| {
            let settings =
                config_map("settings").set("/data", Value::from_iter(extra.iter().copied()));
            let exposed = service("web").set("/spec/type", "NodePort");
            cluster.home().write(
                "addon.yaml",
                yaml(&[login(), deployment("web", replicas), exposed, settings]),
            )
        };
        manifest(&[("old", "1")], 1);
        cluster.kubectl(&format!("apply {how} -f addon.yaml")).succeeds();
        let address = cluster.get("Service", "web")["spec"].take();

        uninstall(&cluster, "-f addon.yaml --yes").succeeds();
        uninstall(&cluster, RESTORE).succeeds();

        cluster.kubectl(&format!("diff {how} -f addon.yaml")).succeeds();
        assert_eq!(cluster.get("Service", "web")["spec"], address);
        manifest(&[("new", "2")], 2);
        cluster.kubectl(&format!("apply {how} -f addon.yaml")).succeeds();
        assert_eq!(cluster.get("ConfigMap", "settings")["data"], json!({"new": "2"}));
    }
}

#[test]
fn owners_are_linked_again_and_so_is_what_was_released_from_them() {
    let cluster = Cluster::exclusive();
    install(&cluster, &[widget_crd(), widget("main"), account("operator")]);
    cluster.restart_controllers();
    let (main, operator) =
        (cluster.get("Widget", "main"), cluster.get("ServiceAccount", "operator"));
    let generated = cluster
        .install(crd("parts.test/v1", "Part").owned_by(&cluster.get(CRD, "widgets.gizmo.test")));
    cluster.create_all([
        login().owned_by(&main),
        account("helper").owned_by(&operator),
        claim("data").owned_by(&main),
        config_map("marked").label("teardown/keep", "false").owned_by(&operator),
        object("parts.test/v1", "Part", "users"),
    ]);
    let state = || {
        as_installed(
            &cluster,
            &[
                CRD,
                "Widget",
                "Part",
                "Secret",
                "ServiceAccount",
                "ConfigMap",
                "PersistentVolumeClaim",
            ],
        )
    };
    let before = state();

    uninstall(&cluster, "-f addon.yaml --yes --delete-custom-resources").succeeds();
    assert!(
        !cluster.exists(CRD, name_of(&generated))
            && cluster.exists("PersistentVolumeClaim", "data")
    );
    uninstall(&cluster, RESTORE).succeeds();

    assert_eq!(state(), before);
}

#[test]
fn a_claim_is_not_tied_to_an_owner_that_is_left_out() {
    let cluster = Cluster::shared();
    install(&cluster, &[account("owner"), config_map("settings")]);
    cluster.create(claim("data").owned_by(&cluster.get("ServiceAccount", "owner")));
    uninstall(&cluster, "-f addon.yaml --yes").succeeds();

    uninstall(&cluster, "restore --yes --skip serviceacount")
        .run()
        .exits(2)
        .stderr_has("matches nothing");
    uninstall(&cluster, "restore --yes --skip serviceaccount/owner").succeeds();

    assert!(cluster.exists("ConfigMap", "settings") && !cluster.exists("ServiceAccount", "owner"));
    assert_eq!(
        cluster.get("PersistentVolumeClaim", "data")["metadata"]["ownerReferences"],
        json!(null)
    );
}

#[test]
fn a_deleted_claim_binds_to_its_retained_volume_again() {
    let cluster = Cluster::exclusive();
    let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/x"}});
    cluster.create(object("v1", "PersistentVolume", "disk").set("/spec", spec));
    install(&cluster, &[claim("data")]);
    let is = |phase: &'static str| move |it: &Value| it["status"]["phase"] == phase;
    cluster.wait_for("PersistentVolumeClaim", "data", is("Bound"));
    uninstall(&cluster, "-f addon.yaml --yes --delete-data").succeeds();
    cluster.wait_for("PersistentVolume", "disk", is("Released"));

    uninstall(&cluster, RESTORE).succeeds().never_prints("Warning");

    assert_eq!(
        cluster.wait_for("PersistentVolumeClaim", "data", is("Bound"))["spec"]["volumeName"],
        "disk"
    );
}

#[test]
fn webhooks_come_last_once_a_pod_is_ready_and_a_shared_one_gets_its_entry_back() {
    let cluster = Cluster::exclusive();
    nodes(&cluster, 1);
    let own = webhooks("own", [webhook("apps", "operator")]);
    install(&cluster, &[operator("apps"), vec![widget_crd(), widget("main"), own]].concat());
    let (ours, theirs) = (webhook("apps", "operator"), webhook("apps", "other"));
    cluster.create_all([service("other"), webhooks("shared", [ours, theirs])]);
    cluster.wait_for_ready_pods(1);
    uninstall(&cluster, "-f addon.yaml --yes").succeeds();
    let mut entries = cluster.get(WEBHOOKS, "shared")["webhooks"].take();
    entries[0]["timeoutSeconds"] = 3.into();
    cluster.patch(WEBHOOKS, "shared", json!({"webhooks": entries}));
    cluster.patch("Node", "node-1", json!({"spec": {"unschedulable": true}}));

    let mut running = uninstall(&cluster, RESTORE).spawn();
    running.expect("Service apps/operator has no ready pod").expect("cannot be scheduled");
    assert!(cluster.exists("Widget", "main") && !cluster.exists(WEBHOOKS, "own"));
    assert_eq!(cluster.get(WEBHOOKS, "shared")["webhooks"], entries);
    cluster.patch("Node", "node-1", json!({"spec": {"unschedulable": false}}));
    running.wait().success();

    let shared = cluster.get(WEBHOOKS, "shared");
    let mut entries = elements(&shared["webhooks"])
        .iter()
        .map(|it| format!("{} {}", it["name"], it["timeoutSeconds"]));
    assert_eq!(entries.join(", "), r#""operator.gizmo.test" 10, "other.gizmo.test" 3"#);
    assert!(cluster.exists(WEBHOOKS, "own") && !shared.to_string().contains("teardown-restore"));
}

#[test]
fn a_webhook_with_no_service_comes_back_only_on_request() {
    let cluster = Cluster::exclusive();
    cluster.create(webhooks("dead", [webhook("apps", "absent")]));
    uninstall(&cluster, "doctor --fix --yes").succeeds();

    uninstall(&cluster, RESTORE)
        .succeeds()
        .stdout_has("it calls Service apps/absent, which does not exist");
    assert!(!cluster.exists(WEBHOOKS, "dead"));

    uninstall(&cluster, "restore --yes --force-webhooks").succeeds();
    assert!(cluster.exists(WEBHOOKS, "dead"));
}

#[test]
fn a_run_and_its_rerun_are_one_backup_and_a_new_install_gets_another() {
    let cluster = Cluster::exclusive();
    let command = "addon --yes --delete-custom-resources -o json";
    let folder = |report: Value| report["backup"].as_str().unwrap().to_owned();
    release(&cluster, &[widget_crd(), login()]);
    cluster.install(widget_crd());
    cluster.create_all([widget("quick"), widget("slow").finalizer("others.test/hold")]);

    let first = uninstall(&cluster, &format!("{command} --timeout 4s")).run().exits(1).json();
    cluster.patch("Widget", "slow", json!({"metadata": {"finalizers": null}}));
    let second = uninstall(&cluster, command).succeeds().json();
    assert_eq!(folder(first.clone()), folder(second));
    uninstall(&cluster, RESTORE).succeeds();

    assert_eq!(cluster.names("Widget"), ["quick", "slow"]);
    assert_eq!(cluster.helm(4, "list --deployed --short").succeeds().stdout, "addon\n");
    cluster.patch("Widget", "slow", json!({"metadata": {"finalizers": null}}));
    assert_ne!(folder(uninstall(&cluster, command).succeeds().json()), folder(first));
}

#[test]
fn a_run_that_stopped_halfway_is_undone_with_its_mark_and_its_journal() {
    let cluster = Cluster::shared();
    release(&cluster, &[deployment("web", 1), login(), config_map("stuck")]);
    let pod = cluster.wait_for_ready_pods(1).remove(0);
    cluster.create(
        object("coordination.k8s.io/v1", "Lease", "leader")
            .set("/spec/holderIdentity", name_of(&pod)),
    );
    let state = || as_installed(&cluster, &["Secret", "ConfigMap"]);
    let before = state();
    let refusing = cluster
        .relay(|it| if it.is("DELETE", "/stuck") { Fault::status(422) } else { Fault::Pass });
    uninstall(&cluster, "addon --yes").via(&refusing).run().exits(1).stdout_has("record");

    uninstall(&cluster, RESTORE).succeeds();

    assert_eq!(state(), before);
    cluster.wait_for_ready_pods(1);
}

#[test]
fn kept_history_is_as_it_was() {
    let cluster = Cluster::shared();
    release(&cluster, &[login()]);
    let before = as_installed(&cluster, &["Secret"]);
    uninstall(&cluster, "addon --yes --keep-history").succeeds();
    assert_eq!(cluster.home().files_revealing(PASSWORD), ["addon/templates/all.yaml"]);

    uninstall(&cluster, RESTORE).succeeds();

    assert_eq!(as_installed(&cluster, &["Secret"]), before);
}

#[test]
fn nothing_is_overwritten_and_a_new_install_keeps_its_own_history() {
    let cluster = Cluster::shared();
    let settings = |value| config_map("settings").set("/data/from", value);
    release(&cluster, &[settings("old"), login()]);
    cluster.helm(4, "upgrade addon ./addon").succeeds();
    uninstall(&cluster, "addon --yes").succeeds();
    release(&cluster, &[settings("new")]);

    let output = uninstall(&cluster, "restore --yes -o json").succeeds();

    let report =
        output.stderr_has("what exists and differs from the backup is kept: ConfigMap").json();
    let records = ["Secret sh.helm.release.v1.addon.v1", "Secret sh.helm.release.v1.addon.v2"];
    assert_eq!(kept(&report), [&["ConfigMap settings"][..], &records].concat());
    assert_eq!(cluster.get("ConfigMap", "settings")["data"]["from"], "new");
    assert_eq!(cluster.names("Secret"), ["login", "sh.helm.release.v1.addon.v1"]);
}

#[test]
fn what_appears_during_a_restore_is_kept_and_the_rest_goes_on() {
    let cluster = Cluster::shared();
    install(&cluster, &[config_map("settings"), service("web"), deployment("web", 0)]);
    let address = cluster.get("Service", "web")["spec"]["clusterIP"].take();
    uninstall(&cluster, "-f addon.yaml --yes").succeeds();
    cluster.create(service("newcomer").set("/spec/clusterIP", address));
    let api = cluster.api();
    let racing = cluster.relay(move |request| {
        if request.is("POST", "/configmaps") {
            api.create(config_map("settings").set("/data/from", "someone else"));
        }
        Fault::Pass
    });

    let output = uninstall(&cluster, RESTORE).via(&racing).succeeds();

    output.stderr_has("it exists, and differs").stderr_has("web cannot have its old cluster IP");
    assert_eq!(cluster.get("ConfigMap", "settings")["data"]["from"], "someone else");
    assert!(cluster.exists("Service", "web") && cluster.exists("Deployment", "web"));
}

#[test]
fn a_finished_job_comes_back_finished_or_not_at_all() {
    let cluster = Cluster::exclusive();
    nodes(&cluster, 1);
    let running = job("running").pod_annotation(kubelet::KEEP_RUNNING, "");
    let failing = job("failed").pod_annotation(kubelet::FAIL, "").set("/spec/backoffLimit", 0);
    install(&cluster, &[crd("gizmo.test/v1", "TrainingJob"), job("migrate"), failing, running]);
    let done = json!({"conditions": [{"type": "Succeeded", "status": "True"}]});
    cluster.create(object("gizmo.test/v1", "TrainingJob", "done").status(done));
    let statuses = [("migrate", "Complete"), ("failed", "Failed")].map(|(name, end)| {
        (name, cluster.wait_for("Job", name, |it| has_condition(it, end))["status"].take())
    });
    uninstall(&cluster, "-f addon.yaml --yes --delete-custom-resources").succeeds();

    let output = uninstall(&cluster, RESTORE).succeeds();

    output
        .stdout_has("it had finished and would run again, so it stays in the backup")
        .stderr_has("what was running starts afresh: Job apps/running\n");
    cluster.wait_for_ready_pods(1);
    assert_eq!((cluster.list("Pod").len(), cluster.list("TrainingJob").len()), (1, 0));
    for (name, status) in statuses {
        let job = cluster.get("Job", name);
        assert_eq!((&job["status"], &job["spec"]["suspend"]), (&status, &json!(false)));
    }
}

#[test]
fn a_namespace_that_has_gone_since_is_made_and_a_missing_kind_is_a_blocker() {
    let cluster = Cluster::exclusive();
    let team = cluster.create_namespace("team");
    cluster.install(widget_crd());
    install(&cluster, &[pod("bare").namespace("team"), widget("main").namespace("team")]);
    uninstall(&cluster, "-f addon.yaml --yes").succeeds();
    cluster.delete(CRD, "widgets.gizmo.test");
    cluster.delete("Namespace", "team");
    wait::until("the kind to go", || {
        !cluster.call("GET", "/apis", Value::Null).to_string().contains(GROUP)
    });

    uninstall(&cluster, RESTORE).run().exits(3).stderr_has("pass --skip Widget");
    uninstall(&cluster, "restore --yes --skip Widget").succeeds();

    assert!(team.exists("Pod", "bare"));
}

#[test]
fn a_dry_run_changes_nothing() {
    let cluster = Cluster::exclusive();
    install(
        &cluster,
        &[vec![namespace("gizmo"), widget_crd(), widget("main"), login()], operator("gizmo")]
            .concat(),
    );
    uninstall(&cluster, "-f addon.yaml --yes").succeeds();
    cluster.forget_requests();

    uninstall(&cluster, "restore").run().exits(3);
    uninstall(&cluster, "restore --dry-run=server").succeeds();
    let plan = uninstall(&cluster, "restore --dry-run").succeeds();

    assert_eq!(writes(&cluster), [""; 0]);
    let steps = plan.stdout.lines().skip_while(|line| !line.starts_with("ACTION")).join("\n");
    insta::assert_snapshot!(steps, @"
    ACTION    NAMESPACE   KIND                       NAME                 REASON
    restore   -           Namespace                  gizmo                from the backup
    restore   -           CustomResourceDefinition   widgets.gizmo.test   from the backup
    restore   apps        Secret                     login                from the backup
    restore   gizmo       Service                    operator             from the backup
    restore   gizmo       ServiceAccount             operator             from the backup
    restore   -           ClusterRole                operator             from the backup
    restore   -           ClusterRoleBinding         operator             from the backup
    restore   gizmo       Deployment                 operator             from the backup
    restore   apps        Widget                     main                 from the backup
    ");
}

#[test]
fn a_password_in_a_hooks_arguments_is_in_no_plan_and_no_file() {
    let cluster = Cluster::shared();
    let with_password = |name, command: Value| {
        job(name)
            .pod_set("/spec/containers/0/command", command)
            .pod_set("/spec/containers/0/args/0", "--password={{ .Values.password }}")
    };
    let hooks = [
        hook(
            with_password("dump", json!(["psql", "postgres://admin:{{ .Values.password }}@db"])),
            "pre-delete",
        ),
        hook(
            with_password("seed", json!(["sh -c 'login {{ .Values.password }}'"])),
            "post-install,post-delete",
        ),
    ];
    chart(&cluster, "addon", &hooks);
    cluster.helm(4, &format!("install addon ./addon --set password={PASSWORD}")).succeeds();

    for format in ["table", "wide", "json", "yaml"] {
        let plan = uninstall(&cluster, &format!("addon --dry-run -o {format}")).succeeds();
        plan.stdout_has("a pre-delete hook: psql in localhost/app:1").never_prints(PASSWORD);
    }
    uninstall(&cluster, "addon --yes").succeeds().never_prints(PASSWORD);
    assert_eq!(cluster.home().files_revealing(PASSWORD), [""; 0]);
}

#[test]
fn the_secret_of_an_install_hook_stays_while_a_claim_does() {
    let mounting = deployment("db", 0).pod_set(
        "/spec/volumes/0",
        json!({"name": "data", "persistentVolumeClaim": {"claimName": "users"}}),
    );
    for (part, flags, stays) in [
        (claim("data"), "", true),
        (mounting, "", true),
        (claim("data"), "--delete-data", false),
        (service("web"), "", false),
    ] {
        let cluster = Cluster::shared();
        release(&cluster, &[hook(secret("key"), "pre-install"), part]);

        uninstall(&cluster, &format!("addon --yes {flags}")).succeeds();

        assert_eq!(cluster.exists("Secret", "key"), stays, "{flags}");
    }
}

#[test]
fn a_secret_that_is_both_an_install_hook_and_a_delete_hook_comes_back_as_it_was() {
    let cluster = Cluster::shared();
    let key = secret("key").set("/stringData/key", "{{ randAlphaNum 9 }}");
    release(&cluster, &[hook(key, "pre-install,pre-delete")]);
    let before = cluster.get("Secret", "key")["data"].take();
    uninstall(&cluster, "addon --yes").succeeds();

    uninstall(&cluster, RESTORE).succeeds();

    assert_eq!(cluster.get("Secret", "key")["data"], before);
}
