//! A release's hooks and records, in the order of Helm's own `uninstall` action.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use teardown::Step;
use teardown::object::{Key, Object};
use teardown::plan::{Lock, StepId, Verb};
use teardown::run::actions::{Edit, Patch};

use super::builder::Builder;
use super::points::{Point, SourceSteps};
use crate::actions::hook::HookTarget;
use crate::model::helm::{self, Event, Hook, Release, ReleaseName, Status};
use crate::plan::draft::Draft;

impl SourceSteps for Release {
    fn add_steps(&self, point: Point, builder: &mut Builder, mut at: StepId) -> Result<StepId> {
        match point {
            Point::BeforeRemoval => {
                builder.plan.locks.extend(lock(self));
                at = run_hooks(self, builder, Event::PreDelete, at);
                at = builder.add_all(mark_uninstalling(self, builder.draft), at);
            }
            Point::AfterWorkloads => {
                at = run_hooks(self, builder, Event::PostDelete, at);
                at = remove_remaining_hooks(self, builder, at);
            }
            Point::AfterCheck => at = remove_records(self, builder, at),
            Point::BeforeCustomResources | Point::AfterNamespaces => {}
        }
        Ok(at)
    }

    fn removes(&self, draft: &Draft) -> Vec<Key> {
        let targets = all_due(self, draft).map(|(_, target)| target);
        targets.filter(HookTarget::is_disposable).map(|target| target.key).collect()
    }
}

/// A second run would replace a hook that is running, and with `--no-hooks` delete it.
fn lock(release: &Release) -> Option<Lock> {
    let (ReleaseName { namespace, name }, newest) = (&release.name, release.records.last()?);
    release
        .has_delete_hooks()
        .then(|| Lock::new("uninstall", namespace, &format!("helm/{name}")).guarding(newest))
}

fn due<'a>(release: &'a Release, draft: &Draft, event: Event) -> Vec<(&'a Hook, HookTarget)> {
    if draft.options.no_hooks {
        return Vec::new();
    }
    let target = |hook: &Hook| {
        HookTarget::new(
            &hook.manifest,
            draft.inventory.catalog(),
            &draft.add_on.namespace,
            &draft.policy,
        )
    };
    release.hooks_due(event).into_iter().map(|hook| (hook, target(hook))).collect()
}

fn all_due<'a>(
    release: &'a Release,
    draft: &Draft,
) -> impl Iterator<Item = (&'a Hook, HookTarget)> {
    Event::ALL.into_iter().flat_map(|event| due(release, draft, event))
}

/// One at a time. As in Helm's `execHook`, those that go on success stay until the last has run.
fn run_hooks(release: &Release, builder: &mut Builder, event: Event, mut at: StepId) -> StepId {
    let mut succeeded = Vec::new();
    for (hook, target) in due(release, builder.draft, event) {
        let mut after_failure = succeeded.clone();
        if hook.goes_on_failure() {
            after_failure.insert(0, target.clone());
        }
        at = builder.plan.add(target.run(hook, event, after_failure).after([at]));
        if hook.goes_on_success() {
            succeeded.insert(0, target);
        }
    }
    let reason = format!("a {event} hook, once all have succeeded");
    builder.add_all(succeeded.iter().filter_map(|target| target.remove(&reason)), at)
}

/// The delete hooks that Helm would leave behind.
fn remove_remaining_hooks(release: &Release, builder: &mut Builder, after: StepId) -> StepId {
    let (draft, mut steps) = (builder.draft, Vec::new());
    let remaining = all_due(release, draft).filter(|(hook, _)| !hook.goes_on_success());
    for (hook, target) in remaining.unique_by(|(_, target)| target.key.clone()) {
        if draft.inventory.get(&target.key).is_some_and(|live| draft.stays(live)) {
            continue;
        }
        match helm::keep_policy(|key| hook.manifest.helm_annotation(key))
            .filter(|_| !draft.options.purge)
        {
            Some(reason) => builder.plan.keep(target.subject(), reason),
            None => steps.extend(target.remove("a delete hook, once it has run")),
        }
    }
    builder.add_all(steps, after)
}

/// Tells Helm that the release is going, and a rerun that the pre-delete hooks have run.
fn mark_uninstalling(release: &Release, draft: &Draft) -> Option<Step> {
    let ran_hooks = !due(release, draft, Event::PreDelete).is_empty();
    if !ran_hooks
        && matches!(release.latest.info.status, Status::Uninstalling | Status::Uninstalled)
    {
        return None;
    }
    let patch = set_status(release.records.last()?, Status::Uninstalling, ran_hooks);
    let step = patch.step(Verb("mark", "marked"), "the release is being uninstalled");
    Some(step.optional("Helm will not show the release as uninstalling"))
}

/// The newest goes last, since it says what is left to do.
fn remove_records(release: &Release, builder: &mut Builder, after: StepId) -> StepId {
    let Some((newest, older)) = release.records.split_last() else { return after };
    let older =
        older.iter().filter_map(|record| remove_record(builder, record, false)).collect_vec();
    let at = builder.add_all(older, after);
    let newest = remove_record(builder, newest, true);
    builder.add_all(newest, at)
}

fn remove_record(builder: &mut Builder, record: &Arc<Object>, is_newest: bool) -> Option<Step> {
    if !builder.draft.options.keep_history {
        let delete = builder.delete(record, &builder.draft.inventory.cascade([record]))?;
        return Some(delete.step("the release's record, once all else has gone"));
    }
    builder.plan.keep(record, "--keep-history");
    let status = match record.meta.label("status") {
        Some("uninstalled") => return None,
        _ if is_newest => Status::Uninstalled,
        Some("deployed") => Status::Superseded,
        _ => return None,
    };
    let patch = set_status(record, status, false);
    Some(patch.step(Verb("retire", "retired"), "the release's record stays as history"))
}

fn set_status(record: &Arc<Object>, status: Status, pre_delete_ran: bool) -> Patch {
    Patch::new(record, move |now| Ok(Edit::Merge(helm::rewritten(now, status, pre_delete_ran)?)))
}
