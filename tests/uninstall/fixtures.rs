//! Add-ons to remove, and ways to look at what happened.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::api::Api;
use crate::support::command::Command;
use crate::support::objects::*;
use crate::support::{Cluster, wait};

pub const GROUP: &str = "gizmo.test";
pub const FINALIZER: &str = "gizmo.test/cleanup";
pub const WEBHOOKS: &str = "ValidatingWebhookConfiguration";
pub const CRD: &str = "CustomResourceDefinition";

pub fn uninstall(cluster: &Cluster, arguments: &str) -> Command {
    cluster.kubectl(&format!("uninstall {arguments}"))
}

pub fn yaml<'a>(objects: impl IntoIterator<Item = &'a Object>) -> String {
    objects.into_iter().map(|object| format!("---\n{}\n", **object)).collect()
}

/// Writes `addon.yaml` and creates its objects.
pub fn install(cluster: &Cluster, objects: &[Object]) {
    cluster.home().write("addon.yaml", yaml(objects));
    for object in objects {
        match object["kind"].as_str() {
            Some(CRD) => drop(cluster.install(object.clone())),
            Some("Namespace") => drop(cluster.create_namespace(name_of(object))),
            _ => drop(cluster.create(object.clone())),
        }
    }
}

/// Writes a chart that is named after its folder.
pub fn chart(cluster: &Cluster, folder: &str, templates: &[Object]) {
    let name = folder.rsplit('/').next();
    let metadata =
        json!({"apiVersion": "v2", "name": name, "version": "1.0.0", "appVersion": "2.0"});
    cluster.home().write(&format!("{folder}/Chart.yaml"), metadata.to_string());
    cluster.home().write(&format!("{folder}/templates/all.yaml"), yaml(templates));
}

/// Installs the release `addon` with Helm 4.
pub fn release(cluster: &Cluster, templates: &[Object]) {
    chart(cluster, "addon", templates);
    cluster.helm(4, "install addon ./addon").succeeds();
}

/// It names a kind that is no longer served, and Helm has left it `uninstalling`.
pub fn release_that_helm_cannot_uninstall(cluster: &Cluster) {
    cluster.install(widget_crd());
    release(cluster, &[widget("one"), config_map("settings")]);
    cluster.delete(CRD, "widgets.gizmo.test");
    wait::until("the kind to go", || {
        !cluster.call("GET", "/apis", Value::Null).to_string().contains(GROUP)
    });
    cluster.helm(3, "uninstall addon").env("KUBECACHEDIR", "fresh-cache").run().exits(1);
}

/// In any state.
pub fn releases(cluster: &Cluster) -> String {
    cluster.helm(3, "list --all --short").succeeds().stdout.trim().into()
}

pub fn hook(object: Object, event: &str) -> Object {
    object.annotation("helm.sh/hook", event)
}

pub fn account(name: &str) -> Object {
    object("v1", "ServiceAccount", name)
}

pub fn namespace(name: &str) -> Object {
    object("v1", "Namespace", name)
}

pub fn claim(name: &str) -> Object {
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    object("v1", "PersistentVolumeClaim", name).set("/spec", spec)
}

pub fn widget_crd() -> Object {
    crd("gizmo.test/v1", "Widget")
}

pub fn widget(name: &str) -> Object {
    object("gizmo.test/v1", "Widget", name).set("/spec/size", 1)
}

/// A Deployment with its account, its rights to Widgets and a Service, all named `operator`.
pub fn operator(namespace: &str) -> Vec<Object> {
    let subject = json!({"kind": "ServiceAccount", "name": "operator", "namespace": namespace});
    let workload = deployment("operator", 1).pod_set("/spec/serviceAccountName", "operator");
    let namespaced =
        [account("operator"), workload, service("operator")].map(|it| it.namespace(namespace));
    let rights = role("ClusterRole", "operator", vec![rule("*", GROUP, "*")]);
    namespaced.into_iter().chain([rights, binding("ClusterRole", "operator", subject)]).collect()
}

/// A webhook that covers only a kind which does not exist, so that it is never called.
pub fn webhook(namespace: &str, service: &str) -> Value {
    json!({
        "name": format!("{service}.{GROUP}"), "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"namespace": namespace, "name": service}},
        "rules": [{"operations": ["*"], "apiGroups": [GROUP], "apiVersions": ["*"], "resources": ["unheard"]}],
    })
}

pub fn webhooks(name: &str, entries: impl IntoIterator<Item = Value>) -> Object {
    object("admissionregistration.k8s.io/v1", WEBHOOKS, name)
        .set("/webhooks", Value::from_iter(entries))
}

pub fn api_service(namespace: &str, service: &str) -> Object {
    let spec = json!({"group": "meters.test", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1,
        "insecureSkipTLSVerify": true, "service": {"namespace": namespace, "name": service}});
    object("apiregistration.k8s.io/v1", "APIService", "v1.meters.test").set("/spec", spec)
}

/// A CRD with a second version, converted by a webhook.
pub fn converting(definition: Object, namespace: &str, service: &str) -> Object {
    let second = Object::from(definition["spec"]["versions"][0].clone())
        .set("/name", "v1beta1")
        .set("/storage", false);
    let client = json!({"service": {"namespace": namespace, "name": service}});
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": client});
    definition
        .set("/spec/versions/-", second)
        .set("/spec/conversion", json!({"strategy": "Webhook", "webhook": webhook}))
}

