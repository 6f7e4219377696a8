//! A snapshot as a forest of owners and dependents, followed by UID.

use std::collections::HashMap;
use std::sync::Arc;

use teardown::object::{Object, Owners, Uid};
use teardown::run::actions::AwaitGone;

use super::{Selecting, Snapshot, Workload};
use crate::workloads::Job;
use crate::workloads::rayjob::{self, ClusterName, RAY_JOB, is_ray_cluster};

pub struct Tree<'a> {
    pub snapshot: &'a Snapshot,
    pub owners: Owners<'a>,
    jobs: HashMap<&'a Uid, &'a Job>,
    workloads: HashMap<&'a Uid, &'a Workload>,
    services: HashMap<&'a Uid, &'a Selecting>,
    borrowers: HashMap<ClusterName, Vec<&'a Job>>,
}

impl<'a> Tree<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let ray_jobs = snapshot.jobs.iter().filter(|job| job.is(&RAY_JOB));
        let borrowers = ray_jobs.filter_map(|job| Some((rayjob::borrowed(&job.object)?, job)));
        Self {
            snapshot,
            owners: Owners::new(snapshot.objects()),
            jobs: snapshot.jobs.iter().map(|it| (it.object.uid(), it)).collect(),
            workloads: snapshot.workloads.iter().map(|it| (it.object.uid(), it)).collect(),
            services: snapshot.services.iter().map(|it| (it.object.uid(), it)).collect(),
            borrowers: itertools::Itertools::into_group_map(borrowers),
        }
    }

    pub fn job(&self, object: &Object) -> Option<&'a Job> {
        self.jobs.get(object.uid()).copied()
    }

    pub fn workload(&self, object: &Object) -> Option<&'a Workload> {
        self.workloads.get(object.uid()).copied()
    }

    pub fn service(&self, object: &Object) -> Option<&'a Selecting> {
        self.services.get(object.uid()).copied()
    }

    /// The dependents that have no other controller.
    pub fn children(&self, parent: &Object) -> impl Iterator<Item = &'a Arc<Object>> {
        self.owners
            .dependents(parent.uid())
            .iter()
            .copied()
            .filter(|child| child.meta.owner().is_some_and(|owner| owner.uid == *parent.uid()))
    }

    /// The jobs among an object's owners, nearest first.
    pub fn jobs_above(&self, object: &'a Arc<Object>) -> impl Iterator<Item = &'a Job> {
        let owner = |object: &&'a Arc<Object>| self.owners.get(&object.meta.owner()?.uid);
        // Owner references can form a cycle.
        std::iter::successors(owner(&object), owner).take(32).filter_map(|owner| self.job(owner))
    }

    /// `root`, and all that goes with it.
    pub fn family(&self, root: &'a Arc<Object>) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        [root].into_iter().chain(self.owners.descendants(root.uid()))
    }

    pub fn pods(&self, root: &'a Arc<Object>) -> impl Iterator<Item = &'a Workload> {
        self.family(root).filter_map(|it| self.workload(it)).filter(|it| it.is_pod())
    }

    /// Waits until `root` and all that goes with it are gone.
    pub fn await_gone(&self, root: &'a Arc<Object>) -> AwaitGone {
        AwaitGone::new(root)
            .taking(self.owners.descendants(root.uid()).into_iter().cloned())
            .watching_all_namespaces(self.snapshot.is_everywhere())
    }

    /// The RayJobs that select this object as their cluster.
    pub fn borrowers(&self, object: &Object) -> &[&'a Job] {
        let name = is_ray_cluster(object).then(|| ClusterName::of(object));
        name.and_then(|name| self.borrowers.get(&name)).map_or(&[], Vec::as_slice)
    }
}
