//! Whether something may be deleted with all that it owns, and the delete that checks so again.

use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::batch::v1::Job as BatchJob;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use teardown::object::{Object, Uid, marks};
use teardown::run::actions::Delete;
use teardown::run::backup::Shelf;

use super::{Planner, Removal};
use crate::actions::Recheck;
use crate::snapshot::{CLAIM, Workload};
use crate::workloads::rayjob::{RAY_JOB, is_ray_cluster};

impl<'a> Planner<'a> {
    /// Why deleting `root` would take along something that must stay.
    pub fn obstacle(&self, root: &'a Arc<Object>) -> Option<String> {
        let first = |why: fn(&Self, &'a Object) -> Option<String>| {
            self.tree.family(root).find_map(|member| Some((member, why(self, member)?)))
        };
        // What is known comes first, since no flag for the unknown would get past it.
        let (member, why) = first(Self::must_stay).or_else(|| first(Self::cannot_be_checked))?;
        Some(match member.uid() == root.uid() {
            true => format!("it {why}"),
            false => format!("it would take along {member}, which {why}"),
        })
    }

    /// Completes "it …".
    fn must_stay(&self, object: &'a Object) -> Option<String> {
        if marks::is_kept(&object.meta) {
            return Some(format!("is marked {}", marks::KEEP));
        }
        if object.is::<PersistentVolumeClaim>() && !self.extent.delete_data {
            return Some("holds data; pass --delete-data".into());
        }
        let is_its_maker = |uid: &Uid| object.meta.owner().is_some_and(|owner| owner.uid == *uid);
        let mut borrowers = self.tree.borrowers(object).iter();
        let user = borrowers.find(|job| !job.is_finished() || is_its_maker(job.object.uid()))?;
        Some(format!("is a shared cluster, selected by RayJob {}", user.object.name()))
    }

    /// Completes "it …".
    fn cannot_be_checked(&self, object: &'a Object) -> Option<String> {
        let is_unseen = |kind: &str| self.snapshot.unseen.contains(kind);
        let job = self.tree.job(object);
        let has_operator = job.is_some() || is_ray_cluster(object);
        let may_own_claims = self.tree.workload(object).map_or(has_operator, |it| it.owns_claims);

        if may_own_claims && is_unseen(CLAIM) && !self.extent.delete_data {
            Some("may own volume claims, and you may not list those; pass --delete-data".into())
        } else if let Some(kind) = job.and_then(|job| job.through().find(|kind| is_unseen(kind))) {
            Some(format!("may own {kind}s, and those could not be listed"))
        } else if is_ray_cluster(object) && is_unseen(RAY_JOB.name) {
            Some("may be shared, and RayJobs could not be listed".into())
        } else {
            self.unseen.as_ref().filter(|_| has_operator).map(|unseen| unseen.reason.clone())
        }
    }

    /// Deletes `root` and waits for all that it owns. Ask for an [obstacle](Self::obstacle) first.
    pub fn delete(&mut self, root: &'a Arc<Object>, rechecks: &[Recheck]) -> Delete {
        let family = self.tree.family(root).collect_vec();
        self.plan.irreversible |= family.iter().any(|it| it.is::<PersistentVolumeClaim>());
        let mut delete = Delete::new(root)
            .taking(family.iter().skip(1).map(|&dependent| dependent.clone()))
            .watching_all_namespaces(self.snapshot.is_everywhere());
        // The snapshot may have dropped the status that says so.
        if root.is::<BatchJob>() && self.tree.workload(root).is_some_and(Workload::has_ended) {
            delete = delete.shelf(Some(Shelf::Finished));
        }
        let clusters = family.iter().filter(|it| is_ray_cluster(it));
        let unshared = clusters.filter_map(|cluster| self.indexes.no_borrower(cluster));
        let guards_data = self.tree.job(root).is_some() && !self.extent.delete_data;
        let no_claim = guards_data.then(|| self.indexes.no_claim(&family)).flatten();
        let rechecks = rechecks.iter().cloned().chain(unshared).chain(no_claim);
        rechecks.fold(delete, |delete, recheck| recheck.guard(delete))
    }

    pub fn removal(&self, root: &'a Arc<Object>, delete: Delete, reason: &str) -> Removal<'a> {
        Removal::new(delete.step(reason), self.tree.pods(root).collect())
    }
}
