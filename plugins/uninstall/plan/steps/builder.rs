//! The steps that remove one member: detach what must stay, delete, remove finalizers, wait.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use teardown::error::Notice;
use teardown::inventory::{Cascade, Objection};
use teardown::object::{Crd, Data, Object, Uid};
use teardown::plan::{StepId, Subject, Verb};
use teardown::run::actions::{AwaitGone, Delete};
use teardown::{Plan, Step, text};

use super::volumes;
use crate::actions::detach::{self, RetainClaims};
use crate::actions::finalizers::{RemoveFinalizers, disarm, only_if_disarmed};
use crate::actions::volumes::AwaitReclaim;
use crate::actions::webhooks::only_if_all_call;
use crate::model::{Evidence, Origin, webhooks};
use crate::node_cleanup::actions::abandon;
use crate::node_cleanup::operator::AwaitOperator;
use crate::plan::cleanup::Cleanup;
use crate::plan::draft::Draft;

pub struct Builder<'a> {
    pub plan: &'a mut Plan,
    pub draft: &'a Draft<'a>,
    pub cleanup: &'a Cleanup,
    pub evidence: Arc<Evidence>,
    /// All that may be in a CRD or a Namespace when it goes.
    expected: Arc<HashSet<Uid>>,
    orphaning: HashSet<&'a Uid>,
    /// What has yet to be detached, by owner.
    to_detach: HashMap<&'a Uid, Vec<&'a Arc<Object>>>,
    /// The point at which an object has been detached, or has gone.
    done: HashMap<Uid, StepId>,
    /// The objects whose deletes meet an objection, by what to say of them.
    refused: BTreeMap<Notice, Vec<Arc<Object>>>,
}

impl<'a> Builder<'a> {
    pub fn new(plan: &'a mut Plan, draft: &'a Draft<'a>, cleanup: &'a Cleanup) -> Self {
        let by_owner = draft.detached().flat_map(|object| {
            object.meta.owner_references.iter().map(move |owner| (&owner.uid, object))
        });
        let expected =
            draft.going.objects().chain(draft.add_on.records()).map(|object| object.uid().clone());
        Self {
            plan,
            draft,
            cleanup,
            evidence: Arc::new(draft.evidence.clone()),
            expected: Arc::new(expected.collect()),
            orphaning: draft.orphaning(),
            to_detach: by_owner.into_group_map(),
            done: HashMap::new(),
            refused: BTreeMap::new(),
        }
    }

    /// Adds `steps` side by side, and returns the point at which all are done.
    pub fn add_all(&mut self, steps: impl IntoIterator<Item = Step>, after: StepId) -> StepId {
        let ends = steps.into_iter().map(|step| self.plan.add(step.after([after]))).collect();
        self.all_done(ends, after)
    }

    /// The point at which `ends` are done. That is `start` itself if there are none.
    pub fn all_done(&mut self, ends: Vec<StepId>, start: StepId) -> StepId {
        if ends.is_empty() { start } else { self.plan.join(ends) }
    }

    /// What the delete of `object` answers for.
    pub fn cascade(&self, object: &Arc<Object>) -> Cascade {
        self.draft.inventory.part_of(&self.draft.going, [object])
    }

    /// None if something objects to `cascade`. That blocks the run.
    pub fn delete(&mut self, object: &Arc<Object>, cascade: &Cascade) -> Option<Delete> {
        if object.resource.is_container() && object.meta.is_terminating() {
            // What it holds is past saving, and no request is sent.
            return Some(Delete::unsurveyed(object).also_taking(cascade.along().cloned()));
        }
        let mut policy = self.draft.policy.clone();
        // Data that a source or a flag has named was judged by the guards.
        policy.delete_data.extend(Data::of(object));
        match Delete::new(object, cascade, &policy) {
            Ok(delete) => {
                let (expected, evidence) = (self.expected.clone(), self.evidence.clone());
                Some(delete.expecting(move |found| {
                    expected.contains(found.uid()) || evidence.is_by_product(found)
                }))
            }
            Err(objection) => {
                // Of whatever was seen, a guard's own blocker says it better.
                if matches!(objection, Objection::Unseen { .. }) || self.plan.blockers.is_empty() {
                    self.refused
                        .entry(explain(&objection, object))
                        .or_default()
                        .push(object.clone());
                }
                None
            }
        }
    }

    pub fn finish(self) {
        for (why, objects) in self.refused {
            let message = format!("cannot delete {}: {why}", text::some_of(objects));
            self.plan.blockers.push(Notice { message, ..why });
        }
    }

