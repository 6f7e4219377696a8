//! Whether something may be deleted with all that it owns, and the delete that checks so again.

use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::batch::v1::Job as BatchJob;
use teardown::backup::Section;
use teardown::error::Notice;
use teardown::inventory::{Cascade, Objection};
use teardown::object::{Data, Object, Uid};
use teardown::run::actions::Delete;
use teardown::text;

use super::{Planner, Removal};
use crate::actions::Recheck;
use crate::model::kinds::gang;
use crate::model::kinds::rayjob::{RAY_JOB, is_ray_cluster};
use crate::model::{BuiltInWorkload, POD_GROUP};

impl<'a> Planner<'a> {
    /// Deletes `root` and waits for all that it owns, or says why it must stay.
    pub fn delete(&mut self, root: &Arc<Object>, rechecks: &[Recheck]) -> Result<Delete, String> {
        let cascade = self.inventory.all.cascade([root]);
        if let Some(obstacle) = self.obstacle(root, &cascade) {
            return Err(obstacle);
        }
        let delete = Delete::new(root, &cascade, &self.options.policy)
            .map_err(|objection| objection.to_string())?;
        let mut delete = delete.watching_all_namespaces(self.inventory.is_everywhere());
        // The inventory may have dropped the status that says so.
        if root.is::<BatchJob>()
            && self.inventory.workload(root).is_some_and(BuiltInWorkload::has_ended)
        {
            delete = delete.backed_up_in(Some(Section::Finished));
        }
        let clusters = cascade.objects().filter(|member| is_ray_cluster(member));
        let unshared = clusters.filter_map(|cluster| self.indexes.no_borrower(cluster));
        Ok(rechecks
            .iter()
            .cloned()
            .chain(unshared)
            .fold(delete, |delete, recheck| recheck.guard(delete)))
    }

    /// Why a controller must not be made to delete these.
    pub fn obstacle_to_delegating(&mut self, roots: &[&Arc<Object>]) -> Option<String> {
        roots.iter().find_map(|root| {
            let cascade = self.inventory.all.cascade([*root]).without_orphaning();
            Some(format!("{root} stays: {}", self.obstacle(root, &cascade)?))
        })
    }

    pub fn removal(&mut self, root: &Arc<Object>, delete: Delete, reason: &str) -> Removal<'a> {
        let step = delete.step(reason);
        self.plan.irreversible |= step.takes().iter().any(|taken| Data::of(taken).is_some());
        Removal::new(step, self.inventory.pods(root).collect())
    }

    /// What no flag for the unseen would get past comes first.
    fn obstacle(&mut self, root: &Arc<Object>, cascade: &Cascade) -> Option<String> {
        let members = || cascade.objects().chain(cascade.shared());
        let mut gaps = match cascade.objection(&self.options.policy) {
            Some(Objection::Unseen { gaps }) => gaps,
            Some(seen) => return Some(seen.to_string()),
            None => Vec::new(),
        };
        if let Some((member, why)) =
            members().find_map(|member| Some((member, self.must_stay(member)?)))
        {
            let subject = if member.uid() == root.uid() {
                "it".into()
            } else {
                format!("it would take along {member}, which")
            };
            return Some(format!("{subject} {why}"));
        }
        if let Some(gap) = self.inventory.gap(POD_GROUP)
            && !self.options.policy.accepts(&gap)
            && members().any(|member| member.resource.is_custom())
            && members().any(|member| gang::is_scheduled(member))
        {
            gaps.push(gap);
        }
        if gaps.is_empty() {
            return None;
        }
        self.kept_for_gaps.push((root.clone(), gaps.clone()));
        Some(Objection::Unseen { gaps }.to_string())
    }

    /// What only tfclean knows of one object. Completes "it …".
    fn must_stay(&self, object: &Object) -> Option<String> {
        let inventory = self.inventory;
        let is_its_maker = |uid: &Uid| object.meta.owner().is_some_and(|owner| owner.uid == *uid);
        let mut borrowers = inventory.borrowers(object);
        let mut between = inventory.job(object).into_iter().flat_map(|job| job.through());
        if let Some(user) =
            borrowers.find(|job| !job.is_finished() || is_its_maker(job.object.uid()))
        {
            Some(format!("is a shared cluster, selected by RayJob {}", user.object.name()))
        } else if let Some(kind) = between.find(|kind| inventory.is_unseen(kind)) {
            Some(format!("may own {kind}s, and those could not be listed"))
        } else if is_ray_cluster(object) && inventory.is_unseen(RAY_JOB.name) {
            Some("may be shared, and RayJobs could not be listed".into())
        } else {
            None
        }
    }

    /// Says once what the gaps have kept. If that is a part of a named target, it is a blocker.
    pub(super) fn report_gaps(&mut self) {
        let (kept, gaps): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.kept_for_gaps).into_iter().unzip();
        if kept.is_empty() {
            return;
        }
        let gaps = gaps.into_iter().flatten().unique().collect_vec();
        let kinds = gaps.iter().map(|gap| gap.plural()).unique().join(", ");
        let message = format!(
            "{kinds} could not be checked for keep marks or data; keeping {}",
            text::some_of(kept)
        );
        let flag = Objection::Unseen { gaps }.flag().unwrap_or_default();
        let notice = Notice::new(message)
            .hint(format!("pass {flag} to accept that they go with their owners"));
        if !self.selection.is_by_name() {
            self.plan.warnings.push(notice);
        } else if self.plan.blockers.is_empty() {
            self.plan.blockers.push(notice);
        }
    }
}
