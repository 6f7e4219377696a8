//! Whether something may be deleted with all that it owns, and the delete that checks so again.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use teardown::object::{Object, Uid, marks};
use teardown::run::actions::Delete;

use super::{Planner, Removal};
use crate::actions::Recheck;
use crate::snapshot::Snapshot;
use crate::workloads::rayjob::{self, RAY_CLUSTER, RAY_JOB};

const CLAIM: &str = <PersistentVolumeClaim as k8s_openapi::Resource>::KIND;

/// The RayJobs and claims that a plan has judged. Any other is a newcomer.
pub(super) fn judged(snapshot: &Snapshot) -> HashSet<Uid> {
    let judged =
        snapshot.objects().filter(|it| [CLAIM, RAY_JOB.name].contains(&&*it.resource.kind));
    judged.map(|object| object.uid().clone()).collect()
}

impl<'a> Planner<'a> {
    /// Why deleting `root` would take along something that must stay.
    pub fn obstacle(&self, root: &'a Arc<Object>) -> Option<String> {
        self.tree.family(root).find_map(|member| {
            let why = self.must_stay(member)?;
            Some(match member.uid() == root.uid() {
                true => format!("it {why}"),
                false => format!("it would take along {member}, which {why}"),
            })
        })
    }

    /// Completes "it …".
    fn must_stay(&self, object: &'a Object) -> Option<String> {
        let unseen = |kind: &&str| self.snapshot.unseen.contains(*kind);
        let guards_data = !self.extent.delete_data;
        let is_cluster = object.resource.kind == RAY_CLUSTER;
        let job = self.tree.job(object);
        let may_own_claims =
            self.tree.workload(object).map_or(job.is_some() || is_cluster, |it| it.owns_claims);
        let is_its_maker = |uid: &Uid| object.meta.owner().is_some_and(|owner| owner.uid == *uid);
        let mut borrowers = self.tree.borrowers(object).iter();

        if marks::is_kept(&object.meta) {
            Some(format!("is marked {}", marks::KEEP))
        } else if guards_data && object.is::<PersistentVolumeClaim>() {
            Some("holds data; pass --delete-data".into())
        } else if guards_data && may_own_claims && unseen(&CLAIM) {
            Some("may own volume claims, and you may not list those; pass --delete-data".into())
        } else if let Some(kind) = job.and_then(|job| job.kind.through.iter().copied().find(unseen))
        {
            Some(format!("may own {kind}s, and those could not be listed"))
        } else {
            let user =
                borrowers.find(|job| !job.is_finished() || is_its_maker(job.object.uid()))?;
            Some(format!("is a shared cluster, selected by RayJob {}", user.object.name()))
        }
    }

    /// Deletes `root` and waits for all that it owns. Ask for an [obstacle](Self::obstacle) first.
    pub fn delete(&mut self, root: &'a Arc<Object>, rechecks: &[Recheck]) -> Delete {
        let family = self.tree.family(root).collect_vec();
        self.plan.irreversible |= family.iter().any(|it| it.is::<PersistentVolumeClaim>());
        let delete = Delete::new(root)
            .taking(family.iter().skip(1).map(|&dependent| dependent.clone()))
            .watching_all_namespaces(self.snapshot.is_everywhere());
        let clusters = family.iter().filter(|it| it.resource.kind == RAY_CLUSTER);
        let own =
            clusters.filter_map(|it| self.no_new_borrower(it)).chain(self.no_new_claim(&family));
        rechecks.iter().cloned().chain(own).fold(delete, |delete, recheck| recheck.guard(delete))
    }

    pub fn removal(&self, root: &'a Arc<Object>, delete: Delete, reason: &str) -> Removal<'a> {
        Removal::new(delete.step(reason), self.tree.pods(root).collect())
    }

    fn no_new_borrower(&self, cluster: &Arc<Object>) -> Option<Recheck> {
        let (query, cluster) = (self.snapshot.query(RAY_JOB.group, RAY_JOB.name)?, cluster.clone());
        Some(Recheck::no_newcomer(query, self.judged.clone(), move |job| {
            let borrows = job.namespace() == cluster.namespace()
                && rayjob::borrowed_cluster(job)? == cluster.name();
            borrows.then(|| format!("{job} has selected {cluster} since the plan"))
        }))
    }

    fn no_new_claim(&self, family: &[&Arc<Object>]) -> Option<Recheck> {
        self.tree.job(family.first()?).filter(|_| !self.extent.delete_data)?;
        let query = self.snapshot.query("", CLAIM)?.metadata_only();
        let members: HashSet<_> = family.iter().map(|member| member.uid().clone()).collect();
        Some(Recheck::no_newcomer(query, self.judged.clone(), move |claim| {
            let owned = claim.meta.owner_references.iter().any(|it| members.contains(&it.uid));
            owned.then(|| format!("it would now take along {claim}"))
        }))
    }
}