    /// Returns the point at which `object` and all that it takes along have gone.
    pub fn remove(&mut self, object: &Arc<Object>, after: &[StepId]) -> StepId {
        let (draft, cascade) = (self.draft, self.cascade(object));
        let (Some(member), Some(mut delete)) =
            (draft.member(object), self.delete(object, &cascade))
        else {
            return self.plan.join(after.iter().copied());
        };
        let mut firsts = after.to_vec();
        for owner in cascade.objects() {
            firsts.extend(self.detach_from(owner, after));
        }
        if !draft.profile.deployers.is_empty() {
            let disarms = cascade.objects().filter_map(|going| self.disarm(going)).collect_vec();
            firsts
                .extend(disarms.into_iter().map(|step| self.plan.add(step.after(after.to_vec()))));
            delete = only_if_disarmed(
                delete,
                draft.profile.deployers.iter().copied().cloned().collect(),
            );
        }
        if self.orphaning.contains(object.uid()) {
            delete = delete.orphaning();
        }
        if webhooks::is_webhook(object) && member.origin == Origin::Inferred {
            delete = only_if_all_call(delete, &draft.evidence.services);
        }
        let helps = cascade
            .objects()
            .flat_map(|going| [self.remove_finalizers(going), self.abandon(going)]);
        let helps = helps.chain([self.await_operator(object)]).flatten().collect_vec();
        let gone = if helps.is_empty() {
            self.plan.add(delete.step(&member.reason).after(firsts))
        } else {
            let deleted =
                self.plan.add(delete.without_waiting().step(&member.reason).after(firsts));
            let helped = self.add_all(helps, deleted);
            let wait = AwaitGone::new(object).taking(&cascade);
            self.plan.add(Step::new(Verb::WAIT, object, "until it has gone", wait).after([helped]))
        };
        let volumes = volumes::reclaimed(draft, cascade.objects());
        let gone = self.add_all(volumes.into_iter().map(AwaitReclaim::step), gone);
        self.done.insert(object.uid().clone(), gone);
        self.remove_orphans_of(object, gone)
    }

    fn remove_orphans_of(&mut self, owner: &Object, after: StepId) -> StepId {
        let (draft, mut ends) = (self.draft, Vec::new());
        for dependent in draft.inventory.dependents(owner.uid()) {
            if self.orphaning.contains(owner.uid())
                && draft.member(dependent).is_some_and(|member| member.origin == Origin::Orphaned)
                && !self.done.contains_key(dependent.uid())
            {
                ends.push(self.remove(dependent, &[after]));
            }
        }
        self.all_done(ends, after)
    }

    /// The steps that must be done before `owner` goes, so that its dependents can stay.
    pub fn detach_from(&mut self, owner: &Arc<Object>, after: &[StepId]) -> Vec<StepId> {
        let Some(dependents) = self.to_detach.remove(owner.uid()) else { return Vec::new() };
        let mut firsts = after.to_vec();
        if owner.is::<StatefulSet>()
            && dependents.iter().any(|dependent| dependent.is::<PersistentVolumeClaim>())
        {
            firsts = vec![self.plan.add(RetainClaims::step(owner).after(firsts))];
        }
        let detach = |dependent: &Arc<Object>| {
            *self.done.entry(dependent.uid().clone()).or_insert_with(|| {
                self.plan.add(detach::step(dependent, self.expected.clone()).after(firsts.clone()))
            })
        };
        dependents.into_iter().map(detach).collect()
    }

    fn disarm(&self, object: &Arc<Object>) -> Option<Step> {
        let mut names = object.meta.finalizers.clone();
        names.retain(|name| self.draft.profile.prunes(name));
        (!names.is_empty()).then(|| disarm(object, names))
    }

    /// None if we are to remove none of its finalizers.
    fn remove_finalizers(&self, object: &Arc<Object>) -> Option<Step> {
        let (draft, operator) = (self.draft, &self.cleanup.operator);
        let mut names = object.meta.finalizers.clone();
        names.retain(|name| {
            draft.options.remove_finalizers.includes(name) || operator.has_abandoned(name)
        });
        let is_hopeless = names.iter().all(|name| {
            operator.has_abandoned(name)
                || (draft.profile.controller_is_gone && draft.evidence.owns_finalizer(name))
        });
        (!names.is_empty()).then(|| RemoveFinalizers::step(object, names, !is_hopeless))
    }

    fn skips(&self, node: &str) -> bool {
        self.draft.options.cleanup.skip_unreachable_nodes && self.draft.add_on.is_down(node)
    }

    fn abandon(&self, pod: &Arc<Object>) -> Option<Step> {
        let node = self.draft.inventory.view(pod)?.node.as_ref()?;
        self.skips(node).then(|| abandon(pod))
    }

    /// The step that follows the operator's cleanup, if deleting `object` is the first to set that off.
    fn await_operator(&self, object: &Object) -> Option<Step> {
        let Cleanup { operator, delegated, .. } = self.cleanup;
        let first = operator.triggers.iter().find(|trigger| self.draft.is_member(trigger))?;
        if !operator.cleans() || first.uid() != object.uid() {
            return None;
        }
        let nodes = delegated.iter().flat_map(|progress| progress.places.keys());
        let action = AwaitOperator {
            triggers: operator.triggers.clone(),
            components: delegated.clone(),
            skipped: nodes.filter(|node| self.skips(node)).cloned().collect(),
        };
        let subject = Subject {
            namespace: first.meta.namespace.clone(),
            ..Subject::new("Cleanup", first.name())
        };
        Some(Step::new(Verb::WAIT, subject, "while the operator cleans the hosts", action))
    }
}

fn explain(objection: &Objection, object: &Object) -> Notice {
    let (Objection::Unseen { gaps }, Some(flag)) = (objection, objection.flag()) else {
        return Notice::new(objection.to_string());
    };
    let keep = if object.is::<Crd>() { "pass --keep-crds" } else { "label it teardown/keep=true" };
    Notice::new(format!("what would go along is unknown, as {}", text::some_of(gaps)))
        .hint(format!("put that right, or {keep}; {flag} deletes what cannot be seen"))
}
