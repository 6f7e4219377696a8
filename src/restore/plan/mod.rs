//! The plan of a restore. It is pure: a backup and a survey go in, and steps come out.

mod caveats;
mod choice;
mod creations;
mod repairs;
mod tier;

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use itertools::Itertools;

use self::caveats::caveats;
use self::choice::{Choice, DIFFERS, Successor};
use self::tier::Tier;
use super::Options;
use super::actions::AwaitBackend;
use super::owners::Successors;
use super::survey::Survey;
use crate::backup::Contents;
use crate::error::Notice;
use crate::object::{Key, Object, Owner};
use crate::plan::{StepId, Subject, Verb};
use crate::{Plan, Step, text};

pub fn plan(backup: &Contents, survey: &Survey, options: &Options) -> Result<Plan> {
    let choice = Choice::make(backup, survey, options)?;
    let mut planner = Planner {
        plan: Plan::default(),
        choice: &choice,
        successors: Successors::default(),
        tiers: BTreeMap::new(),
        backends: HashMap::new(),
    };
    let reattached = planner.release_volumes();
    planner.create_all();
    let edited = planner.revert_all()?;
    planner.remove_our_own();
    let mut plan = planner.finish();

    let kept = choice.kept.iter().filter(|(object, _)| !edited.contains(&Key::of(object)));
    for (object, reason) in kept.clone() {
        plan.keep(Subject::named(&object.resource, object.namespace(), object.name()), reason);
    }
    let differing =
        text::some_of(kept.filter(|(_, reason)| reason == DIFFERS).map(|(object, _)| object));
    if !differing.is_empty() {
        plan.warnings.push(Notice::new(format!(
            "what exists and differs from the backup is kept: {differing}"
        )));
    }
    let returning = choice.returning.values().map(|stored| &stored.object).collect_vec();
    plan.warnings.extend(caveats(backup, &returning, |claim| reattached.contains(claim.uid())));
    plan.when_empty = Some(Notice::new("Nothing to restore."));
    Ok(plan)
}

struct Planner<'a> {
    plan: Plan,
    choice: &'a Choice<'a>,
    successors: Successors,
    tiers: BTreeMap<Tier, Vec<StepId>>,
    /// The waits for Services to answer.
    backends: HashMap<Key, StepId>,
}

impl Planner<'_> {
    fn add(&mut self, tier: Tier, step: Step) -> StepId {
        let id = self.plan.add(step);
        self.tiers.entry(tier).or_default().push(id);
        id
    }

    /// Notes the owners that exist, and returns those that come back.
    fn returning_owners(&self, owners: &[Owner], dependent: &Key) -> Vec<Key> {
        let mut returning = Vec::new();
        for owner in owners {
            match self.choice.successor(owner, dependent) {
                Some(Successor::Live(live)) => self.successors.insert(&owner.uid, live.uid()),
                Some(Successor::Returning(key)) => returning.push(key.clone()),
                None => {}
            }
        }
        returning
    }

    /// The steps that wait until `services` have a pod to answer a webhook's calls.
    fn await_backends(&mut self, services: impl IntoIterator<Item = Key>) -> Vec<StepId> {
        let (choice, mut waits) = (self.choice, Vec::new());
        for key in services.into_iter().filter(|_| !choice.options.force_webhooks) {
            let Some(service) = choice.eventual(&key) else { continue };
            if !self.backends.contains_key(&key)
                && let Some(wait) = AwaitBackend::of(service)
            {
                let step = Step::new(
                    Verb::WAIT,
                    subject(service),
                    "until a pod is ready for its webhooks",
                    wait,
                );
                let id = self.add(Tier::Admission, step);
                self.backends.insert(key.clone(), id);
            }
            waits.extend(self.backends.get(&key));
        }
        waits
    }

    /// Each tier waits for the one before.
    fn finish(mut self) -> Plan {
        let mut before = self.plan.join([]);
        for steps in self.tiers.into_values() {
            steps.iter().for_each(|&step| self.plan.order(before, step));
            before = self.plan.join(steps);
        }
        self.plan
    }
}

/// Without the UID, which is that of an object that has gone.
fn subject(saved: &Object) -> Subject {
    Subject::named(&saved.resource, saved.namespace(), saved.name())
}
