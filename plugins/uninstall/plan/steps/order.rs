//! The dependency graph. What does not depend on each other runs at once.

use std::collections::{HashMap, HashSet};
use std::mem::take;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::rbac::v1::ClusterRole;
use kube::core::{Selector, SelectorExt};
use teardown::object::{Crd, Key, Object};
use teardown::plan::{Start, StepId, Subject, Verb};
use teardown::run::actions::AwaitGone;
use teardown::{Plan, Step};

use super::builder::Builder;
use super::journal::Journals;
use super::points::{Point, SourceSteps};
use super::stage::{self, Stage, Stages};
use super::{cleanup, own_rights, traces, volumes};
use crate::actions;
use crate::actions::leftovers::{Leftovers, unless_taken_over};
use crate::actions::verify::Verify;
use crate::model::{AddOn, finalizers, is_workload, rbac, webhooks};
use crate::plan::cleanup::Cleanup;
use crate::plan::draft::Draft;

/// Kinds that matter only to the pods that name them, or to pods with rights in the API.
const NAMED_BY_PODS: [&str; 12] = [
    "ConfigMap",
    "Secret",
    "Service",
    "ServiceAccount",
    "Role",
    "RoleBinding",
    "ClusterRole",
    "ClusterRoleBinding",
    "Ingress",
    "PodDisruptionBudget",
    "HorizontalPodAutoscaler",
    "PriorityClass",
];

/// The add-on's sources that have steps of their own.
fn sources(add_on: &AddOn) -> Vec<&dyn SourceSteps> {
    let release = add_on.release.as_deref().map(|release| release as &dyn SourceSteps);
    let recipe = add_on.recipe.as_ref().map(|recipe| recipe as &dyn SourceSteps);
    release.into_iter().chain(recipe).collect()
}

/// Where an add-on's two parts begin, or end.
#[derive(Clone, Copy)]
pub struct Turn {
    pub removal: StepId,
    /// Its records and its journal, and what must outlast those.
    pub records: StepId,
}

pub fn add(plan: &mut Plan, draft: &Draft, start: Turn) -> Result<Turn> {
    let add_on = draft.add_on;
    let (trims, traces, released) =
        (trims(draft), traces::erase(draft), volumes::await_released(draft));
    let has_records = add_on.release.is_some() || !add_on.journals.is_empty();
    let has_others = !trims.is_empty() || !traces.is_empty() || !released.is_empty();
    if !has_records && !has_others && draft.members().next().is_none() {
        return Ok(start);
    }
    let (cleanup, sources) = (Cleanup::of(draft)?, sources(add_on));
    let by_source = sources.iter().flat_map(|source| source.removes(draft)).collect_vec();
    let stages = stage::assign(draft, &cleanup, &by_source);
    let journals = Journals::new(draft, &cleanup, &stages);
    let builder = Builder::new(plan, draft, &cleanup);
    Order { builder, draft, sources, stages, trims, traces, released, journals }.add_steps(start)
}

/// The steps that take the add-on's entries out of shared webhook configurations.
fn trims(draft: &Draft) -> Vec<(Stage, Step)> {
    let shared = webhooks::among(draft.inventory)
        .filter(|webhook| !draft.is_member(webhook) && !draft.stays(webhook));
    let trim = |webhook| {
        let step = actions::webhooks::removal(webhook, &draft.evidence.services)?;
        Some((stage::stage_of_webhook(draft, webhook), step))
    };
    shared.filter_map(trim).collect()
}

struct Order<'a> {
    builder: Builder<'a>,
    draft: &'a Draft<'a>,
    sources: Vec<&'a dyn SourceSteps>,
    stages: Stages<'a>,
    trims: Vec<(Stage, Step)>,
    traces: Vec<Step>,
    /// The waits for volumes that were released before the run.
    released: Vec<Step>,
    journals: Journals,
}

