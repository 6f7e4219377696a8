//! The steps that take a run's traces out of what stayed: its edits, its journal and its helpers.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::batch::v1::Job;
use serde_json::json;

use super::{Planner, Tier};
use crate::Step;
use crate::backup::Edit;
use crate::error::Notice;
use crate::object::{Key, Object, marks, webhooks};
use crate::plan::{Lock, Verb};
use crate::restore::Skip;
use crate::restore::actions::{Reversal, Revert};
use crate::restore::managers::is_being_restored;
use crate::restore::owners::references;
use crate::run::actions::Delete;
use crate::text;

impl Planner<'_> {
    /// Returns the objects that it has given a step, or a reason to keep them.
    pub(super) fn revert_all(&mut self) -> Result<HashSet<Key>> {
        let (choice, mut handled, mut clashes) = (self.choice, HashSet::new(), Vec::new());
        let edits = choice.backup.edits.iter().cloned().chain(choice.orphanings()?);
        let edits = edits.into_group_map_by(|it| (it.key.clone(), it.uid.clone(), it.is_of_status));
        for ((key, uid, _), edits) in edits.into_iter().sorted_by(|a, b| a.0.cmp(&b.0)) {
            if choice.survey.forbidden.contains(&key) && choice.skips(&key).is_none() {
                let hint = format!("ask for that right, or pass {}", Skip::of(&key));
                self.plan.blockers.push(
                    Notice::new(format!("you may not get {key}, whose edit is to be reverted"))
                        .hint(hint),
                );
            }
            let Some(live) = choice.live(&key).filter(|live| *live.uid() == uid) else { continue };
            match self.revert(live, edits)? {
                Reverted::Already => continue,
                Reverted::ByStep => {}
                Reverted::Not(reason) => {
                    clashes.extend((reason == Reversal::CLASH).then_some(live));
                    self.plan.keep(live, reason)
                }
            }
            handled.insert(key);
        }
        if !clashes.is_empty() {
            let message = format!(
                "an edit is not reverted where the same part has changed since: {}",
                text::some_of(clashes)
            );
            let hint = "backup.json has the old values";
            self.plan.warnings.push(Notice::new(message).hint(hint));
        }
        Ok(handled)
    }

    fn revert(&mut self, live: &Arc<Object>, edits: Vec<Edit>) -> Result<Reverted> {
        let (choice, key) = (self.choice, Key::of(live));
        let owners = edits.iter().flat_map(|edit| references(&edit.before)).collect_vec();
        let awaits_owner = !self.returning_owners(&owners, &key).is_empty();
        let resumes = live.is::<Job>()
            && live.meta.controller().is_some()
            && edits.iter().any(|edit| edit.after.get("spec").is_some());
        let saved = choice.saved(&key).filter(|saved| saved.uid() == live.uid());
        if saved.is_none() && edits.iter().any(|edit| !edit.withheld.is_empty()) {
            return Ok(Reverted::Not("its old content is encrypted, or could not be saved".into()));
        }
        let reversal = Reversal { edits, saved: saved.map(Object::to_value).transpose()? };
        let Some(patch) = reversal.patch(live, &self.successors)? else {
            return Ok(Reverted::Not(Reversal::CLASH.into()));
        };
        if patch == json!({}) && !awaits_owner && !is_being_restored(live) {
            return Ok(Reverted::Already);
        }
        let reverted = reversal.as_before(live)?;
        let regained = webhooks::services(&reverted)
            .into_iter()
            .filter(|service| !webhooks::services(live).contains(service))
            .collect_vec();
        let objection = (choice.skips(&key))
            .or_else(|| resumes.then(|| "its job has finished, and it would run again".into()))
            .or_else(|| choice.missing_backend(regained.clone()));
        if let Some(reason) = objection {
            return Ok(Reverted::Not(reason));
        }
        let reason =
            if awaits_owner { "gets its owner back" } else { "loses the edit that was made to it" };
        let waits = self.await_backends(regained);
        let revert = Revert { live: live.clone(), reversal, successors: self.successors.clone() };
        let step = Step::new(Verb("revert", "reverted"), live, reason, revert).after(waits);
        self.add(Tier::Admission, Step { needs_real_run: awaits_owner, ..step });
        Ok(Reverted::ByStep)
    }

    /// A journal would tell a later run that work is done which the restore has undone.
    pub(super) fn remove_our_own(&mut self) {
        let choice = self.choice;
        for live in choice.backup.made.iter().filter_map(|key| choice.live(key)) {
            let step = Delete::unsurveyed(live).step("a run that did not finish left it");
            if live.meta.label(marks::JOURNAL).is_some() {
                let namespace = live.namespace().unwrap_or_default().into();
                self.add(
                    Tier::Last,
                    step.under(Lock { namespace, name: live.name().into(), guarded: None }),
                );
            } else if live.meta.annotation(marks::ATTEMPT).is_some() {
                self.add(Tier::Container, step);
            }
        }
    }
}

enum Reverted {
    Already,
    ByStep,
    /// With the reason.
    Not(String),
}
