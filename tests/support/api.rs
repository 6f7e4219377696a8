//! Sets up and inspects a cluster, outside the audit log. Every failure panics.
//!
//! A `kind` is written `Pod`, or `Job.batch.volcano.sh` where the name alone is ambiguous.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::discovery::{Resource, discover};
use super::net::block_on;
use super::objects::{Object, binding, crd, name_of, object, role};
use super::rest::{Reply, Rest, elements, text};
use super::users::User;
use super::{kubelet, wait};

const CONCURRENCY: usize = 16;
const CRD: &str = "CustomResourceDefinition";

/// A cheap handle on a cluster and one of its namespaces.
#[derive(Clone)]
pub struct Api {
    rest: Rest,
    namespace: String,
    kubelet_port: u16,
    resources: Arc<Mutex<Vec<Resource>>>,
}

impl Api {
    pub(super) fn new(rest: Rest, kubelet_port: u16) -> Self {
        Self { rest, namespace: "default".into(), kubelet_port, resources: Arc::default() }
    }

    pub fn url(&self) -> &str {
        &self.rest.url
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The same cluster, seen from another namespace.
    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    /// Returns once pods can be created in it.
    #[track_caller]
    pub fn create_namespace(&self, name: &str) -> Self {
        self.create(object("v1", "Namespace", name));
        let api = self.within(name);
        api.wait_for_namespace();
        api
    }

    /// Sets the status too, if the object has one, and returns what was stored.
    #[track_caller]
    pub fn create(&self, object: impl Into<Value>) -> Value {
        self.create_all([object]).remove(0)
    }

    /// Concurrently; the results are in the order given.
    #[track_caller]
    pub fn create_all(&self, objects: impl IntoIterator<Item = impl Into<Value>>) -> Vec<Value> {
        let located =
            objects.into_iter().map(Into::into).map(|object| (self.resource_of(&object), object));
        let creations = stream::iter(located.collect_vec()).map(|(resource, object)| async move {
            let what = format!("create {} {}", resource.kind, name_of(&object));
            self.create_with_status(&resource, object).await.context(what)
        });
        succeed(block_on(creations.buffered(CONCURRENCY).try_collect()))
    }

    #[track_caller]
    pub fn find(&self, kind: &str, name: &str) -> Option<Value> {
        self.call_unless_absent("GET", &self.path(kind, name))
    }

    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        self.call("GET", &self.path(kind, name), Value::Null)
    }

    #[track_caller]
    pub fn exists(&self, kind: &str, name: &str) -> bool {
        self.find(kind, name).is_some()
    }