impl<'a> Order<'a> {
    fn add_steps(mut self, start: Turn) -> Result<Turn> {
        let mut at = self.webhooks(Stage::DeadWebhook, start.removal);
        at = self.builder.add_all(take(&mut self.released), at);
        at = cleanup::try_pods(&mut self.builder, at);
        let record = self.journals.write(Verb::WRITE_JOURNAL, "what a rerun would need");
        at = self.builder.add_all(record, at);
        at = self.builder.add_all(volumes::retain(self.draft), at);
        at = cleanup::make_helpers(&mut self.builder, at);
        at = self.point(Point::BeforeRemoval, at)?;
        at = self.set_off_operator(at)?;
        at = self.stage(Stage::CustomResource, at);
        at = self.finalized(at);
        at = self.webhooks(Stage::Webhook, at);
        let (removed, swept) = self.workloads_and_support(at);
        let quiet = self.builder.plan.join([removed, swept]);
        at = self.point(Point::AfterWorkloads, quiet)?;
        at = self.stage(Stage::Late, at);
        at = self.builder.add_all(take(&mut self.traces), at);
        at = self.stage(Stage::Namespace, at);
        at = self.point(Point::AfterNamespaces, at)?;
        // With no step between them, the two last looks are taken at once.
        let verified = self.verify(if at == quiet { removed } else { at });
        let removal = self.builder.plan.join([at, verified]);
        at = self.builder.plan.join([removal, start.records]);
        at = self.point(Point::AfterCheck, at)?;
        at = self.stage(Stage::LastNamespace, at);
        at = self.builder.add_all(self.journals.remove(), at);
        let last = self.members(Stage::OwnRights);
        let records = own_rights::add_steps(&mut self.builder, last, at);
        self.builder.finish();
        Ok(Turn { removal, records })
    }

