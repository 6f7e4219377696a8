//! The steps that remove one member: release what must stay, delete, free what is held, wait.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Namespace, PersistentVolumeClaim};
use teardown::object::{Object, Uid};
use teardown::plan::{Plan, Step, StepId, Verb};
use teardown::run::Action;
use teardown::run::actions::{AwaitGone, Delete};

use super::{Draft, Going};
use crate::actions::{self, Recheck, RetainClaims, Unfinalize};
use crate::guards;
use crate::model::{Crd, Definition, Key, Signature, callers};
use crate::node_cleanup::{self, operator};
use crate::survey::Origin;

pub struct Builder<'a> {
    pub plan: &'a mut Plan,
    pub draft: &'a Draft<'a>,
    pub going: Arc<Going>,
    pub signature: Arc<Signature>,
    pub controller_is_gone: bool,
    /// All that may be in a CRD or a Namespace when it goes.
    expected: Arc<HashSet<Uid>>,
    /// What is to be released, by owner.
    rescues: HashMap<&'a Uid, Vec<&'a Arc<Object>>>,
    releases: HashMap<Uid, StepId>,
}

impl<'a> Builder<'a> {
    pub fn new(plan: &'a mut Plan, draft: &'a Draft<'a>) -> Self {
        let going = draft.going();
        let by_owner = draft.rescued.iter().flat_map(|object| {
            object.meta.owner_references.iter().map(move |owner| (&owner.uid, object))
        });
        let records = draft.snapshot.release.iter().flat_map(|release| &release.records);
        Self {
            plan,
            draft,
            controller_is_gone: guards::finalizers::controller_is_gone(draft),
            expected: Arc::new(going.keys().chain(records.map(|it| it.uid())).cloned().collect()),
            going,
            signature: Arc::new(draft.signature.clone()),
            rescues: by_owner.into_group_map(),
            releases: HashMap::new(),
        }
    }

    /// Returns the point at which `object` and all that it takes along have gone.
    pub fn remove(&mut self, object: &Arc<Object>, after: &[StepId]) -> Result<StepId> {
        let draft = self.draft;
        let Some(member) = draft.member(&Key::of(object)) else {
            return Ok(self.plan.join(after.iter().copied()));
        };
        let followers = draft.orphaning.get(object.uid());
        let takes = if followers.is_some() { Vec::new() } else { self.takes(object) };
        let mut firsts = after.to_vec();
        for owner in takes.iter().chain([object]) {
            firsts.extend(self.release_from(owner, after));
        }
        let mut delete = Delete::new(object).taking(takes.clone());
        if followers.is_some() {
            delete = delete.orphaning();
        }
        if callers::is_caller(object) && member.origin == Origin::Matched {
            delete = actions::callers::only_if_all_call(delete, &draft.signature.services);
        }
        let family = || takes.iter().chain([object]);
        let contents = family().flat_map(|container| draft.contents_of(container));
        let frees = family().chain(contents).flat_map(|it| [self.free(it), self.abandon(it)]);
        let frees = frees.chain([operator::supervision(draft, object)]).flatten().collect_vec();
        if !frees.is_empty() {
            delete = delete.without_waiting();
        }
        let step = Step::new(Verb::DELETE, object, &member.reason, delete);
        let step = family().try_fold(step, |step, container| self.rechecked(container, step))?;
        let mut gone = self.plan.add(step.after(firsts));
        if !frees.is_empty() {
            let freed =
                frees.into_iter().map(|step| self.plan.add(step.after([gone]))).collect_vec();
            let wait = AwaitGone::new(object).taking(takes);
            gone = self
                .plan
                .add(Step::new(Verb::WAIT, object, "until it has gone", wait).after(freed));
        }
        let ends: Vec<_> =
            followers.into_iter().flatten().map(|it| self.remove(it, &[gone])).try_collect()?;
        Ok(if ends.is_empty() { gone } else { self.plan.join(ends) })
    }

    /// What goes along with `object`, short of other members and their own dependents.
    pub fn takes(&self, object: &Object) -> Vec<Arc<Object>> {
        let (mut found, mut pending) = (Vec::new(), vec![object.uid()]);
        let mut seen = HashSet::new();
        while let Some(owner) = pending.pop() {
            for &dependent in self.draft.owners.dependents(owner) {
                let uid = dependent.uid();
                if self.going.contains_key(uid)
                    && !self.draft.is_member(dependent)
                    && seen.insert(uid)
                {
                    pending.push(uid);
                    found.push(dependent.clone());
                }
            }
        }
        found
    }

    /// The steps that must be done before `owner` goes, so that its kept dependents stay.
    fn release_from(&mut self, owner: &Arc<Object>, after: &[StepId]) -> Vec<StepId> {
        let Some(dependents) = self.rescues.remove(owner.uid()) else { return Vec::new() };
        let mut firsts = after.to_vec();
        if owner.is::<StatefulSet>() && dependents.iter().any(|it| it.is::<PersistentVolumeClaim>())
        {
            firsts = vec![self.plan.add(RetainClaims::step(owner).after(firsts))];
        }
        let release = |dependent: &Arc<Object>| {
            *self.releases.entry(dependent.uid().clone()).or_insert_with(|| {
                let step = actions::release(dependent, self.expected.clone());
                self.plan.add(step.after(firsts.clone()))
            })
        };
        dependents.into_iter().map(release).collect()
    }

    /// The step that frees `object` from finalizers, if we are to remove any of its.
    fn free(&self, object: &Arc<Object>) -> Option<Step> {
        let draft = self.draft;
        let names = object
            .meta
            .finalizers
            .iter()
            .filter(|name| draft.releases(name))
            .cloned()
            .collect_vec();
        let is_hopeless = names.iter().all(|name| {
            draft.cleanup.operator.has_abandoned(name)
                || (self.controller_is_gone && draft.signature.owns_finalizer(name))
        });
        (!names.is_empty()).then(|| Unfinalize::step(object, names, !is_hopeless))
    }

    fn abandon(&self, object: &Arc<Object>) -> Option<Step> {
        let node = self.draft.world.pod(object)?.node.as_ref()?;
        let skips = self.draft.options.cleanup.skip_unreachable_nodes && self.draft.is_down(node);
        skips.then(|| node_cleanup::abandon(object))
    }

    /// If `object` is a CRD or a Namespace, makes the step that removes it look inside it again first.
    pub fn rechecked(&self, object: &Arc<Object>, mut step: Step) -> Result<Step> {
        let draft = self.draft;
        let kinds = if object.is::<Crd>() {
            Definition::of(object)?.resource().into_iter().collect()
        } else if object.is::<Namespace>() {
            draft.snapshot.catalog.namespaced().collect()
        } else {
            return Ok(step);
        };
        step.action = Arc::new(Recheck {
            container: object.clone(),
            kinds,
            takes: [draft.contents_of(object), step.action.takes()].concat(),
            expected: self.expected.clone(),
            signature: self.signature.clone(),
            then: step.action,
        }) as Arc<dyn Action>;
        Ok(step)
    }
}
