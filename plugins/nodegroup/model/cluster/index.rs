//! Objects by what refers to them. A survey fills it once; a running drain keeps its own current.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1::VolumeAttachment;
use teardown::object::{Malformed, Object, Uid};

use super::{Attachment, Budget, Controller, Node, Pod, Rollout, WorkloadKind, WorkloadRef};

/// A namespace and a name.
type Key = (String, String);
type Pods = BTreeMap<Key, Arc<Pod>>;

fn key_of(object: &Object) -> Key {
    (object.namespace().unwrap_or_default().into(), object.name().into())
}

#[derive(Default)]
pub struct ClusterIndex {
    pub nodes: BTreeMap<String, Arc<Node>>,
    pods: HashMap<Uid, Arc<Pod>>,
    pods_by_node: HashMap<String, Pods>,
    pods_by_owner: HashMap<Uid, Pods>,
    pods_by_namespace: HashMap<String, Pods>,
    controllers: HashMap<Uid, Controller>,
    /// The ReplicaSets of each Deployment.
    revisions: HashMap<Uid, BTreeSet<Uid>>,
    /// By namespace, then by name.
    budgets: HashMap<String, BTreeMap<String, Budget>>,
    /// Which budgets cover which pods, both ways. Selectors are matched only when something changes.
    pods_by_budget: HashMap<Key, Pods>,
    budgets_by_pod: HashMap<Uid, BTreeSet<String>>,
    /// The pods that a budget has covered at any time. An operator lifts its budget to let a pod go.
    once_budgeted: HashSet<Uid>,
    /// By node, then by name.
    attachments: HashMap<String, BTreeMap<String, Attachment>>,
}

/// What is kept of one object.
pub enum IndexEntry {
    Node(Arc<Node>),
    Pod(Arc<Pod>),
    Budget(Box<Budget>),
    Attachment(Attachment),
    Controller(Uid, Controller),
}

impl IndexEntry {
    /// For a list.
    pub fn digest(object: Object) -> Result<Option<Self>, Malformed> {
        Self::of(&object.into()).map(Some)
    }

    pub fn of(object: &Arc<Object>) -> Result<Self, Malformed> {
        Ok(if object.is::<core::Pod>() {
            Self::Pod(Pod::of(object)?.into())
        } else if object.is::<core::Node>() {
            Self::Node(Node::of(object)?.into())
        } else if object.is::<PodDisruptionBudget>() {
            Self::Budget(Budget::of(object)?.into())
        } else if object.is::<VolumeAttachment>() {
            Self::Attachment(Attachment::of(object)?)
        } else {
            Self::Controller(object.uid().clone(), Controller::of(object)?)
        })
    }
}

impl FromIterator<IndexEntry> for ClusterIndex {
    fn from_iter<I: IntoIterator<Item = IndexEntry>>(entries: I) -> Self {
        let mut index = Self::default();
        entries.into_iter().for_each(|entry| index.insert(entry));
        index
    }
}

impl ClusterIndex {
    pub fn insert(&mut self, entry: IndexEntry) {
        match entry {
            IndexEntry::Node(node) => drop(self.nodes.insert(node.name().into(), node)),
            IndexEntry::Pod(pod) => self.insert_pod(pod),
            IndexEntry::Budget(budget) => self.insert_budget(*budget),
            IndexEntry::Attachment(attachment) => {
                let node = self.attachments.entry(attachment.node.clone()).or_default();
                node.insert(attachment.name.clone(), attachment);
            }
            IndexEntry::Controller(uid, kept) => {
                if let Some(owner) = kept.revision_of() {
                    self.revisions.entry(owner.uid.clone()).or_default().insert(uid.clone());
                }
                self.controllers.insert(uid, kept);
            }
        }
    }

    pub fn remove(&mut self, entry: &IndexEntry) {
        match entry {
            IndexEntry::Node(node) => drop(self.nodes.remove(node.name())),
            IndexEntry::Pod(pod) => self.remove_pod(pod.uid()),
            IndexEntry::Budget(budget) => self.remove_budget(budget),
            IndexEntry::Attachment(Attachment { node, name, .. }) => {
                self.attachments.entry(node.clone()).or_default().remove(name);
            }
            IndexEntry::Controller(uid, _) => drop(self.controllers.remove(uid)),
        }
    }

