//! What the rules for jobs, orphans and classic clusters share.

mod deletion;
mod indexes;
mod logs;
mod unseen;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use teardown::error::Notice;
use teardown::object::{Object, marks};
use teardown::plan::{Plan, Step};
use teardown::text;

use self::indexes::Indexes;
use self::unseen::Unseen;
pub use self::unseen::belonging_parser;
use crate::args::{Args, Extent, Logs, Selection};
use crate::list::Entry;
use crate::snapshot::{Snapshot, Tree, Workload};

/// The reason to keep an object that has the keep mark.
pub fn mark_on(object: &Object) -> Option<String> {
    marks::is_kept(&object.meta).then(|| format!("it is marked {}", marks::KEEP))
}

pub struct Planner<'a> {
    pub plan: Plan,
    /// The workloads of which something goes.
    pub touched: Vec<Entry>,
    pub tree: &'a Tree<'a>,
    pub snapshot: &'a Snapshot,
    pub selection: &'a Selection,
    pub extent: &'a Extent,
    pub now: Timestamp,
    pub indexes: Indexes,
    unseen: Option<Unseen>,
    logs: Logs,
    kept_for_logs: BTreeSet<String>,
}

/// A step that removes something, and the pods that go with it.
pub struct Removal<'a> {
    pub step: Step,
    pub pods: Vec<&'a Workload>,
}

impl<'a> Removal<'a> {
    pub fn new(step: Step, pods: Vec<&'a Workload>) -> Self {
        Self { step: step.frees(pods.iter().map(|pod| &pod.holds).sum()), pods }
    }
}

impl<'a> Planner<'a> {
    pub fn new(tree: &'a Tree<'a>, args: &'a Args, now: Timestamp) -> Result<Self> {
        let (snapshot, Args { selection, extent, .. }) = (tree.snapshot, args);
        Ok(Self {
            plan: Plan::default(),
            touched: Vec::new(),
            indexes: Indexes::new(snapshot),
            unseen: Unseen::of(snapshot, &extent.delete_unseen),
            logs: args.logs()?,
            kept_for_logs: BTreeSet::new(),
            tree,
            snapshot,
            selection,
            extent,
            now,
        })
    }

    pub fn finish(mut self) -> Plan {
        self.plan.warnings.extend(self.logs_warning());
        if let Some(unseen) = &self.unseen {
            unseen.report(&mut self.plan, self.selection);
        }
        self.plan
    }

    /// A sweep takes only finished work.
    pub fn is_sweep(&self) -> bool {
        let Selection { older_than, failed_older_than, .. } = self.selection;
        self.snapshot.is_everywhere() || older_than.or(*failed_older_than).is_some()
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
        let least =
            failed_older_than.filter(|_| failed).or(*older_than).filter(|it| !it.is_zero())?;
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
                self.touched.extend((!removals.is_empty()).then_some(entry));
                for Removal { step, .. } in removals {
                    self.plan.add(step.item(item.clone()).after(saved));
                }
            }
            Err(reason) => {
                removals.into_iter().for_each(|it| self.plan.keep(it.step.subject, &reason));
                if self.selection.is_by_name() {
                    self.plan.blockers.push(Notice::new(format!("{item} is kept")).hint(reason));
                }
            }
        }
    }
}
