//! The library's inventory, with each job, pod and Service summed up.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Service};
use teardown::cluster::{Detail, Query};
use teardown::error::Notice;
use teardown::inventory::{Cause, Gap, Inventory, View};
use teardown::object::{Malformed, Object, Owner, Resource};
use teardown::text;

use super::kinds::experiment::SUGGESTION;
use super::kinds::rayjob::{self, ClusterName, RAY_CLUSTER, RAY_JOB, is_ray_cluster};
use super::kinds::{EXPERIMENT, Job, JobKind, KINDS, gang};
use super::service::SelectingService;
use super::workload::{BuiltInWorkload, WORKLOAD_KINDS};

pub const POD_GROUP: &str = "PodGroup";

/// The groups and names of the custom kinds that jobs own.
pub const PARTS: [(&str, &str); 4] = [
    (RAY_JOB.group, RAY_CLUSTER),
    (EXPERIMENT.group, SUGGESTION),
    ("scheduling.volcano.sh", POD_GROUP),
    ("scheduling.x-k8s.io", POD_GROUP),
];

/// What planning needs of one object.
pub enum Summary {
    Workload(BuiltInWorkload),
    Service(SelectingService),
    Job(Job),
}

impl View for Summary {
    fn of(object: Object) -> Result<(Arc<Object>, Option<Self>), Malformed> {
        if WORKLOAD_KINDS.contains(&object.resource) {
            let workload = BuiltInWorkload::of(object)?;
            Ok((workload.object.clone(), Some(Self::Workload(workload))))
        } else if object.is::<Service>() {
            let service = SelectingService::of(object)?;
            Ok((service.object.clone(), Some(Self::Service(service))))
        } else if object.is::<PersistentVolumeClaim>() && object.meta.owner().is_none() {
            Ok((object.without_body().into(), None))
        } else {
            let kind = JobKind::of(&object.resource.group, &object.resource.kind);
            let state = kind.map(|kind| kind.state(&object));
            // A finished job is never restored, and a cluster may hold thousands.
            let is_finished = state.is_some_and(|state| state.phase.is_finished());
            let object =
                Arc::new(if is_finished { object.without_managed_fields() } else { object });
            let job = kind
                .zip(state)
                .map(|(kind, state)| Self::Job(Job { kind, state, object: object.clone() }));
            Ok((object, job))
        }
    }
}

pub struct TrainingInventory {
    pub all: Inventory<Summary>,
    /// None for all of them.
    pub namespace: Option<String>,
    /// The namespaces in which the user may not read logs.
    pub closed_logs: HashSet<String>,
    /// Set if Katib's controller is known not to run.
    pub katib_is_down: Option<Notice>,
    borrowers: HashMap<ClusterName, Vec<Arc<Object>>>,
}

/// The group and name of each kind that tfclean judges.
fn known_kinds() -> impl Iterator<Item = (&'static str, &'static str)> {
    let jobs = KINDS.iter().map(|kind| (kind.group, kind.name));
    let workloads = WORKLOAD_KINDS.iter().map(|kind| (&*kind.group, &*kind.kind));
    jobs.chain(workloads).chain([("", "Service")]).chain(PARTS)
}

impl TrainingInventory {
    pub fn new(all: Inventory<Summary>, namespace: Option<&str>) -> Self {
        let ray_jobs = all.seen_of(RAY_JOB.group, RAY_JOB.name);
        let borrowers =
            ray_jobs.filter_map(|job| Some((rayjob::borrowed(job)?, job.clone()))).into_group_map();
        Self {
            all,
            namespace: namespace.map(Into::into),
            closed_logs: HashSet::new(),
            katib_is_down: None,
            borrowers,
        }
    }

    /// The lists of those kinds. Each is looked up by itself, since one group serves different
    /// kinds in different versions.
    pub fn queries(all: &Inventory<Summary>, namespace: Option<&str>) -> Vec<Query> {
        let served = known_kinds().filter_map(|(group, kind)| all.catalog().find(group, kind));
        served.map(|kind| Query::new(kind.resource.clone(), namespace)).collect()
    }