    fn insert_pod(&mut self, pod: Arc<Pod>) {
        self.remove_pod(pod.uid());
        let covering = self.budgets_in(pod.namespace()).filter(|budget| budget.covers(&pod));
        let covering = covering.map(|budget| budget.name().into()).collect();
        self.budgets_by_pod.insert(pod.uid().clone(), covering);
        self.edit_lists(&pod, |pods, key| drop(pods.insert(key, pod.clone())));
        self.pods.insert(pod.uid().clone(), pod);
    }

    fn remove_pod(&mut self, uid: &Uid) {
        if let Some(pod) = self.pods.remove(uid) {
            self.edit_lists(&pod, |pods, key| drop(pods.remove(&key)));
            self.budgets_by_pod.remove(uid);
        }
    }

    fn insert_budget(&mut self, budget: Budget) {
        let known = self.budgets.entry(budget.namespace().into()).or_default().get(budget.name());
        if known.is_none_or(|known| known.selector != budget.selector) {
            self.remove_budget(&budget);
            let neighbours = self.pods_in(budget.namespace());
            let covered = neighbours.filter(|pod| budget.covers(pod));
            let covered: Pods = covered.map(|pod| (key_of(&pod.object), pod.clone())).collect();
            for pod in covered.values() {
                let names = self.budgets_by_pod.entry(pod.uid().clone()).or_default();
                names.insert(budget.name().into());
            }
            self.pods_by_budget.insert(key_of(&budget.object), covered);
        }
        let by_name = self.budgets.entry(budget.namespace().into()).or_default();
        by_name.insert(budget.name().into(), budget);
    }

    fn remove_budget(&mut self, budget: &Budget) {
        self.budgets.entry(budget.namespace().into()).or_default().remove(budget.name());
        let covered = self.pods_by_budget.remove(&key_of(&budget.object));
        for pod in covered.unwrap_or_default().values() {
            self.once_budgeted.insert(pod.uid().clone());
            self.budgets_by_pod.entry(pod.uid().clone()).or_default().remove(budget.name());
        }
    }

    fn edit_lists(&mut self, pod: &Pod, edit: impl Fn(&mut Pods, Key)) {
        let key = || key_of(&pod.object);
        for budget in self.budgets_by_pod.get(pod.uid()).into_iter().flatten() {
            let budget = (pod.namespace().into(), budget.clone());
            edit(self.pods_by_budget.entry(budget).or_default(), key());
        }
        edit(self.pods_by_namespace.entry(pod.namespace().into()).or_default(), key());
        if let Some(node) = &pod.node {
            edit(self.pods_by_node.entry(node.clone()).or_default(), key());
        }
        if let Some(owner) = pod.owner() {
            edit(self.pods_by_owner.entry(owner.clone()).or_default(), key());
        }
    }

