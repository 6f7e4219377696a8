//! Whether a run needs a journal, where it goes, and what it holds.

use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::core::v1::Namespace;
use teardown::Step;
use teardown::object::Key;
use teardown::plan::Verb;

use super::stage::{Stage, Stages};
use crate::model::Origin;
use crate::model::journal::{FALLBACK_NAMESPACE, Facts, Found, Journal};
use crate::node_cleanup::Component;
use crate::plan::cleanup::Cleanup;
use crate::plan::draft::Draft;

pub struct Journals {
    /// None if the run destroys no evidence.
    own: Option<Journal>,
    /// With those of earlier runs.
    all: Vec<Journal>,
    facts: Facts,
    components: Vec<Arc<Component>>,
}

impl Journals {
    pub fn new(draft: &Draft, cleanup: &Cleanup, stages: &Stages) -> Self {
        let is_needed = stages.contains_key(&Stage::LastNamespace)
            || !cleanup.components.is_empty()
            || draft
                .removals()
                .any(|member| !matches!(member.origin, Origin::Declared | Origin::Hook));
        let own = if is_needed { Some(place(draft)) } else { None };
        let all = draft.add_on.journals.iter().map(String::as_str).chain(own).unique();
        let journal = |place| Journal::new(place, &draft.add_on.identity);
        Self {
            own: own.map(journal),
            all: all.map(journal).collect(),
            facts: facts(draft, cleanup, stages),
            components: cleanup.components.clone(),
        }
    }

    /// Writes down how far the cleanup has got when the step runs.
    pub fn write(&self, verb: Verb, reason: &str) -> Option<Step> {
        let (facts, components) = (self.facts.clone(), self.components.clone());
        let step = self.own.as_ref()?.write(reason, move |_| {
            let mut facts = facts.clone();
            facts.cleanups.extend(components.iter().map(|component| component.progress()));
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
    let (add_on, own) = (draft.add_on, draft.add_on.namespace.as_str());
    let has_journal_in = |namespace| add_on.journals.iter().any(|place| place == namespace);
    let exists = add_on.release.is_some()
        || has_journal_in(own)
        || add_on.candidates.iter().any(|candidate| candidate.object.namespace() == Some(own));
    let goes = draft.going_of::<Namespace>().any(|namespace| namespace.name() == own);
    if exists && !goes && !has_journal_in(FALLBACK_NAMESPACE) { own } else { FALLBACK_NAMESPACE }
}

fn facts(draft: &Draft, cleanup: &Cleanup, stages: &Stages) -> Facts {
    let found = draft.removals().filter(|member| {
        matches!(member.origin, Origin::Found | Origin::Orphaned) || member.object.is::<Namespace>()
    });
    let found = found.map(|member| Found {
        key: Key::of(&member.object),
        uid: member.object.uid().clone(),
        reason: member.reason.clone(),
    });
    let mut facts = Facts { found: found.collect(), ..draft.add_on.facts.clone() };
    facts.evidence = draft.evidence.clone();
    let under_way = cleanup.components.iter().map(|component| component.workload()).collect_vec();
    facts.cleanups.retain(|earlier| earlier.done && !under_way.contains(&earlier.workload));
    if !stages.contains_key(&Stage::Lease) {
        facts.evidence.forget_pods();
    }
    facts
}