    #[track_caller]
    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.items(&self.resource(kind), Some(&self.namespace))
    }

    #[track_caller]
    pub fn list_everywhere(&self, kind: &str) -> Vec<Value> {
        self.items(&self.resource(kind), None)
    }

    /// Sorted.
    #[track_caller]
    pub fn names(&self, kind: &str) -> Vec<String> {
        self.list(kind).iter().map(|object| name_of(object).to_owned()).sorted().collect()
    }

    /// A JSON merge patch.
    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        self.call("PATCH", &self.path(kind, name), patch)
    }

    /// Merges `status` into the object's.
    #[track_caller]
    pub fn patch_status(&self, kind: &str, name: &str, status: Value) -> Value {
        self.call("PATCH", &format!("{}/status", self.path(kind, name)), json!({"status": status}))
    }

    /// Deletes dependents in the background, and does not wait.
    #[track_caller]
    pub fn delete(&self, kind: &str, name: &str) {
        self.call_unless_absent(
            "DELETE",
            &format!("{}?propagationPolicy=Background", self.path(kind, name)),
        );
    }

    /// Any request that must succeed. A null `body` sends none.
    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: Value) -> Value {
        let reply = block_on(self.rest.send(method, path, &body));
        succeed(reply.and_then(Reply::success).with_context(|| format!("{method} {path}")))
    }

    /// Installs a schemaless, namespaced kind with a status subresource.
    #[track_caller]
    pub fn install_crd(&self, api_version: &str, kind: &str) -> Value {
        self.install(crd(api_version, kind))
    }

    /// Installs a CRD unless it is there already, and waits until it is served.
    ///
    /// The garbage collector takes up to 30 seconds to notice a new kind: see `Cluster::restart_controllers`.
    #[track_caller]
    pub fn install(&self, definition: impl Into<Value>) -> Value {
        let definition = definition.into();
        let path = self.resource_of(&definition).path(None);
        let reply = succeed(block_on(self.rest.send("POST", &path, &definition)));
        if reply.code != 409 {
            succeed(reply.success());
        }
        let (name, spec) = (name_of(&definition), &definition["spec"]);
        let installed = self.wait_for(CRD, name, |it| has_condition(it, "Established"));
        // The API server delays by two seconds every create of a kind that was established in the last five.
        let backdate = |it: &Value| {
            Object::from(it.clone()).set("/lastTransitionTime", "2020-01-01T00:00:00Z")
        };
        let conditions =
            Value::from_iter(elements(&installed["status"]["conditions"]).iter().map(backdate));
        let installed = self.patch_status(CRD, name, json!({"conditions": conditions}));
        let served = self
            .resource(&format!("{}.{}", text(&spec["names"]["kind"]), text(&spec["group"])))
            .path(None);
        wait::until_ok(&served, || {
            block_on(self.rest.get(&served)).map_err(|error| error.to_string())
        });
        installed
    }

    /// Grants [rules](super::objects::rule) in this namespace, and waits until they hold.
    #[track_caller]
    pub fn grant(&self, user: &User, rules: impl IntoIterator<Item = Value>) {
        self.grant_role("Role", &self.namespace, user, rules.into_iter().collect());
    }

    #[track_caller]
    pub fn grant_everywhere(&self, user: &User, rules: impl IntoIterator<Item = Value>) {
        self.grant_role("ClusterRole", "", user, rules.into_iter().collect());
    }

    /// Its pods no longer start or stop, and its conditions say so.
    #[track_caller]
    pub fn kill_node(&self, name: &str) {
        self.patch("Node", name, json!({"metadata": {"annotations": {kubelet::DEAD: "true"}}}));
        let now = kubelet::now();
        let unknown = json!({"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown",
            "message": "Kubelet stopped posting node status.", "lastTransitionTime": now});
        self.patch_status("Node", name, json!({"conditions": [unknown]}));
    }

    /// Every object but events, as `Kind.group namespace/name` or `Kind.group name`.
    pub fn inventory(&self) -> BTreeSet<String> {
        let resources = succeed(block_on(discover(&self.rest)));
        let stored = resources
            .iter()
            .filter(|it| it.listable && !matches!(&*it.kind, "Event" | "ComponentStatus"));
        let mut inventory = BTreeSet::new();
        for resource in stored.unique_by(|resource| resource.qualified_kind()) {
            inventory.extend(self.items(resource, None).iter().map(|object| {
                let namespace =
                    object["metadata"]["namespace"].as_str().map(|name| format!("{name}/"));
                format!(
                    "{} {}{}",
                    resource.qualified_kind(),
                    namespace.unwrap_or_default(),
                    name_of(object)
                )
            }));
        }
        inventory
    }

    /// Waits until the object exists and satisfies `holds`.
    #[track_caller]
    pub fn wait_for(&self, kind: &str, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait::until_ok(&format!("{kind} {name}"), || match self.find(kind, name) {
            Some(object) if holds(&object) => Ok(object),
            Some(object) => Err(format!("it is {object:#}")),
            None => Err("it does not exist".into()),
        })
    }

    #[track_caller]
    pub fn wait_until_gone(&self, kind: &str, name: &str) {
        let gone =
            || self.find(kind, name).map_or(Ok(()), |object| Err(format!("it is {object:#}")));
        wait::until_ok(&format!("{kind} {name} to go"), gone);
    }

    /// Waits until exactly `count` pods of this namespace are ready and not terminating, and returns them.
    #[track_caller]
    pub fn wait_for_ready_pods(&self, count: usize) -> Vec<Value> {
        wait::until_ok(&format!("{count} ready pods in {}", self.namespace), || {
            let (ready, others): (Vec<_>, Vec<_>) =
                self.list("Pod").into_iter().partition(is_ready);
            if ready.len() == count {
                return Ok(ready);
            }
            let others =
                others.iter().map(|pod| format!("\n{}: {}", name_of(pod), pod["status"])).join("");
            Err(format!("{} are ready{others}", ready.len()))
        })
    }

    pub(super) fn wait_for_namespace(&self) {
        self.wait_for("ServiceAccount", "default", |_| true);
        self.wait_for("ConfigMap", "kube-root-ca.crt", |_| true);
    }

    pub(super) fn rest(&self) -> &Rest {
        &self.rest
    }

    pub(super) fn forget_discovery(&self) {
        self.resources.lock().clear();
    }

    async fn create_with_status(&self, resource: &Resource, object: Value) -> Result<Value> {
        let object = kubelet::prepare(Object::from(object), self.kubelet_port);
        let path =
            resource.path(object["metadata"]["namespace"].as_str().or(Some(&self.namespace)));
        let created = self.rest.send("POST", &path, &object).await?.success()?;
        // Only a node keeps the status that it is created with.
        if object["status"].is_null() || !resource.has_status || resource.qualified_kind() == "Node"
        {
            return Ok(created);
        }
        let path = format!("{path}/{}/status", name_of(&created));
        self.rest.send("PATCH", &path, &json!({"status": object["status"]})).await?.success()
    }

    #[track_caller]
    fn grant_role(&self, kind: &str, namespace: &str, user: &User, mut rules: Vec<Value>) {
        // A right that nothing else gives shows when the authorizer has seen this very role.
        let name = format!("{}-{:08x}", user.name, fastrand::u32(..));
        rules.push(json!({"apiGroups": ["harness.test"], "resources": [name], "verbs": ["get"]}));
        self.create_all([role(kind, &name, rules), binding(kind, &name, user.subject())]);
        let access = json!({"group": "harness.test", "resource": name, "verb": "get", "namespace": namespace});
        let review = json!({"spec": {"user": user.name, "resourceAttributes": access}});
        wait::until("the granted rights", || {
            self.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review.clone())
                ["status"]["allowed"]
                == true
        });
    }

    #[track_caller]
    fn call_unless_absent(&self, method: &str, path: &str) -> Option<Value> {
        let reply = block_on(self.rest.send(method, path, &Value::Null));
        let found =
            reply.and_then(|reply| (reply.code != 404).then(|| reply.success()).transpose());
        succeed(found.with_context(|| format!("{method} {path}")))
    }

    #[track_caller]
    fn items(&self, resource: &Resource, namespace: Option<&str>) -> Vec<Value> {
        let list = self.call_unless_absent("GET", &resource.path(namespace)).unwrap_or_default();
        let typed = |item: &Value| {
            Object::from(item.clone())
                .set("/apiVersion", resource.api_version())
                .set("/kind", &*resource.kind)
                .into()
        };
        elements(&list["items"]).iter().map(typed).collect()
    }

    #[track_caller]
    fn path(&self, kind: &str, name: &str) -> String {
        format!("{}/{name}", self.resource(kind).path(Some(&self.namespace)))
    }

    #[track_caller]
    fn resource(&self, kind: &str) -> Resource {
        self.resolve(kind, |resource| resource.kind == kind || resource.qualified_kind() == kind)
    }

    fn resource_of(&self, object: &Value) -> Resource {
        let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
        self.resolve(kind, |resource| {
            resource.kind == kind && resource.api_version() == api_version
        })
    }

    #[track_caller]
    fn resolve(&self, kind: &str, matches: impl Fn(&Resource) -> bool) -> Resource {
        let known = || self.resources.lock().iter().find(|resource| matches(resource)).cloned();
        wait::until_ok(&format!("the kind {kind}"), || {
            known().map(Ok).unwrap_or_else(|| {
                let served = block_on(discover(&self.rest)).map_err(|error| error.to_string())?;
                // Kinds that have gone stay known, so that a test can ask whether their objects have too.
                let mut resources = self.resources.lock();
                *resources = served
                    .into_iter()
                    .chain(resources.drain(..))
                    .unique_by(|it| it.path(None))
                    .collect();
                drop(resources);
                known().ok_or_else(|| "the server does not have it".into())
            })
        })
    }
}

pub fn is_ready(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_null() && has_condition(pod, "Ready")
}

pub fn has_condition(object: &Value, condition: &str) -> bool {
    elements(&object["status"]["conditions"])
        .iter()
        .any(|it| it["type"] == condition && it["status"] == "True")
}

#[track_caller]
fn succeed<T>(result: Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error:#}"),
    }
}