    pub fn pod(&self, uid: &Uid) -> Option<&Arc<Pod>> {
        self.pods.get(uid)
    }

    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.values()
    }

    pub fn pods_on(&self, node: &Node) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        self.pods_by_node.get(node.name()).into_iter().flat_map(Pods::values)
    }

    pub fn pods_of(&self, owner: &Uid) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        self.pods_by_owner.get(owner).into_iter().flat_map(Pods::values)
    }

    pub fn pods_in(&self, namespace: &str) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        self.pods_by_namespace.get(namespace).into_iter().flat_map(Pods::values)
    }

    pub fn pods_under(&self, budget: &Budget) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        self.pods_by_budget.get(&key_of(&budget.object)).into_iter().flat_map(Pods::values)
    }

    pub fn node_of(&self, pod: &Pod) -> Option<&Arc<Node>> {
        self.nodes.get(pod.node.as_ref()?)
    }

    /// How many pods its controller wants. None for a pod that is not one of several replicas.
    pub fn replicas_of(&self, pod: &Pod) -> Option<usize> {
        self.controller_of(pod)?.replicas
    }

    /// The node that its template names, past the scheduler.
    pub fn pinned_node_of(&self, pod: &Pod) -> Option<&str> {
        self.controller_of(pod)?.pinned_to.as_deref()
    }

    pub fn controller_of(&self, pod: &Pod) -> Option<&Controller> {
        self.controllers.get(pod.owner()?)
    }

    pub fn workload_of<'a>(&'a self, pod: &'a Pod) -> WorkloadRef<'a> {
        WorkloadRef::of(pod, self.controller_of(pod))
    }

    /// What keeps up the number of pods like this one, across revisions. None if nothing does.
    pub fn app_of<'a>(&'a self, pod: &'a Pod) -> Option<&'a Uid> {
        let owner = pod.meta().owner()?;
        match self.workload_of(pod).kind {
            WorkloadKind::Replicated | WorkloadKind::Stateful => {}
            WorkloadKind::Operated if owner.is_custom() && !pod.runs_once => {}
            _ => return None,
        }
        Some(&self.controller_of(pod).and_then(Controller::revision_of).unwrap_or(owner).uid)
    }

    /// The app itself, and its revisions.
    fn makers_of<'a>(&'a self, app: &'a Uid) -> impl Iterator<Item = &'a Uid> {
        self.revisions.get(app).into_iter().flatten().chain([app])
    }

    pub fn pods_of_app<'a>(&'a self, app: &'a Uid) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.makers_of(app).flat_map(|maker| self.pods_of(maker))
    }

    /// Those that make its pods. There are none if it has gone, or is of a kind that we do not know.
    pub fn controllers_of_app<'a>(&'a self, app: &'a Uid) -> impl Iterator<Item = &'a Controller> {
        let has_revisions = self.revisions.contains_key(app);
        let makers = self.makers_of(app).filter(move |maker| !has_revisions || *maker != app);
        makers.filter_map(|maker| self.controllers.get(maker))
    }

    /// How the pod's Deployment rolls, unless it is rolling now.
    pub fn settled_rollout_of(&self, pod: &Pod) -> Option<Rollout> {
        let own = self.controller_of(pod)?;
        let deployment = &own.revision_of()?.uid;
        let rollout = self.controllers.get(deployment)?.rollout?;
        let mut active = self.controllers_of_app(deployment).filter(|set| set.replicas > Some(0));
        (active.next().is_some_and(|set| std::ptr::eq(set, own)) && active.next().is_none())
            .then_some(rollout)
    }

    pub fn is_of_unseen_deployment(&self, pod: &Pod) -> bool {
        let owner = self.controller_of(pod).and_then(Controller::revision_of);
        owner.is_some_and(|owner| {
            owner.is::<Deployment>() && !self.controllers.contains_key(&owner.uid)
        })
    }

    pub fn budgets_in(&self, namespace: &str) -> impl Iterator<Item = &Budget> + use<'_> {
        self.budgets.get(namespace).into_iter().flat_map(BTreeMap::values)
    }

    pub fn has_had_budget(&self, pod: &Pod) -> bool {
        self.once_budgeted.contains(pod.uid()) || !self.budgets_of(pod).is_empty()
    }

    pub fn budgets_of(&self, pod: &Pod) -> Vec<&Budget> {
        let names = self.budgets_by_pod.get(pod.uid()).into_iter().flatten();
        names.filter_map(|name| self.budgets.get(pod.namespace())?.get(name)).collect()
    }

    pub fn attachments_of(&self, node: &Node) -> impl Iterator<Item = &Attachment> + use<'_> {
        self.attachments.get(node.name()).into_iter().flat_map(BTreeMap::values)
    }

    /// A pod on a node that is down still calls itself ready for a while.
    pub fn is_serving(&self, pod: &Pod) -> bool {
        pod.ready && !pod.is_terminating() && self.node_of(pod).is_some_and(|node| node.is_ready())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::fixtures::{budget, pod};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_index_of_budgets_follows_every_change(changes in prop::collection::vec((any::<bool>(), "[a-c]", "[xy]", prop::bool::weighted(0.3)), 0..30)) {
            let mut index = ClusterIndex::default();
            for (is_pod, name, app, removed) in changes {
                let draft = if is_pod { pod(&name, "n").label("app", &app) } else { budget(&name, &app, json!({})) };
                let entry = IndexEntry::of(&draft.object()).unwrap();
                if removed { index.remove(&entry) } else { index.insert(entry) }
            }
            let budgets: Vec<_> = index.budgets.values().flat_map(BTreeMap::values).collect();
            for pod in index.pods() {
                let covering = budgets.iter().filter(|budget| budget.covers(pod)).map(|budget| budget.name());
                prop_assert!(index.budgets_of(pod).iter().map(|budget| budget.name()).eq(covering));
            }
            for budget in budgets {
                let covered = index.pods_in("apps").filter(|pod| budget.covers(pod));
                prop_assert!(index.pods_under(budget).map(Arc::as_ptr).eq(covered.map(Arc::as_ptr)));
            }
        }
    }
}