pub fn nodes(cluster: &Cluster, count: usize) {
    cluster.create_all((1..=count).map(|number| node(&format!("node-{number}"))));
}

/// The writes so far, as `delete deployments/operator`, but for those to a run's own lock.
pub fn writes(cluster: &Cluster) -> Vec<String> {
    let all = cluster.writes().iter().map(ToString::to_string).collect_vec();
    all.into_iter().filter(|write| !write.contains(" leases/teardown-uninstall-")).collect()
}

#[track_caller]
pub fn assert_order(cluster: &Cluster, expected: &[&str]) {
    let all = writes(cluster);
    let seen = all.iter().filter(|write| expected.contains(&write.as_str())).dedup().collect_vec();
    assert_eq!(seen, expected, "among {all:#?}");
}

/// The names of what a JSON report says it keeps.
pub fn kept(report: &Value) -> Vec<String> {
    let entries = report["kept"].as_array().into_iter().flatten();
    entries.map(|it| format!("{} {}", it["kind"], it["name"]).replace('"', "")).sorted().collect()
}

/// Waits until the cluster has exactly `extra` more than `before`. Kubernetes itself removes a
/// Service's Endpoints and address a moment after it; all else must be so at once.
#[track_caller]
pub fn assert_inventory(cluster: &Cluster, before: &BTreeSet<String>, extra: &[&str]) {
    wait::until_ok("Kubernetes' own bookkeeping", || {
        let now = cluster.inventory();
        let is_bookkeeping =
            |it: &&String| it.starts_with("Endpoints ") || it.starts_with("IPAddress");
        let (trailing, changed): (Vec<_>, Vec<_>) =
            now.symmetric_difference(before).partition(is_bookkeeping);
        assert_eq!(changed, extra);
        trailing.is_empty().then_some(()).ok_or(format!("{trailing:?}"))
    });
}

/// Stands in for an add-on's controller: `reconcile` runs over and over until this is dropped.
pub struct Controller {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Controller {
    pub fn start(api: Api, mut reconcile: impl FnMut(&Api) + Send + 'static) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = stop.clone();
        let thread = thread::spawn(move || {
            while !stopped.load(SeqCst) {
                reconcile(&api);
                thread::sleep(Duration::from_millis(30));
            }
        });
        Self { stop, thread: Some(thread) }
    }

    /// Lets terminating Widgets go, but only while the operator has a pod and `is_done` agrees.
    pub fn of_widgets(api: Api, is_done: impl Fn(&Api) -> bool + Send + 'static) -> Self {
        Self::start(api, move |api| {
            let leaving = api.list_everywhere("Widget").into_iter().filter(is_terminating);
            let held = leaving.filter(|widget| widget["metadata"]["finalizers"][0] == FINALIZER);
            for widget in held.filter(|_| api.exists("Deployment", "operator") && is_done(api)) {
                let home = api.within(widget["metadata"]["namespace"].as_str().expect("a name"));
                home.patch("Widget", name_of(&widget), json!({"metadata": {"finalizers": null}}));
            }
        })
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.stop.store(true, SeqCst);
        let ended = self.thread.take().expect("a thread").join();
        assert!(ended.is_ok() || thread::panicking(), "the stand-in controller failed");
    }
}

pub fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub const DRIVER: &str = "disks.gizmo.test";

/// Creates `claim`, bound to a volume of its name whose disk is deleted with it.
pub fn bind(api: &Api, claim: Object) {
    let name = name_of(&claim).to_owned();
    let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "persistentVolumeReclaimPolicy": "Delete",
        "csi": {"driver": DRIVER, "volumeHandle": name}, "claimRef": {"namespace": api.namespace(), "name": name}});
    let volume = object("v1", "PersistentVolume", &name).set("/spec", spec);
    api.create(volume.annotation("pv.kubernetes.io/provisioned-by", DRIVER));
    api.create(claim.set("/spec/volumeName", &*name));
    api.wait_for("PersistentVolumeClaim", &name, |claim| claim["status"]["phase"] == "Bound");
}

/// Its pods get the claims `data-NAME-0` and so on.
pub fn with_claims(set: Object) -> Object {
    set.set(
        "/spec/volumeClaimTemplates/-",
        json!({"metadata": {"name": "data"}, "spec": claim("")["spec"]}),
    )
}

/// [`operator`], with further rights.
pub fn operator_with(namespace: &str, rules: Vec<Value>) -> Vec<Object> {
    let extend = |it: Object| match it["kind"] == "ClusterRole" {
        true => rules.iter().fold(it, |role, rule| role.set("/rules/-", rule.clone())),
        false => it,
    };
    let renamed = |it: Object| match it["kind"] == "Deployment" {
        true => it.pod_set("/spec/containers/0/name", "gizmod"),
        false => it,
    };
    operator(namespace).into_iter().map(extend).map(renamed).collect()
}

/// Writes as the program of [`operator_with`].
pub fn as_program(cluster: &Cluster, arguments: &str) -> Command {
    cluster.kubectl(&format!("{arguments} --field-manager gizmod"))
}

/// Runs a command that the plugin has printed.
pub fn follow(cluster: &Cluster, command: &str) -> Command {
    cluster.kubectl(command.strip_prefix("kubectl ").expect("a command of kubectl"))
}
