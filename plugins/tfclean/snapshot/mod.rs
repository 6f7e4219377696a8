//! What the planner knows of a cluster.

mod tree;
mod workload;

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job as BatchJob;
use k8s_openapi::api::core::v1::{Pod, ReplicationController, Service};
use serde::Deserialize;
use teardown::cluster::Query;
use teardown::error::Notice;
use teardown::object::{Labels, Malformed, Object, Owner, Resource};

pub use self::tree::Tree;
pub use self::workload::{Life, Workload};
use crate::workloads::experiment::SUGGESTION;
use crate::workloads::rayjob::{RAY_CLUSTER, RAY_JOB};
use crate::workloads::{EXPERIMENT, Job, Kind};

pub const CLAIM: &str = "PersistentVolumeClaim";
pub const POD_GROUP: &str = "PodGroup";

/// The groups and names of the custom kinds that jobs own.
pub const PARTS: [(&str, &str); 4] = [
    (RAY_JOB.group, RAY_CLUSTER),
    (EXPERIMENT.group, SUGGESTION),
    ("scheduling.volcano.sh", POD_GROUP),
    ("scheduling.x-k8s.io", POD_GROUP),
];

pub static WORKLOAD_KINDS: LazyLock<[Resource; 6]> = LazyLock::new(|| {
    [
        Resource::of::<Pod>(),
        Resource::of::<ReplicationController>(),
        Resource::of::<ReplicaSet>(),
        Resource::of::<Deployment>(),
        Resource::of::<StatefulSet>(),
        Resource::of::<BatchJob>(),
    ]
});

fn is_workload_kind(group: &str, kind: &str) -> bool {
    WORKLOAD_KINDS.iter().any(|known| known.kind == kind && known.group == group)
}

#[derive(Default)]
pub struct Snapshot {
    /// None for all of them.
    pub namespace: Option<String>,
    pub workloads: Vec<Workload>,
    pub services: Vec<Selecting>,
    pub jobs: Vec<Job>,
    /// Whatever else a job may own.
    pub parts: Vec<Arc<Object>>,
    pub listed: Vec<Resource>,
    /// The kinds that may have objects which could not be listed. Any other that was not listed is not installed.
    pub unseen: HashSet<String>,
    /// The namespaces in which the user may not read logs.
    pub closed_logs: HashSet<String>,
    /// Set if Katib's controller is known not to run.
    pub katib_is_down: Option<Notice>,
    pub warnings: Vec<Notice>,
}

/// One object, cut down to what planning needs.
pub enum Digest {
    Workload(Workload),
    Service(Selecting),
    Job(Job),
    Part(Arc<Object>),
}

impl Digest {
    /// Picks the way to digest the objects of one kind.
    pub fn for_kind(resource: &Resource) -> impl Fn(Object) -> Result<Self, Malformed> + use<> {
        let is_workload = is_workload_kind(&resource.group, &resource.kind);
        let job_kind = Kind::of(&resource.group, &resource.kind);
        move |object| {
            Ok(if is_workload {
                Self::Workload(Workload::of(object)?)
            } else if let Some(kind) = job_kind {
                let object = object.without_managed_fields();
                Self::Job(Job { kind, progress: kind.progress(&object), object: object.into() })
            } else if object.is::<Service>() {
                Self::Service(Selecting::of(object.without_managed_fields())?)
            } else {
                Self::Part(object.without_managed_fields().into())
            })
        }
    }
}

impl Snapshot {
    pub fn add(&mut self, digest: Digest) {
        match digest {
            Digest::Workload(workload) => self.workloads.push(workload),
            Digest::Service(service) => self.services.push(service),
            Digest::Job(job) => self.jobs.push(job),
            Digest::Part(part) => self.parts.push(part),
        }
    }

    pub fn objects(&self) -> impl Iterator<Item = &Arc<Object>> {
        let jobs = self.jobs.iter().map(|job| &job.object);
        let workloads = self.workloads.iter().map(|workload| &workload.object);
        let services = self.services.iter().map(|service| &service.object);
        jobs.chain(workloads).chain(services).chain(&self.parts)
    }

    /// Whether the owner is a built-in workload that would be in the snapshot if it existed.
    pub fn covers(&self, owner: &Owner) -> bool {
        is_workload_kind(owner.group(), &owner.kind) && !self.unseen.contains(&owner.kind)
    }

    /// Follows a kind wherever the snapshot looked. None if it was not listed.
    pub fn query(&self, group: &str, kind: &str) -> Option<Query> {
        let resource = self.listed.iter().find(|it| it.kind == kind && it.group == group)?;
        Some(self.query_for(resource))
    }

    pub fn query_for(&self, resource: &Resource) -> Query {
        Query::new(resource.clone(), self.namespace.as_deref())
    }

    pub fn is_everywhere(&self) -> bool {
        self.namespace.is_none()
    }

    /// `in namespace ml`.
    pub fn place(&self) -> String {
        self.namespace
            .as_ref()
            .map_or("in any namespace".into(), |namespace| format!("in namespace {namespace}"))
    }
}

/// A Service and its selector.
pub struct Selecting {
    pub object: Arc<Object>,
    /// None if it is the same as the labels. So it is for an operator's, which come in thousands.
    selector: Option<Labels>,
}

impl Selecting {
    fn of(object: Object) -> Result<Self, Malformed> {
        let selector = Some(selector_of(&object)?).filter(|it| *it != object.meta.labels);
        Ok(Self { selector, object: object.into() })
    }

    pub fn selector(&self) -> &Labels {
        self.selector.as_ref().unwrap_or(&self.object.meta.labels)
    }

    pub fn selects(&self, labels: &Labels) -> bool {
        !self.selector().is_empty()
            && self.selector().iter().all(|(key, value)| labels.get(key) == Some(value))
    }
}

pub fn selector_of(service: &Object) -> Result<Labels, Malformed> {
    #[derive(Default, Deserialize)]
    struct Spec {
        selector: Option<Labels>,
    }
    Ok(service.spec::<Spec>()?.selector.unwrap_or_default())
}
