//! The cluster as this plugin sees it. The survey fills it once; a running drain keeps its own current.

mod budget;
mod node;
mod pod;
mod volume;
mod workload;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1::VolumeAttachment;
use teardown::object::{Malformed, Object, Uid};

pub use self::budget::{Amount, Budget};
pub use self::node::{Health, Node};
pub use self::pod::{Placement, Pod};
pub use self::volume::{Attachment, Volume};
pub use self::workload::{Controller, Kind, Workload};

/// Pods in the order of their namespaces and names.
type Pods = BTreeMap<(String, String), Arc<Pod>>;

#[derive(Default)]
pub struct World {
    pub nodes: BTreeMap<String, Arc<Node>>,
    pods: HashMap<Uid, Arc<Pod>>,
    pods_by_node: HashMap<String, Pods>,
    pods_by_owner: HashMap<Uid, Pods>,
    pods_by_namespace: HashMap<String, Pods>,
    controllers: HashMap<Uid, Controller>,
    /// By namespace, then by name.
    budgets: HashMap<String, BTreeMap<String, Budget>>,
    /// By node, then by name.
    attachments: HashMap<String, BTreeMap<String, Attachment>>,
}

/// What is kept of one object.
pub enum Item {
    Node(Arc<Node>),
    Pod(Arc<Pod>),
    Budget(Box<Budget>),
    Attachment(Attachment),
    Controller(Uid, Controller),
}

impl Item {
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

impl World {
    pub fn insert(&mut self, item: Item) {
        match item {
            Item::Node(node) => drop(self.nodes.insert(node.name().into(), node)),
            Item::Pod(pod) => {
                self.remove_pod(pod.uid());
                self.index(&pod, |pods, key| drop(pods.insert(key, pod.clone())));
                self.pods.insert(pod.uid().clone(), pod);
            }
            Item::Budget(budget) => {
                let namespace = self.budgets.entry(budget.namespace().into()).or_default();
                namespace.insert(budget.name().into(), *budget);
            }
            Item::Attachment(attachment) => {
                let node = self.attachments.entry(attachment.node.clone()).or_default();
                node.insert(attachment.name.clone(), attachment);
            }
            Item::Controller(uid, controller) => drop(self.controllers.insert(uid, controller)),
        }
    }

    pub fn remove(&mut self, item: &Item) {
        match item {
            Item::Node(node) => drop(self.nodes.remove(node.name())),
            Item::Pod(pod) => self.remove_pod(pod.uid()),
            Item::Budget(budget) => {
                self.budgets.entry(budget.namespace().into()).or_default().remove(budget.name());
            }
            Item::Attachment(Attachment { node, name, .. }) => {
                self.attachments.entry(node.clone()).or_default().remove(name);
            }
            Item::Controller(uid, _) => drop(self.controllers.remove(uid)),
        }
    }

    fn remove_pod(&mut self, uid: &Uid) {
        if let Some(pod) = self.pods.remove(uid) {
            self.index(&pod, |pods, key| drop(pods.remove(&key)));
        }
    }

    fn index(&mut self, pod: &Pod, edit: impl Fn(&mut Pods, (String, String))) {
        let key = || (pod.namespace().to_owned(), pod.name().to_owned());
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

    pub fn pods_under<'a>(&'a self, budget: &'a Budget) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.pods_in(budget.namespace()).filter(|pod| budget.covers(pod))
    }

    pub fn node_of(&self, pod: &Pod) -> Option<&Arc<Node>> {
        self.nodes.get(pod.node.as_ref()?)
    }

    pub fn controller_of(&self, pod: &Pod) -> Option<&Controller> {
        self.controllers.get(pod.owner()?)
    }

    pub fn workload_of<'a>(&'a self, pod: &'a Pod) -> Workload<'a> {
        Workload::of(pod, self.controller_of(pod))
    }

    pub fn budgets_of<'a>(&'a self, pod: &Pod) -> Vec<&'a Budget> {
        let budgets = self.budgets.get(pod.namespace()).into_iter().flat_map(BTreeMap::values);
        budgets.filter(|budget| budget.covers(pod)).collect()
    }

    pub fn attachments_of(&self, node: &Node) -> impl Iterator<Item = &Attachment> + use<'_> {
        self.attachments.get(node.name()).into_iter().flat_map(BTreeMap::values)
    }

    /// A pod on a node that is down still calls itself ready for a while.
    pub fn is_serving(&self, pod: &Pod) -> bool {
        pod.ready && !pod.is_terminating() && self.node_of(pod).is_some_and(|node| node.is_ready())
    }
}
