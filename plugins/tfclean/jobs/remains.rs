//! The inner parts of a job that has just been deleted. Garbage collection is taking them, and a
//! run that takes over from an interrupted one waits for that.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use teardown::cluster::Query;
use teardown::object::{Object, Owner};
use teardown::plan::{Step, Verb};
use teardown::run::actions::AwaitGone;
use teardown::run::{Action, Context, Outcome};

use super::is_operators;
use crate::actions::Recheck;
use crate::args::Args;
use crate::planner::Planner;
use crate::snapshot::Tree;
use crate::target::{Alias, Named};
use crate::workloads::experiment::SUGGESTION;
use crate::workloads::{EXPERIMENT, Kind};

/// What a finalizer has held for longer is only reported, or it would fail every later sweep.
const PATIENCE: SignedDuration = SignedDuration::from_hours(1);

/// An object whose only owner, a job or a Suggestion, is gone.
pub struct Remains<'a> {
    pub root: &'a Arc<Object>,
    owner: &'a Owner,
    /// The owner's kind, or the Experiment's for a Suggestion, which has its name.
    kind: &'static Kind,
    /// Follows the owner's kind.
    owners: Query,
}

pub fn remains<'a>(tree: &'a Tree<'a>, args: &Args, now: Timestamp) -> Vec<Remains<'a>> {
    let of = |root: &'a Arc<Object>| {
        let [owner] = &root.meta.owner_references[..] else { return None };
        let name = if owner.kind == SUGGESTION { EXPERIMENT.name } else { &owner.kind };
        let kind =
            Kind::of(owner.group(), name).filter(|_| tree.owners.get(&owner.uid).is_none())?;
        Some(Remains {
            root,
            owner,
            kind,
            owners: tree.snapshot.query(owner.group(), &owner.kind)?,
        })
    };
    let is_wanted = |Remains { root, .. }: &Remains| {
        let is_stuck = |since| now.duration_since(since) > PATIENCE;
        !is_operators(tree, root)
            && !root.meta.deletion_timestamp.is_some_and(is_stuck)
            && args.selection.matches(|| root.meta.labels.clone())
    };
    if !args.deletes_jobs() || args.selection.prefix.is_some() {
        return Vec::new();
    }
    tree.snapshot.objects().filter_map(of).filter(is_wanted).collect()
}

impl<'a> Remains<'a> {
    pub fn plan(&self, planner: &mut Planner<'a>) {
        let Self { root, owner, .. } = *self;
        let reason = format!("it goes with {} {}, which is gone", owner.kind, owner.name);
        let (object, owner) = (root.clone(), owner.clone());
        // Lists are not read at one instant, so the parts of a job that is new can look the same.
        let recheck = Recheck::new(self.owners.clone(), move |feed| {
            let found = feed.named(object.namespace(), &owner.name)?;
            (*found.uid() == owner.uid).then(|| format!("{found} exists"))
        });
        let action = AwaitCollected { recheck, gone: planner.tree.await_gone(root) };
        planner.plan.add(Step::new(Verb::WAIT, root, reason, action).item(root.to_string()));
    }
}

impl Named for Remains<'_> {
    fn aliases(&self) -> Vec<Alias<'_>> {
        vec![(self.kind.name, &self.owner.name)]
    }
}

struct AwaitCollected {
    recheck: Recheck,
    gone: AwaitGone,
}

#[async_trait]
impl Action for AwaitCollected {
    fn feeds(&self) -> Vec<Query> {
        self.gone.feeds().into_iter().chain([self.recheck.query.clone()]).collect()
    }

    fn takes(&self) -> &[Arc<Object>] {
        self.gone.takes()
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let owners = context.feed(&self.recheck.query).await?;
        match self.recheck.objection(&owners)? {
            Some(reason) => Ok(Outcome::Spared(reason)),
            None => self.gone.perform(context).await,
        }
    }
}
