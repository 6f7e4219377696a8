//! The inner parts of a job that has just been deleted. Garbage collection is taking them, and a
//! run that takes over from an interrupted one waits for that.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use teardown::Step;
use teardown::cluster::Query;
use teardown::object::{Object, Owner};
use teardown::plan::Verb;
use teardown::run::actions::AwaitGone;

use super::is_operators;
use crate::actions::{AwaitCollected, Recheck};
use crate::model::Options;
use crate::model::TrainingInventory;
use crate::model::kinds::experiment::SUGGESTION;
use crate::model::kinds::{EXPERIMENT, JobKind};
use crate::model::target::{Alias, Named};
use crate::plan::planner::Planner;

/// What a finalizer has held for longer is only reported, or it would fail every later sweep.
const PATIENCE: SignedDuration = SignedDuration::from_hours(1);

/// An object whose only owner, a job or a Suggestion, is gone.
pub struct Remains<'a> {
    pub root: &'a Arc<Object>,
    owner: &'a Owner,
    /// The owner's kind, or the Experiment's for a Suggestion, which has its name.
    kind: &'static JobKind,
    /// Follows the owner's kind.
    owners: Query,
}

pub fn remains<'a>(
    inventory: &'a TrainingInventory,
    options: &Options,
    now: Timestamp,
) -> Vec<Remains<'a>> {
    let of = |root: &'a Arc<Object>| {
        let [owner] = &root.meta.owner_references[..] else { return None };
        let name = if owner.kind == SUGGESTION { EXPERIMENT.name } else { &owner.kind };
        if inventory.all.by_uid(&owner.uid).is_some() {
            return None;
        }
        let kind = JobKind::of(owner.group(), name)?;
        Some(Remains { root, owner, kind, owners: inventory.query(owner.group(), &owner.kind)? })
    };
    let is_wanted = |Remains { root, .. }: &Remains| {
        let is_stuck = |since| now.duration_since(since) > PATIENCE;
        !is_operators(inventory, root)
            && !root.meta.deletion_timestamp.is_some_and(is_stuck)
            && options.selection.matches(|| root.meta.labels.clone())
    };
    if !options.deletes_jobs() || options.selection.prefix.is_some() {
        return Vec::new();
    }
    inventory.objects().filter_map(of).filter(is_wanted).collect()
}

impl<'a> Remains<'a> {
    pub fn plan(&self, planner: &mut Planner<'a>) {
        let Self { root, owner, .. } = *self;
        let reason = format!("it goes with {} {}, which is gone", owner.kind, owner.name);
        let (object, owner) = (root.clone(), owner.clone());
        // Lists are not read at one instant, so the parts of a job that is new can look the same.
        let recheck = Recheck::new(self.owners.clone(), move |informer| {
            let found = informer.named(object.namespace(), &owner.name)?;
            (*found.uid() == owner.uid).then(|| format!("{found} exists"))
        });
        let gone = AwaitGone::new(root).taking(&planner.inventory.all.cascade([root]));
        let gone = gone.watching_all_namespaces(planner.inventory.is_everywhere());
        let action = AwaitCollected { recheck, gone };
        planner.plan.add(Step::new(Verb::WAIT, root, reason, action).item(root.to_string()));
    }
}

impl Named for Remains<'_> {
    fn aliases(&self) -> Vec<Alias<'_>> {
        vec![(self.kind.name, &self.owner.name)]
    }
}
