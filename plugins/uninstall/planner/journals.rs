//! Whether a run needs a journal, where it goes, and what it holds.

use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::core::v1::Namespace;
use teardown::plan::{Step, Verb};

use super::Draft;
use super::stage::{Stage, Stages};
use crate::journal::{Facts, Found, Journal, REFUGE};
use crate::model::Key;
use crate::node_cleanup::Component;
use crate::survey::Origin;

pub struct Journals {
    /// None if the run destroys no evidence.
    own: Option<Journal>,
    /// With those of earlier runs.
    all: Vec<Journal>,
    facts: Facts,
    components: Vec<Arc<Component>>,
}

impl Journals {
    pub fn new(draft: &Draft, stages: &Stages) -> Self {
        let components = draft.cleanup.components.clone();
        let is_needed = stages.contains_key(&Stage::Home)
            || !components.is_empty()
            || draft.members().any(|it| !matches!(it.origin, Origin::Declared | Origin::Hook));
        let own = is_needed.then(|| place(draft));
        let all = draft.snapshot.journals.iter().map(String::as_str).chain(own).unique();
        let journal = |place| Journal::new(place, &draft.snapshot.identity);
        Self {
            own: own.map(journal),
            all: all.map(journal).collect(),
            facts: facts(draft, stages),
            components,
        }
    }

    /// Writes down how far the cleanup has got when the step runs.
    pub fn write(&self, verb: Verb, reason: &str) -> Option<Step> {
        let (facts, components) = (self.facts.clone(), self.components.clone());
        let step = self.own.as_ref()?.write(reason, move |_| {
            let mut facts = facts.clone();
            facts.cleanups.extend(components.iter().map(|it| it.progress.lock().clone()));
            facts
        });
        Some(Step { verb, ..step })
    }

    pub fn remove(&self) -> Vec<Step> {
        self.all.iter().map(Journal::remove).collect()
    }
}

/// The add-on's namespace, if that is known to exist and outlives the run.
fn place<'a>(draft: &Draft<'a>) -> &'a str {
    let (snapshot, home) = (draft.snapshot, draft.snapshot.namespace.as_str());
    let is_there = snapshot.release.is_some()
        || snapshot.journals.iter().any(|place| place == home)
        || snapshot.candidates.iter().any(|it| it.object.namespace() == Some(home));
    let goes = draft.member(&Key::named::<Namespace>(None, home)).is_some();
    let has_moved = snapshot.journals.iter().any(|place| place == REFUGE);
    if is_there && !goes && !has_moved { home } else { REFUGE }
}

fn facts(draft: &Draft, stages: &Stages) -> Facts {
    let found =
        draft.members().filter(|it| it.origin == Origin::Found || it.object.is::<Namespace>());
    let found = found.map(|member| Found {
        key: Key::of(&member.object),
        uid: member.object.uid().clone(),
        reason: member.reason.clone(),
    });
    let mut facts = Facts {
        signature: draft.signature.clone(),
        found: found.collect(),
        ..draft.snapshot.facts.clone()
    };
    let under_way = draft.cleanup.components.iter().map(|it| it.workload()).collect_vec();
    facts.cleanups.retain(|earlier| earlier.done && !under_way.contains(&earlier.workload));
    if !stages.contains_key(&Stage::Lease) {
        facts.signature.forget_pods();
    }
    facts
}
