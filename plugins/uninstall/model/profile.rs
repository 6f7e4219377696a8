//! What an add-on's own objects say about it, whichever of them go.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{Namespace, Node, Service};
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use teardown::object::{Crd, Key, Object};

use super::rbac::Kinds;
use super::recipes::Deployer;
use super::traces::Traces;
use super::volume::Volume;
use super::{AddOn, Evidence, Origin, PodSummary, is_workload, rbac, webhooks};

/// Worked out once, as many guards ask.
pub struct Profile<'a> {
    add_on: &'a AddOn,
    pub evidence: Evidence,
    workloads: HashMap<Key, PodSummary>,
    /// The accounts that its bindings give rights to, each with the role.
    pub grants: Vec<(Key, Key)>,
    /// The accounts that may edit its custom resources, and so remove its finalizers.
    pub operators: HashSet<Key>,
    /// It has a controller, and it is certain that none of its pods runs.
    pub controller_is_gone: bool,
    /// The group and version of each API of its own that does not answer.
    pub dead_apis: Vec<(String, String)>,
    /// Every CRD in the cluster that converts through a Service, with that Service.
    pub conversions: Vec<(&'a Arc<Object>, Key)>,
    /// The volumes that were read, by their claims. A name may have had several.
    pub volumes: HashMap<Key, Vec<Volume<'a>>>,
    /// The pods and workloads that name each object.
    pub users: HashMap<Key, Vec<&'a Arc<Object>>>,
    pub bindings: Vec<(&'a Arc<Object>, rbac::Binding)>,
    pub traces: Vec<(&'a Arc<Object>, Traces)>,
    /// What the roles of its accounts let them list.
    pub reads: Kinds,
    /// The GitOps tools that it is, or has.
    pub deployers: Vec<&'a Deployer>,
}

impl<'a> Profile<'a> {
    pub fn of(add_on: &'a AddOn) -> Self {
        let objects = add_on.inventory.objects().map(Arc::as_ref).chain(&add_on.absent);
        let workloads =
            objects.filter_map(|object| PodSummary::of(object).map(|pods| (Key::of(object), pods)));
        let grants = add_on.parts().filter_map(rbac::Binding::of).flat_map(|binding| {
            binding.accounts().map(|account| (account, binding.role.clone())).collect_vec()
        });
        let mut profile = Self {
            add_on,
            evidence: Evidence::default(),
            workloads: workloads.collect(),
            grants: grants.collect(),
            operators: HashSet::new(),
            controller_is_gone: false,
            dead_apis: dead_apis(add_on),
            conversions: webhooks::conversions(&add_on.inventory).collect(),
            volumes: Volume::all(&add_on.inventory)
                .into_group_map_by(|volume| volume.claim.clone()),
            users: HashMap::new(),
            bindings: rbac::bindings(&add_on.inventory).collect(),
            traces: Vec::new(),
            reads: Kinds::default(),
            deployers: Vec::new(),
        };
        profile.evidence = profile.find_evidence();
        let granted =
            |part: &&Object| profile.grants.iter().any(|(_, role)| *role == Key::of(part));
        for role in add_on.parts().filter(|part| rbac::is_role(part)).filter(granted) {
            profile.reads.add(Kinds::allowed(role, &["list", "watch"]));
        }
        profile.users = profile.find_users();
        profile.traces = profile.find_traces();
        profile.deployers = add_on.deployers.iter().filter(|it| profile.is_deployer(it)).collect();
        profile.operators = profile.find_operators();
        profile.controller_is_gone = profile.has_only_stopped_controllers();
        profile
    }

    /// None if it is no workload, or only its metadata was read.
    pub fn pods_of(&self, workload: &Object) -> Option<&PodSummary> {
        let pod = self.add_on.inventory.view(workload).map(|state| &state.summary);
        pod.or_else(|| self.workloads.get(&Key::of(workload)))
    }

    /// Whether it makes the add-on's controller delete what that has deployed.
    pub fn prunes(&self, finalizer: &str) -> bool {
        self.deployers.iter().any(|deployer| deployer.prunes(finalizer))
    }

    fn is_deployer(&self, deployer: &Deployer) -> bool {
        let catalog = self.add_on.inventory.catalog();
        deployer.kinds.iter().filter_map(|name| catalog.find(&name.group, &name.kind)).any(|kind| {
            let crd = Key::named::<Crd>(None, &kind.resource.to_string());
            self.evidence.edits.name_status_of(&kind.resource)
                || self.add_on.parts().any(|part| Key::of(part) == crd)
        })
    }

    fn find_users(&self) -> HashMap<Key, Vec<&'a Arc<Object>>> {
        let users = self.add_on.inventory.objects().filter(|object| is_workload(object));
        let uses = users.flat_map(|user| {
            self.pods_of(user)
                .into_iter()
                .flat_map(|pods| &pods.uses)
                .map(move |used| (used.clone(), user))
        });
        uses.into_group_map()
    }

    fn find_traces(&self) -> Vec<(&'a Arc<Object>, Traces)> {
        let inventory = &self.add_on.inventory;
        let marked = inventory.seen::<Node>().chain(inventory.seen::<Namespace>());
        let all = marked.map(|object| (object, Traces::on(object, &self.evidence)));
        all.filter(|(_, traces)| !traces.is_empty() || !traces.doubtful_taints.is_empty()).collect()
    }

    fn find_evidence(&self) -> Evidence {
        let mut evidence = self.add_on.facts.evidence.clone();
        let daemon_sets = self.add_on.parts().filter(|part| part.is::<DaemonSet>());
        let agents: HashSet<_> =
            daemon_sets.filter_map(|agent| Some(&self.pods_of(agent)?.account)).collect();
        let grants = self.grants.iter().filter(|(account, _)| agents.contains(account));
        let agent_roles: HashSet<_> = grants.map(|(_, role)| role).collect();
        let granted: HashSet<_> = self.grants.iter().map(|(_, role)| role).collect();
        let absent = self.add_on.absent.iter().filter(|object| object.is::<Service>());
        evidence.services.extend(absent.map(Key::of));
        for part in self.add_on.parts() {
            match self.pods_of(part) {
                Some(pods) => evidence.learn_workload(part, pods),
                None => evidence.learn(part),
            }
            if rbac::is_role(part) && granted.contains(&Key::of(part)) {
                evidence.learn_role(part, agent_roles.contains(&Key::of(part)));
            }
        }
        if granted.iter().any(|role| role.name == "cluster-admin") {
            evidence.learn_cluster_admin();
        }
        evidence
    }

    fn find_operators(&self) -> HashSet<Key> {
        let edits_own_kinds = |role: &Key| match self.add_on.inventory.get(role) {
            Some(role) => Kinds::edited_by(role)
                .groups()
                .any(|group| group == "*" || self.evidence.owns_group(group)),
            None => role.name == "cluster-admin",
        };
        let grants = self.grants.iter().filter(|(_, role)| edits_own_kinds(role));
        grants.map(|(account, _)| account.clone()).collect()
    }

    /// Where no account is known to be an operator's, any lasting workload may be the controller.
    fn has_only_stopped_controllers(&self) -> bool {
        let add_on = self.add_on;
        let lasting = add_on.parts().filter(|part| !part.is::<Job>() && !part.is::<CronJob>());
        let mut accounts: HashSet<_> =
            lasting.filter_map(|part| Some(&self.pods_of(part)?.account)).collect();
        if accounts.iter().any(|account| self.operators.contains(account)) {
            accounts.retain(|account| self.operators.contains(account));
        }
        let candidates =
            add_on.candidates.iter().filter(|candidate| candidate.origin != Origin::Hook);
        let workloads =
            candidates.map(|candidate| &candidate.object).filter(|object| is_workload(object));
        let family = add_on.inventory.cascade(workloads);
        let mut running =
            add_on.pods().filter(|(pod, state)| state.running && family.contains(pod.uid()));
        !accounts.is_empty()
            && accounts.iter().all(|account| add_on.sees_pods(account.namespace.as_deref()))
            && !running.any(|(_, state)| accounts.contains(&state.summary.account))
    }
}

fn dead_apis(add_on: &AddOn) -> Vec<(String, String)> {
    let is_part = |key: &Key| add_on.parts().any(|part| Key::of(part) == *key);
    let is_own = |(group, version): &&(String, String)| {
        let key = Key::named::<APIService>(None, &format!("{version}.{group}"));
        add_on.inventory.get(&key).is_some_and(|api| {
            is_part(&key) || webhooks::backends(api).iter().flatten().any(is_part)
        })
    };
    add_on.inventory.catalog().discovery.failing.iter().filter(is_own).cloned().collect()
}