    fn members(&self, stage: Stage) -> Vec<&'a Arc<Object>> {
        self.stages.get(&stage).cloned().unwrap_or_default()
    }

    fn point(&mut self, point: Point, after: StepId) -> Result<StepId> {
        self.sources
            .iter()
            .try_fold(after, |at, source| source.add_steps(point, &mut self.builder, at))
    }

    /// Removes a stage's members side by side. Returns the point at which all have gone.
    fn stage(&mut self, stage: Stage, after: StepId) -> StepId {
        let members = self.members(stage).into_iter();
        let ends = members.map(|member| self.builder.remove(member, &[after])).collect();
        self.builder.all_done(ends, after)
    }

    fn clean_nodes(&mut self, after: StepId) -> StepId {
        let reason = "the result on each node, however the cleanup ends";
        let record = self.journals.write(Verb("update", "updated"), reason);
        cleanup::clean(&mut self.builder, record, after)
    }

    /// In a dead operator's place we first do its work, while all that it made is still there.
    fn set_off_operator(&mut self, mut at: StepId) -> Result<StepId> {
        if self.builder.cleanup.operator.is_dead() {
            at = self.point(Point::BeforeCustomResources, at)?;
            at = self.clean_nodes(at);
            Ok(self.stage(Stage::Trigger, at))
        } else {
            at = self.stage(Stage::Trigger, at);
            self.point(Point::BeforeCustomResources, at)
        }
    }

    fn webhooks(&mut self, stage: Stage, after: StepId) -> StepId {
        let deleted = self.stage(stage, after);
        let trims =
            self.trims.iter().filter(|(own, _)| *own == stage).map(|(_, step)| step.clone());
        let trimmed = self.builder.add_all(trims, after);
        self.builder.plan.join([deleted, trimmed])
    }

    /// Also waits for other people's objects that the controller is in the middle of letting go.
    fn finalized(&mut self, after: StepId) -> StepId {
        let (draft, deleted) = (self.draft, self.stage(Stage::Finalized, after));
        if draft.profile.controller_is_gone || !self.stages.contains_key(&Stage::Workload) {
            return deleted;
        }
        let leaving = draft.inventory.objects().filter(|object| {
            object.meta.is_terminating()
                && !draft.goes(object)
                && finalizers::has_custom(object)
                && finalizers::custom(object)
                    .all(|finalizer| draft.evidence.owns_finalizer(finalizer))
        });
        let reason = "it is terminating, and needs the add-on's controller to finish";
        let waits =
            leaving.map(|object| Step::new(Verb::WAIT, object, reason, AwaitGone::new(object)));
        let awaited = self.builder.add_all(waits, after);
        self.builder.plan.join([deleted, awaited])
    }

    /// Each piece of configuration waits only for the pods that may use it. Returns the points at
    /// which those have gone, and at which whatever the pods made at the last moment has.
    fn workloads_and_support(&mut self, after: StepId) -> (StepId, StepId) {
        let (draft, cleanup) = (self.draft, self.builder.cleanup);
        let with_rights: HashSet<_> =
            draft.profile.grants.iter().map(|(account, _)| account).collect();
        let (mut users, mut controllers) = (HashMap::<&Key, Vec<StepId>>::new(), vec![after]);
        let mut stopped = after;
        for stage in [Stage::Workload, Stage::Network] {
            let mut ends = vec![stopped];
            let cleans = !cleanup.components.is_empty() && !cleanup.operator.is_dead();
            if cleans && cleanup.has_network() == (stage == Stage::Network) {
                // A helper needs all that its original did.
                let cleaned = self.clean_nodes(stopped);
                controllers.push(cleaned);
                ends.push(cleaned);
            }
            for workload in self.members(stage) {
                let gone = self.builder.remove(workload, &[stopped]);
                let pods = draft.profile.pods_of(workload);
                if pods.is_none_or(|pods| with_rights.contains(&pods.account)) {
                    controllers.push(gone);
                }
                for used in pods.into_iter().flat_map(|pods| &pods.uses) {
                    users.entry(used).or_default().push(gone);
                }
                ends.push(gone);
            }
            stopped = self.builder.plan.join(ends);
        }
        let stopped = self.stage(Stage::Disarmed, stopped);
        let swept = self.leftovers(stopped);
        // A webhook that came back would refuse these deletes.
        let has_webhooks = draft.members().any(|member| webhooks::is_webhook(member));
        let quiet = if has_webhooks { swept } else { self.builder.plan.join(controllers) };
        let mut ends = vec![stopped, quiet];
        let mut aggregates = Vec::new();
        for (object, gathers) in aggregates_first(self.members(Stage::Support)) {
            let is_named =
                NAMED_BY_PODS.contains(&&*object.resource.kind) && !object.resource.is_custom();
            let mut firsts = users.remove(&Key::of(object)).unwrap_or_default();
            firsts.push(if is_named { quiet } else { swept });
            let gathering = aggregates.iter().filter(|(of, _): &&(Vec<_>, _)| is_part(object, of));
            firsts.extend(gathering.map(|(_, gone)| gone));
            let gone = self.builder.remove(object, &firsts);
            aggregates.extend((!gathers.is_empty()).then_some((gathers, gone)));
            ends.push(gone);
        }
        (self.builder.plan.join(ends), swept)
    }

    fn leftovers(&mut self, after: StepId) -> StepId {
        let draft = self.draft;
        let mut planned = Vec::new();
        for member in self.members(Stage::Lease).into_iter().filter_map(|lease| draft.member(lease))
        {
            let lease = &member.object;
            if let Some(delete) = self.builder.delete(lease, &self.builder.cascade(lease)) {
                planned
                    .push(unless_taken_over(delete, &self.builder.evidence).step(&member.reason));
            }
        }
        if planned.is_empty() && !draft.going.objects().any(|object| is_workload(object)) {
            return after;
        }
        let leftovers = Leftovers {
            evidence: self.builder.evidence.clone(),
            planned: planned.clone(),
            staying: draft.staying().map(|object| Key::of(object)).collect(),
            namespaces: draft.add_on.namespaces(),
        };
        let look = self.builder.plan.add(leftovers.step(&draft.add_on.label).after([after]));
        for forecast in planned {
            self.builder.plan.add(forecast.start(Start::ByRule(look)));
        }
        look
    }

    fn verify(&mut self, after: StepId) -> StepId {
        let draft = self.draft;
        let later = [Stage::Lease, Stage::LastNamespace, Stage::OwnRights];
        let stages = self.stages.iter().filter(|(stage, _)| !later.contains(stage));
        // The end of a CRD vouches for its instances.
        let is_vouched_for = |object: &Object| match draft
            .inventory
            .get(&Key::named::<Crd>(None, &object.resource.to_string()))
        {
            Some(crd) => draft.is_member(crd),
            None => draft.evidence.owns_kind_of(object),
        };
        let members = stages.flat_map(|(_, members)| members).copied();
        let objects = members.filter(|member| !is_vouched_for(member)).cloned().collect_vec();
        if objects.is_empty() {
            return after;
        }
        let subject = Subject::new("AddOn", &draft.add_on.label);
        let step =
            Step::new(Verb::CHECK, subject, "nothing is left or terminating", Verify(objects));
        self.builder.plan.add(step.after([after]))
    }
}

/// Kubernetes applies an aggregated ClusterRole again when one of its parts goes, and so makes it anew.
/// Each comes with the selectors of its own parts.
fn aggregates_first(objects: Vec<&Arc<Object>>) -> Vec<(&Arc<Object>, Vec<Selector>)> {
    let all = objects.into_iter().map(|object| (object, rbac::aggregation(object)));
    let (mut left, plain): (Vec<_>, Vec<_>) = all.partition(|(_, gathers)| !gathers.is_empty());
    let mut sorted = Vec::new();
    while !left.is_empty() {
        let is_top = |role: &Object| {
            !left.iter().any(|(it, of)| it.uid() != role.uid() && is_part(role, of))
        };
        let top = left.iter().position(|(role, _)| is_top(role)).unwrap_or(0);
        sorted.push(left.remove(top));
    }
    sorted.extend(plain);
    sorted
}

fn is_part(role: &Object, selectors: &[Selector]) -> bool {
    role.is::<ClusterRole>() && selectors.iter().any(|selector| selector.matches(&role.meta.labels))
}
