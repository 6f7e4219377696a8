//! The plan that removes add-ons, one after another.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use teardown::error::Notice;
use teardown::object::Object;
use teardown::plan::StepId;
use teardown::{Plan, text};

use super::draft::Draft;
use super::steps::Turn;
use super::{guards, steps};
use crate::actions::volumes::ListCosts;
use crate::model::{AddOn, Departed, Options, object_name};

/// Each add-on must [follow](AddOn::follow) those before it.
pub fn plan(add_ons: &[AddOn], options: &Options) -> Result<Plan> {
    let mut plan = Plan::default();
    plan.targets.extend(add_ons.iter().filter_map(|add_on| add_on.name.clone()));
    plan.identity =
        add_ons.iter().map(|it| format!("{} in {}", it.identity, it.namespace)).sorted().join(", ");
    plan.when_empty = Some(Notice::new("Nothing to remove."));
    let start = plan.join([]);
    add_to(&mut plan, add_ons, options, start)?;
    Ok(plan)
}

/// What would get a delete of its own.
pub fn members(add_on: &AddOn, options: &Options) -> Vec<Arc<Object>> {
    Draft::settle(add_on, options, guards::ALL).0.members().cloned().collect()
}

/// Adds what `add_on` takes out of the cluster.
pub fn depart(add_on: &AddOn, options: &Options, departed: &mut Departed) {
    let (draft, verdicts) = Draft::settle(add_on, options, guards::ALL);
    let reclaimed = steps::reclaimed(&draft, draft.going.objects());
    let going = draft.going.objects().chain(add_on.records()).chain(reclaimed);
    departed.objects.extend(going.map(|object| object.uid().clone()));
    departed.releases.extend(add_on.release.clone());
    let kept = verdicts.unpurged.iter().filter(|object| draft.is_kept(object));
    departed
        .kept
        .extend(kept.filter_map(|it| Some((it.uid().clone(), draft.why_staying(it)?.into()))));
}

/// Every record outlasts every removal, so that a rerun still finds each add-on.
pub fn add_to(plan: &mut Plan, add_ons: &[AddOn], options: &Options, after: StepId) -> Result<()> {
    let all_removed = plan.join([]);
    let (mut turn, mut unpurged) = (Turn { removal: after, records: all_removed }, Vec::new());
    let mut going = HashSet::new();
    for add_on in add_ons {
        let (draft, verdicts) = Draft::settle(add_on, options, guards::ALL);
        plan.blockers.extend(add_on.blockers.iter().cloned().chain(verdicts.blockers));
        plan.warnings.extend([add_on.warnings.clone(), add_on.inventory.warnings()].concat());
        plan.warnings.extend(verdicts.warnings);
        plan.irreversible |= verdicts.irreversible;
        turn = steps::add(plan, &draft, turn)?;
        draft.staying.values().for_each(|staying| plan.keep(&staying.object, &staying.reason));
        unpurged.extend(verdicts.unpurged);
        going.extend(draft.going.objects().map(|object| object.uid().clone()));
    }
    plan.order(turn.removal, all_removed);
    if add_ons.len() > 1 {
        // What one leaves for another's sake may go with that one.
        let kept = plan
            .kept
            .drain(..)
            .filter(|it| it.subject.uid.as_ref().is_none_or(|uid| !going.contains(uid)));
        plan.kept = kept.unique_by(|it| it.subject.clone()).collect();
        plan.warnings = plan.warnings.drain(..).unique().collect();
    }
    unpurged.retain(|object| !going.contains(object.uid()));
    if !unpurged.is_empty() {
        let count = text::count(unpurged.iter().unique_by(|it| it.uid()).count(), "object");
        let note = Notice::new(format!("Without --purge, it has left {count}."));
        plan.when_done = Some(note.hint(object_name::removal(unpurged.iter().map(Arc::as_ref))));
    }
    if options.lists_costs && !add_ons.is_empty() {
        plan.add(ListCosts::step().after([turn.records]));
    }
    Ok(())
}