    /// The objects of those kinds, jobs first.
    pub fn objects(&self) -> impl Iterator<Item = &Arc<Object>> {
        known_kinds().flat_map(|(group, kind)| self.all.seen_of(group, kind))
    }

    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        let objects = KINDS.iter().flat_map(|kind| self.all.seen_of(kind.group, kind.name));
        objects.filter_map(|object| self.job(object))
    }

    pub fn workloads(&self) -> impl Iterator<Item = &BuiltInWorkload> {
        let objects =
            WORKLOAD_KINDS.iter().flat_map(|kind| self.all.seen_of(&kind.group, &kind.kind));
        objects.filter_map(|object| self.workload(object))
    }

    pub fn services(&self) -> impl Iterator<Item = &SelectingService> {
        self.all.seen::<Service>().filter_map(|object| self.service(object))
    }

    pub fn job(&self, object: &Object) -> Option<&Job> {
        if let Summary::Job(job) = self.all.view(object)? { Some(job) } else { None }
    }

    pub fn workload(&self, object: &Object) -> Option<&BuiltInWorkload> {
        if let Summary::Workload(workload) = self.all.view(object)? { Some(workload) } else { None }
    }

    pub fn service(&self, object: &Object) -> Option<&SelectingService> {
        if let Summary::Service(service) = self.all.view(object)? { Some(service) } else { None }
    }

    /// The dependents that have no other controller.
    pub fn children(&self, parent: &Object) -> impl Iterator<Item = &Arc<Object>> {
        let is_child = |child: &&Arc<Object>| {
            child.meta.owner().is_some_and(|owner| owner.uid == *parent.uid())
        };
        self.all.dependents(parent.uid()).iter().filter(is_child)
    }

    /// The jobs among an object's owners, nearest first.
    pub fn jobs_above<'a>(&'a self, object: &'a Object) -> impl Iterator<Item = &'a Job> {
        self.all.owners_above(object).filter_map(|owner| self.job(owner))
    }

    /// `root` and what its cascade reaches, be that shared with another owner or not.
    pub fn family(&self, root: &Arc<Object>) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        let cascade = self.all.cascade([root]);
        let members = cascade.objects().chain(cascade.shared());
        members.filter_map(|member| self.all.by_uid(member.uid())).collect_vec().into_iter()
    }

    pub fn pods(&self, root: &Arc<Object>) -> impl Iterator<Item = &BuiltInWorkload> + use<'_> {
        self.family(root)
            .filter_map(|member| self.workload(member))
            .filter(|member| member.is_pod())
    }

    /// The RayJobs that select this object as their cluster.
    pub fn borrowers(&self, object: &Object) -> impl Iterator<Item = &Job> {
        let jobs = if is_ray_cluster(object) {
            self.borrowers.get(&ClusterName::of(object))
        } else {
            None
        };
        jobs.into_iter().flatten().filter_map(|job| self.job(job))
    }

    /// Why objects of a kind, known by its name alone, may exist unseen.
    pub fn gap(&self, kind: &str) -> Option<Gap> {
        let namespace = self.namespace.as_deref();
        let mut known = known_kinds().filter(|(_, name)| *name == kind).peekable();
        if known.peek().is_some() {
            return known.find_map(|(group, _)| self.all.gap_in_kind(group, kind, namespace));
        }
        // A Trial may run any kind, such as an Argo Workflow.
        let namesakes = self.all.catalog().namespaced().filter(|resource| resource.kind == kind);
        let mut owned =
            namesakes.map(|resource| self.query_for(resource).in_detail(Detail::OwnedMetadata));
        owned.find_map(|query| self.all.gap_in(&query))
    }

    pub fn is_unseen(&self, kind: &str) -> bool {
        self.gap(kind).is_some()
    }

    /// Whether the owner is a built-in workload that would have been seen if it existed.
    pub fn covers(&self, owner: &Owner) -> bool {
        WORKLOAD_KINDS.iter().any(|kind| kind.kind == owner.kind && kind.group == owner.group())
            && !self.is_unseen(&owner.kind)
    }

    /// PodGroups are worth a word only where something is gang-scheduled.
    pub fn warnings(&self) -> Vec<Notice> {
        let matters = |kind: &&str| {
            *kind != POD_GROUP || self.objects().any(|object| gang::is_scheduled(object))
        };
        let kinds = known_kinds().map(|(_, kind)| kind).unique();
        let gaps = kinds
            .filter(|kind| self.is_unseen(kind))
            .filter(matters)
            .filter_map(|kind| self.gap(kind));
        gaps.unique()
            .map(|gap| Notice::new(format!("{gap}, so those and their pods are kept")))
            .collect()
    }

    /// Set if the server failed to list a kind of job that it serves. A sweep is then incomplete.
    pub fn shortfall(&self) -> Option<Notice> {
        let served = KINDS.iter().filter_map(|kind| self.all.catalog().find(kind.group, kind.name));
        let gaps =
            served.filter_map(|kind| self.all.gap(&kind.resource, self.namespace.as_deref()));
        let failed = gaps.filter(|gap| matches!(gap.cause, Cause::Failed(_)));
        let kinds = text::some_of(failed.map(|gap| gap.resource));
        (!kinds.is_empty())
            .then(|| Notice::new(format!("incomplete, as the server failed to list {kinds}")))
    }

    /// Follows a kind wherever the survey looked. None if it was not listed.
    pub fn query(&self, group: &str, kind: &str) -> Option<Query> {
        let query = self.query_for(&self.all.catalog().find(group, kind)?.resource);
        self.all.gap_in(&query).is_none().then_some(query)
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
