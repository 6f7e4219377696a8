//! The steps that only a Helm release has: its hooks and its records.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use teardown::object::Object;
use teardown::plan::{Plan, Step, StepId, Verb};
use teardown::run::actions::{Delete, Edit, Patch};

use super::{Draft, side_by_side};
use crate::actions::HookTarget;
use crate::model::Key;
use crate::sources::helm::{self, Event, Hook, Status};

fn due<'a>(draft: &Draft<'a>, event: Event) -> Vec<(&'a Hook, HookTarget)> {
    let snapshot = draft.snapshot;
    let release = snapshot.release.as_ref().filter(|_| !draft.options.no_hooks);
    let hooks = release.into_iter().flat_map(|release| release.hooks_due(event));
    hooks
        .map(|hook| (hook, HookTarget::new(&hook.manifest, &snapshot.catalog, &snapshot.namespace)))
        .collect()
}

pub fn keys_of_due_hooks(draft: &Draft) -> HashSet<Key> {
    Event::ALL
        .into_iter()
        .flat_map(|event| due(draft, event))
        .map(|(_, target)| target.key)
        .collect()
}

/// One at a time. As in Helm, those that go on success stay until the last has run.
pub fn hooks(plan: &mut Plan, draft: &Draft, event: Event, mut at: StepId) -> StepId {
    let mut succeeded = Vec::new();
    for (hook, target) in due(draft, event) {
        let own = hook.goes_on_failure().then(|| target.clone());
        let after_failure = own.into_iter().chain(succeeded.iter().rev().cloned()).collect();
        at = plan.add(target.run(hook, event, after_failure).after([at]));
        succeeded.extend(hook.goes_on_success().then_some(target));
    }
    let reason = format!("a {event} hook, once all have succeeded");
    remove_hooks(plan, succeeded.iter().rev(), &reason, at)
}

/// The delete hooks that Helm would leave behind.
pub fn remove_remaining_hooks(plan: &mut Plan, draft: &Draft, at: StepId) -> StepId {
    let hooks = Event::ALL.into_iter().flat_map(|event| due(draft, event));
    let left =
        hooks.filter(|(hook, _)| !hook.goes_on_success()).unique_by(|(_, it)| it.key.clone());
    let mut remaining = Vec::new();
    for (hook, target) in left {
        let policy = helm::keep_policy(|key| hook.manifest.annotation(key));
        match (draft.world.get(&target.key), policy) {
            (Some(live), _) if draft.is_kept(live) => {}
            (_, Some(reason)) => plan.keep(target.subject(), reason),
            (_, None) => remaining.push(target),
        }
    }
    remove_hooks(plan, remaining.iter(), "a delete hook, once it has run", at)
}

fn remove_hooks<'a>(
    plan: &mut Plan,
    targets: impl Iterator<Item = &'a HookTarget>,
    reason: &str,
    after: StepId,
) -> StepId {
    side_by_side(plan, targets.filter_map(|target| target.remove(reason)), after)
}

/// Tells Helm that the release is going, and a rerun that the pre-delete hooks have run.
pub fn mark_uninstalling(plan: &mut Plan, draft: &Draft, after: StepId) -> StepId {
    let Some(release) = &draft.snapshot.release else { return after };
    let ran_hooks = !due(draft, Event::PreDelete).is_empty();
    let is_news = ran_hooks
        || !matches!(release.latest.info.status, Status::Uninstalling | Status::Uninstalled);
    let Some(record) = release.records.last().filter(|_| is_news) else { return after };
    let step = set_status(record, Status::Uninstalling, ran_hooks)
        .step(Verb("mark", "marked"), "the release is being uninstalled")
        .optional("Helm will not show the release as uninstalling");
    plan.add(step.after([after]))
}

/// The newest goes last, since it says what is left to do.
pub fn remove_records(plan: &mut Plan, draft: &Draft, mut at: StepId) -> StepId {
    let Some(release) = &draft.snapshot.release else { return at };
    let Some((newest, older)) = release.records.split_last() else { return at };
    let step =
        |record: &Arc<Object>| match (draft.options.keep_history, record.meta.label("status")) {
            (false, _) => Some(delete_record(record)),
            (true, Some("uninstalled")) => None,
            (true, _) if record.uid() == newest.uid() => Some(retire(record, Status::Uninstalled)),
            (true, Some("deployed")) => Some(retire(record, Status::Superseded)),
            (true, _) => None,
        };
    for records in [older, std::slice::from_ref(newest)] {
        at = side_by_side(plan, records.iter().filter_map(step), at);
    }
    for record in release.records.iter().filter(|_| draft.options.keep_history) {
        plan.keep(record, "--keep-history");
    }
    at
}

fn delete_record(record: &Arc<Object>) -> Step {
    // Saved only as it was, so that a restored release is not an uninstalling one.
    let delete = Delete::new(record).shelf(None).also_saving([record.clone()]);
    delete.step("the release's record, once all else has gone")
}

fn retire(record: &Arc<Object>, status: Status) -> Step {
    set_status(record, status, false)
        .step(Verb("retire", "retired"), "the release's record stays as history")
}

fn set_status(record: &Arc<Object>, status: Status, pre_delete_ran: bool) -> Patch {
    Patch::new(record, move |now| Ok(Edit::Merge(helm::rewritten(now, status, pre_delete_ran)?)))
}
