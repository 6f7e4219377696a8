//! Jobs that an operator runs, each judged by its top owner.

mod leftovers;
mod orphans;
mod plan;
mod remains;
mod remarks;
#[cfg(test)]
mod tests;

use teardown::object::Object;

pub use self::orphans::{Orphans, is_operators, orphans};
pub use self::plan::{metrics_warning, plan};
pub use self::remains::{Remains, remains};
use crate::args::Selection;
use crate::katib;
use crate::list::Entry;
use crate::snapshot::Tree;
use crate::target::{Alias, Named};
use crate::workloads::Job;

/// A job that no other job owns, with all that is below it.
pub struct Family<'a> {
    pub top: &'a Job,
    tree: &'a Tree<'a>,
}

pub fn families<'a>(tree: &'a Tree<'a>, selection: &Selection) -> Vec<Family<'a>> {
    let tops =
        tree.snapshot.jobs.iter().filter(|job| tree.jobs_above(&job.object).next().is_none());
    let selected = tops.filter(|job| selection.matches(|| job.object.meta.labels.clone()));
    selected.map(|top| Family { top, tree }).collect()
}

impl Family<'_> {
    pub fn entry(&self, now: jiff::Timestamp) -> Entry {
        let Job { object, kind, progress } = self.top;
        let members = self.tree.family(object).map(|member| -> &Object { member });
        Entry {
            state: progress.phase.name(),
            is_idle: self.top.is_finished(),
            created: object.meta.creation_timestamp,
            finished: progress.finished,
            suggestion: katib::suggestion_state(self.tree, self.top),
            note: remarks::about(self.tree, self.top, now),
            ..Entry::counting(kind.name, object.namespace(), object.name(), self.tree, members)
        }
    }
}

/// A job inside it stands for the whole.
impl Named for Family<'_> {
    fn aliases(&self) -> Vec<Alias<'_>> {
        let jobs = self.tree.family(&self.top.object).filter_map(|member| self.tree.job(member));
        jobs.map(|job| (job.kind.name, job.object.name())).collect()
    }
}
