//! Jobs that an operator runs, each judged by its top owner.

mod decide;
mod leftovers;
mod orphans;
mod remains;
mod remarks;
#[cfg(test)]
mod tests;

use teardown::object::Object;

pub use self::decide::{metrics_warning, plan};
pub use self::orphans::{Orphans, is_operators, orphans};
pub use self::remains::{Remains, remains};
use crate::model::Selection;
use crate::model::TrainingInventory;
use crate::model::kinds::Job;
use crate::model::target::{Alias, Named};
use crate::plan::entry::Entry;
use crate::plan::katib;

/// A job that no other job owns, with all that is below it.
pub struct Family<'a> {
    pub top: &'a Job,
    inventory: &'a TrainingInventory,
}

pub fn families<'a>(inventory: &'a TrainingInventory, selection: &Selection) -> Vec<Family<'a>> {
    let tops = inventory.jobs().filter(|job| inventory.jobs_above(&job.object).next().is_none());
    let selected = tops.filter(|job| selection.matches(|| job.object.meta.labels.clone()));
    selected.map(|top| Family { top, inventory }).collect()
}

impl Family<'_> {
    pub fn entry(&self, now: jiff::Timestamp) -> Entry {
        let Job { object, kind, state } = self.top;
        let members = self.inventory.family(object).map(|member| -> &Object { member });
        Entry {
            state: state.phase.name(),
            is_idle: self.top.is_finished(),
            created: object.meta.creation_timestamp,
            finished: state.finished,
            suggestion: katib::suggestion_state(self.inventory, self.top),
            note: remarks::about(self.inventory, self.top, now),
            ..Entry::counting(kind.name, object.namespace(), object.name(), self.inventory, members)
        }
    }
}

/// A job inside it stands for the whole.
impl Named for Family<'_> {
    fn aliases(&self) -> Vec<Alias<'_>> {
        let jobs =
            self.inventory.family(&self.top.object).filter_map(|member| self.inventory.job(member));
        jobs.map(|job| (job.kind.name, job.object.name())).collect()
    }
}
