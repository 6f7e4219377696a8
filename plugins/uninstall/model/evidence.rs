//! The evidence by which an add-on's run-time objects are known.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::coordination::v1::LeaseSpec;
use k8s_openapi::api::core::v1::{Pod, Secret, Service};
use k8s_openapi::api::networking::v1::{IngressClass, IngressClassSpec};
use k8s_openapi::api::storage::v1::CSIDriver;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use serde::{Deserialize, Serialize};
use teardown::object::marks::Manager;
use teardown::object::{Crd, Data, Key, Object};

use super::{PodSummary, authors, finalizers, rbac};

/// Names that many programs go by, so that they prove nothing alone.
const COMMON: [&str; 9] =
    ["manager", "controller", "operator", "main", "app", "agent", "server", "webhook", "kube"];
/// What a Go client that names itself nothing is recorded as.
const NAMELESS: &str = "Go-http-client";
/// Programs that write what people tell them to, even when they are the add-on.
const PROXIES: [&str; 5] = ["kubectl", "helm", "argocd", "kustomize", "terraform"];

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Evidence {
    programs: BTreeSet<String>,
    /// The API groups that it defines or serves.
    groups: BTreeSet<String>,
    /// The names that its drivers and classes go by.
    domains: BTreeSet<String>,
    /// The groups and resources that its roles may create.
    creates: BTreeSet<(String, String)>,
    /// Those that its agents on the nodes may both create and delete: their own bookkeeping.
    node_state: BTreeSet<(String, String)>,
    /// Where its workloads run.
    namespaces: BTreeSet<String>,
    /// The namespace of each pod, by name. None if the name is random, and so its own anywhere.
    pods: BTreeMap<String, Option<String>>,
    pub services: BTreeSet<Key>,
}

impl Evidence {
    pub fn learn_workload(&mut self, workload: &Object, pods: &PodSummary) {
        self.programs.extend(pods.programs.iter().cloned().chain([workload.name().into()]));
        self.namespaces.extend(workload.meta.namespace.clone());
    }

    /// Learns from one of the add-on's objects, live or as a manifest gives it.
    pub fn learn(&mut self, object: &Object) {
        if object.is::<Crd>() || object.is::<APIService>() {
            self.groups.extend(object.name().split_once('.').map(|(_, group)| group.into()));
        } else if object.is::<CSIDriver>() {
            self.domains.insert(object.name().into());
        } else if object.is::<IngressClass>() {
            let controller =
                object.spec::<IngressClassSpec>().ok().and_then(|spec| spec.controller);
            self.domains.extend(controller.map(|name| finalizers::domain(&name).into()));
        }
        self.creates.extend(rbac::allowed(object, &["create"]));
    }

    /// Learns from a role that one of the add-on's DaemonSets has.
    pub fn learn_agent_role(&mut self, role: &Object) {
        let deletes = rbac::allowed(role, &["delete"]);
        self.node_state.extend(
            rbac::allowed(role, &["create"]).into_iter().filter(|kind| deletes.contains(kind)),
        );
    }

    /// Learns from an object that is certain to go.
    pub fn learn_going(&mut self, object: &Object) {
        if object.is::<Crd>() {
            self.learn(object);
        } else if object.is::<Service>() {
            self.services.insert(Key::of(object));
        } else if object.is::<Pod>() {
            let is_random =
                object.meta.controller().is_some_and(|owner| owner.kind != "StatefulSet");
            let namespace = if is_random { None } else { object.meta.namespace.clone() };
            self.pods.insert(object.name().into(), namespace);
        }
    }

    pub fn forget_pods(&mut self) {
        self.pods.clear();
    }

    pub fn owns_group(&self, group: &str) -> bool {
        self.groups.contains(group)
    }

    /// Whether the add-on defines or serves the object's kind.
    pub fn owns_kind_of(&self, object: &Object) -> bool {
        self.owns_group(&object.resource.group) && object.resource.is_custom()
    }

    pub fn owns_finalizer(&self, finalizer: &str) -> bool {
        let domain = finalizers::domain(finalizer);
        !finalizers::is_built_in(finalizer)
            && self.domains.union(&self.groups).any(|own| finalizers::are_related(own, domain))
    }

    pub fn owns_driver(&self, driver: &str) -> bool {
        self.domains
            .union(&self.groups)
            .any(|own| own.contains('.') && finalizers::is_within(driver, own))
    }

    /// Why `lease` is the add-on's, if it is.
    pub fn reason_for(&self, lease: &Object) -> Option<String> {
        self.holder_of(lease).map(|pod| format!("held by its pod {pod}"))
    }

    /// The pod of the add-on that holds `lease`. controller-runtime, for one, adds `_UUID` to its name.
    pub fn holder_of(&self, lease: &Object) -> Option<String> {
        let holder = lease.spec::<LeaseSpec>().ok()?.holder_identity?;
        let ends = holder.match_indices(['_', '-', '.', ':']).map(|(end, _)| end);
        let mut names = ends.chain([holder.len()]).map(|end| &holder[..end]);
        let is_ours = |name: &&str| match self.pods.get(*name) {
            None => false,
            Some(None) => true,
            // After `web`, a dash may as well begin the name of someone else's pod.
            Some(namespace) => {
                *namespace == lease.meta.namespace && !holder[name.len()..].starts_with('-')
            }
        };
        names.find(is_ours).map(Into::into)
    }

    /// The program that wrote `object`, if none but the add-on's did.
    pub fn sole_author(&self, object: &Object) -> Option<String> {
        let authors = authors::of(object);
        let all_ours = authors.iter().all(|author| self.is_own(&author.manager, object));
        let maker = authors.into_iter().find(authors::Author::wrote_content)?;
        (all_ours && Manager::gitops(&object.meta).is_none()).then_some(maker.manager)
    }

    /// Made by the add-on's controllers, and nothing that a backup could not bring back.
    pub fn is_by_product(&self, object: &Object) -> bool {
        !object.is::<Secret>() && Data::of(object).is_none() && self.sole_author(object).is_some()
    }

    fn is_own(&self, manager: &str, object: &Object) -> bool {
        if PROXIES.iter().any(|proxy| manager.starts_with(proxy)) {
            return false;
        }
        if manager == NAMELESS {
            // That may as well be the add-on's command-line tool, in a user's hands.
            let kind = (object.resource.group.clone(), object.resource.plural.clone());
            return self.is_likely_maker(object)
                && (self.node_state.contains(&kind) || object.name() == "default");
        }
        if COMMON.contains(&manager) && self.programs.contains(manager) {
            return self.is_likely_maker(object);
        }
        let ends = manager.match_indices('-').map(|(end, _)| end).chain([manager.len()]);
        let mut names = ends.map(|end| &manager[..end]);
        names.any(|name| self.programs.contains(name) && !COMMON.contains(&name))
    }

    /// Stands in for a name: the add-on may create the kind, and the object is in no one else's place.
    fn is_likely_maker(&self, object: &Object) -> bool {
        let resource = &object.resource;
        let may_create = [resource.plural.as_str(), "*"]
            .iter()
            .any(|plural| self.creates.contains(&(resource.group.clone(), plural.to_string())));
        may_create
            && object.meta.owner().is_none()
            && object.namespace().is_none_or(|namespace| self.namespaces.contains(namespace))
    }
}
