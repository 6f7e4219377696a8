//! The evidence by which an add-on's run-time objects are known.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::coordination::v1::LeaseSpec;
use k8s_openapi::api::core::v1::{Pod, Secret, Service};
use k8s_openapi::api::networking::v1::{IngressClass, IngressClassSpec};
use k8s_openapi::api::storage::v1::CSIDriver;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use serde::{Deserialize, Serialize};
use teardown::object::marks::Manager;
use teardown::object::{Crd, Data, Key, Object, Resource};

use super::rbac::Kinds;
use super::{PodSummary, authors, finalizers};

/// Names that many programs go by, so that they prove nothing alone.
const COMMON: [&str; 9] =
    ["manager", "controller", "operator", "main", "app", "agent", "server", "webhook", "kube"];
/// What a Go client that names itself nothing is recorded as.
const NAMELESS: &str = "Go-http-client";
/// Programs that write what people tell them to, even when they are the add-on.
const PROXIES: [&str; 5] = ["kubectl", "helm", "argocd", "kustomize", "terraform"];
/// The same, by the last word of their names.
const FRONT_ENDS: [&str; 5] = ["ui", "dashboard", "console", "cli", "frontend"];

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Evidence {
    programs: BTreeSet<String>,
    /// The API groups that it defines or serves.
    groups: BTreeSet<String>,
    /// The names that its drivers and classes go by.
    domains: BTreeSet<String>,
    /// What the roles of its accounts allow.
    pub creates: Kinds,
    #[serde(skip_serializing_if = "Kinds::is_empty")]
    pub edits: Kinds,
    /// What its agents on the nodes may both create and delete: their own bookkeeping.
    node_state: Kinds,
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
    }

    /// Learns from a role that one of the add-on's accounts has. Its other roles are for its users.
    pub fn learn_role(&mut self, role: &Object, is_agents: bool) {
        let creates = Kinds::allowed(role, &["create"]);
        if is_agents {
            self.node_state.add(Kinds::allowed(role, &["delete"]).shared_with(&creates));
        }
        self.creates.add(creates);
        self.edits.add(Kinds::edited_by(role));
    }

    pub fn learn_cluster_admin(&mut self) {
        self.creates.add(Kinds::all());
        self.edits.add(Kinds::all());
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

    /// The program that made `object` of its own accord, if none but the add-on's wrote it.
    pub fn sole_author(&self, object: &Object) -> Option<String> {
        let authors = authors::of(object);
        let all_ours = authors.iter().all(|author| self.is_own(&author.manager, object));
        let maker = authors.into_iter().find(authors::Author::wrote_content)?.manager;
        let is_made = all_ours && self.may_have_made(&maker, object);
        (is_made && Manager::gitops(&object.meta).is_none()).then_some(maker)
    }

    /// Made by the add-on's controllers, and nothing that a backup could not bring back.
    pub fn is_by_product(&self, object: &Object) -> bool {
        !object.is::<Secret>() && Data::of(object).is_none() && self.sole_author(object).is_some()
    }

    pub fn runs_in(&self, namespace: &str) -> bool {
        self.namespaces.contains(namespace)
    }

    /// Whether its roles single `kind` out as one that it looks after.
    pub fn looks_after(&self, kind: &Resource) -> bool {
        self.edits.name(kind) || self.edits.name_status_of(kind)
    }

    /// The program that alone goes by this field manager's name.
    pub fn program_behind<'a>(&self, manager: &'a str) -> Option<&'a str> {
        let is_proxy = PROXIES.iter().any(|proxy| manager.starts_with(proxy))
            || manager.rsplit('-').next().is_some_and(|word| FRONT_ENDS.contains(&word));
        let ends = manager.match_indices('-').map(|(end, _)| end).chain([manager.len()]);
        let mut names = ends.map(|end| &manager[..end]).filter(|_| !is_proxy);
        names.find(|name| self.programs.contains(*name) && !COMMON.contains(name))
    }

    /// Whether it may be one of the add-on's programs, and as well somebody else's.
    pub fn may_be_program(&self, manager: &str) -> bool {
        manager == NAMELESS || (COMMON.contains(&manager) && self.programs.contains(manager))
    }

    /// Whether the key of a label or a taint is in a domain that the add-on goes by.
    pub fn owns_key(&self, key: &str) -> bool {
        let Some((domain, _)) = key.split_once('/') else { return false };
        let names = self.programs.iter().filter_map(|program| program.split('-').next());
        let mut names = names.filter(|name| !COMMON.contains(name));
        self.domains.union(&self.groups).any(|own| finalizers::is_within(domain, own))
            || names.any(|name| domain.split('.').any(|word| word == name && word != "node"))
    }

    fn is_own(&self, manager: &str, object: &Object) -> bool {
        // That may as well be the add-on's command-line tool, in a user's hands.
        let is_tools = manager == NAMELESS
            && !self.node_state.name(&object.resource)
            && object.name() != "default";
        let is_likely = !is_tools && object.meta.owner().is_none() && self.is_at_home(object);
        self.program_behind(manager).is_some() || (self.may_be_program(manager) && is_likely)
    }

    /// A name is not evidence: a command-line tool goes by its server's. So a role must have the kind
    /// too, and a custom resource must not look like somebody's request to a controller.
    fn may_have_made(&self, maker: &str, object: &Object) -> bool {
        if !object.resource.is_custom() {
            return self.creates.cover(&object.resource);
        }
        let is_another = |it: String| {
            self.program_behind(&it).is_some_and(|it| Some(it) != self.program_behind(maker))
        };
        let is_request = || !self.is_at_home(object) || authors::of_status(object).any(is_another);
        self.creates.name(&object.resource) && (object.meta.owner().is_some() || !is_request())
    }

    fn is_at_home(&self, object: &Object) -> bool {
        object.namespace().is_none_or(|namespace| self.runs_in(namespace))
    }
}
