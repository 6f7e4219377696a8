//! What the rules for jobs, orphans and classic clusters share.

mod deletion;
mod indexes;
mod logs;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use teardown::error::Notice;
use teardown::inventory::Gap;
use teardown::object::{Object, marks};
use teardown::{Plan, Step, text};

use self::indexes::Indexes;
use crate::model::{BuiltInWorkload, Options, Selection, TrainingInventory};
use crate::plan::entry::Entry;

/// The reason to keep an object that has the keep mark.
pub fn mark_on(object: &Object) -> Option<String> {
    marks::is_kept(&object.meta).then(|| format!("it is marked {}", marks::KEEP))
}

pub struct Planner<'a> {
    pub plan: Plan,
    /// The workloads of which something goes.
    pub touched: Vec<Entry>,
    pub inventory: &'a TrainingInventory,
    pub selection: &'a Selection,
    pub options: &'a Options,
    pub now: Timestamp,
    pub indexes: Indexes,
    /// What stays because of what it may take along, and where that may hide.
    kept_for_gaps: Vec<(Arc<Object>, Vec<Gap>)>,
    kept_for_logs: BTreeSet<String>,
}

/// A step that removes something, and the pods that go with it.
pub struct Removal<'a> {
    pub step: Step,
    pub pods: Vec<&'a BuiltInWorkload>,
}

impl<'a> Removal<'a> {
    pub fn new(step: Step, pods: Vec<&'a BuiltInWorkload>) -> Self {
        Self { step: step.frees(pods.iter().map(|pod| &pod.holds).sum()), pods }
    }
}

impl<'a> Planner<'a> {
    pub fn new(inventory: &'a TrainingInventory, options: &'a Options, now: Timestamp) -> Self {
        Self {
            plan: Plan::default(),
            touched: Vec::new(),
            indexes: Indexes::new(inventory),
            kept_for_gaps: Vec::new(),
            kept_for_logs: BTreeSet::new(),
            selection: &options.selection,
            inventory,
            options,
            now,
        }
    }

    pub fn finish(mut self) -> Plan {
        self.plan.warnings.extend(self.logs_warning());
        self.report_gaps();
        self.plan
    }

    /// A sweep takes only finished work.
    pub fn is_sweep(&self) -> bool {
        let Selection { older_than, failed_older_than, .. } = self.selection;
        self.inventory.is_everywhere() || older_than.or(*failed_older_than).is_some()
    }

    /// Keeps something. If the user asked for it by name, that is a refusal.
    pub fn refuse(&mut self, object: &Arc<Object>, reason: String) {
        if self.selection.is_by_name() {
            self.plan.blockers.push(Notice::new(format!("{object} is kept")).hint(&reason));
        }
        self.plan.keep(object, reason);
    }

    /// Why something that `event` at `when` is not old enough to go.
    pub fn too_recent(&self, event: &str, when: Option<Timestamp>, failed: bool) -> Option<String> {
        let Selection { older_than, failed_older_than, .. } = self.selection;
        let least = if failed { failed_older_than.or(*older_than) } else { *older_than };
        let least = least.filter(|least| !least.is_zero())?;
        let Some(when) = when else { return Some(format!("it does not say when it {event}")) };
        let age = Duration::try_from(self.now.duration_since(when)).unwrap_or_default();
        (age < least).then(|| format!("it {event} less than {} ago", text::duration(least)))
    }

    /// Adds the removals of one job or its orphans. None starts before all of its logs are saved.
    pub fn commit(&mut self, entry: Entry, removals: Vec<Removal<'a>>, failed: bool) {
        let item: Arc<str> = entry.to_string().into();
        let pods = removals.iter().flat_map(|removal| removal.pods.iter().copied());
        match self.logs_to_save(&item, pods, failed) {
            Ok(pods) => {
                let saved = self.save_logs(&item, &pods);
                if !removals.is_empty() {
                    self.touched.push(entry);
                }
                for Removal { step, .. } in removals {
                    self.plan.add(step.item(item.clone()).after(saved));
                }
            }
            Err(reason) => {
                for removal in removals {
                    self.plan.keep(removal.step.subject, &reason);
                }
                if self.selection.is_by_name() {
                    self.plan.blockers.push(Notice::new(format!("{item} is kept")).hint(reason));
                }
            }
        }
    }
}
