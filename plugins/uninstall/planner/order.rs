//! The dependency graph. What does not depend on each other runs at once.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use teardown::object::Object;
use teardown::plan::{Plan, Start, Step, StepId, Subject, Verb};
use teardown::run::actions::AwaitGone;

use super::journals::Journals;
use super::removal::Builder;
use super::stage::{self, Stage, Stages};
use super::{Draft, helm_steps, own_rights, recipe_steps};
use crate::actions::{Sweep, Verify, callers as caller_steps, lease_removal};
use crate::model::{Crd, Key, callers, finalizers, is_custom, is_workload};
use crate::node_cleanup;
use crate::sources::helm::Event;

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

pub fn add_steps(plan: &mut Plan, draft: &Draft, start: StepId) -> Result<()> {
    let snapshot = draft.snapshot;
    let is_idle = draft.members().next().is_none() && draft.trimmed.is_empty();
    if is_idle && snapshot.release.is_none() && snapshot.journals.is_empty() {
        return Ok(());
    }
    let stages = stage::assign(draft)?;
    let journal = Journals::new(draft, &stages);
    let mut order = Order { builder: Builder::new(plan, draft), draft, stages, journal };

    let mut at = order.callers(Stage::DeadCaller, start)?;
    at = node_cleanup::steps::try_pods(&mut order.builder, at);
    at =
        order.side_by_side(order.journal.write(Verb::WRITE_JOURNAL, "what a rerun would need"), at);
    at = node_cleanup::steps::make_helpers(&mut order.builder, at)?;
    at = helm_steps::hooks(order.builder.plan, draft, Event::PreDelete, at);
    at = helm_steps::mark_uninstalling(order.builder.plan, draft, at);
    at = order.set_off_operator(at)?;
    at = order.stage(Stage::Instance, at)?;
    at = order.finalized(at)?;
    at = order.callers(Stage::Caller, at)?;
    let Cleared { removed, swept } = order.workloads_and_support(at)?;
    let quiet = order.builder.plan.join([removed, swept]);
    at = helm_steps::hooks(order.builder.plan, draft, Event::PostDelete, quiet);
    at = helm_steps::remove_remaining_hooks(order.builder.plan, draft, at);
    at = order.stage(Stage::HookLeftover, at)?;
    at = order.stage(Stage::Namespace, at)?;
    at = order.side_by_side(recipe_steps::node_labels(draft), at);
    // With no step between them, the two last looks are taken at once.
    let verified = order.verify(if at == quiet { removed } else { at });
    at = order.builder.plan.join([at, verified]);
    at = helm_steps::remove_records(order.builder.plan, draft, at);
    at = order.stage(Stage::Home, at)?;
    at = order.side_by_side(order.journal.remove(), at);
    let last = order.stages.remove(&Stage::OwnRights).unwrap_or_default();
    own_rights::add_steps(&mut order.builder, &last, at)
}

struct Cleared {
    /// The workloads have gone, and what they used.
    removed: StepId,
    /// So has whatever their pods made at the last moment.
    swept: StepId,
}

struct Order<'a> {
    builder: Builder<'a>,
    draft: &'a Draft<'a>,
    stages: Stages<'a>,
    journal: Journals,
}

impl<'a> Order<'a> {
    fn objects(&self, stage: Stage) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        self.stages.get(&stage).cloned().into_iter().flatten().map(|member| &member.object)
    }

    /// Removes a stage's members side by side. Returns the point at which all have gone.
    fn stage(&mut self, stage: Stage, after: StepId) -> Result<StepId> {
        let removals = self.objects(stage).map(|object| self.builder.remove(object, &[after]));
        let ends: Vec<_> = removals.try_collect()?;
        Ok(super::all_done(self.builder.plan, ends, after))
    }

    fn side_by_side(&mut self, steps: impl IntoIterator<Item = Step>, after: StepId) -> StepId {
        super::side_by_side(self.builder.plan, steps, after)
    }

    fn clean_nodes(&mut self, after: StepId) -> StepId {
        let record = self
            .journal
            .write(Verb("update", "updated"), "the result on each node, however the cleanup ends");
        node_cleanup::steps::clean(&mut self.builder, record, after)
    }

    /// In a dead operator's place we first do its work, while all that it made is still there.
    fn set_off_operator(&mut self, mut at: StepId) -> Result<StepId> {
        let edits = recipe_steps::config_edits(self.draft)?;
        if !self.draft.cleanup.operator.is_dead() {
            at = self.stage(Stage::Trigger, at)?;
            return Ok(self.side_by_side(edits, at));
        }
        at = self.side_by_side(edits, at);
        at = self.clean_nodes(at);
        self.stage(Stage::Trigger, at)
    }

    fn callers(&mut self, stage: Stage, after: StepId) -> Result<StepId> {
        let mut ends = vec![self.stage(stage, after)?];
        for shared in &self.draft.trimmed {
            if stage::stage_of_caller(self.draft, shared)? == stage {
                let step = caller_steps::removal(shared, &self.draft.signature.services)?;
                ends.extend(step.map(|step| self.builder.plan.add(step.after([after]))));
            }
        }
        Ok(self.builder.plan.join(ends))
    }

    /// Also waits for other people's objects that the controller is in the middle of letting go.
    fn finalized(&mut self, after: StepId) -> Result<StepId> {
        let mut ends = vec![self.stage(Stage::Finalized, after)?];
        let draft = self.draft;
        let is_leaving = |object: &&Arc<Object>| {
            let mut held_by = finalizers::custom(object).peekable();
            object.meta.is_terminating()
                && held_by.peek().is_some()
                && held_by.all(|finalizer| draft.signature.owns_finalizer(finalizer))
        };
        let stops_controller =
            !self.builder.controller_is_gone && self.objects(Stage::Workload).next().is_some();
        for object in draft.world.all().filter(|_| stops_controller).filter(is_leaving) {
            if !self.builder.going.contains_key(object.uid()) {
                let reason = "it is terminating, and needs the add-on's controller to finish";
                let step = Step::new(Verb::WAIT, object, reason, AwaitGone::new(object));
                ends.push(self.builder.plan.add(step.after([after])));
            }
        }
        Ok(self.builder.plan.join(ends))
    }

    /// Each piece of configuration waits only for the pods that may use it.
    fn workloads_and_support(&mut self, after: StepId) -> Result<Cleared> {
        let with_rights: HashSet<_> =
            self.draft.grants().into_iter().map(|(account, _)| account).collect();
        let (mut users, mut controllers) = (HashMap::<Key, Vec<StepId>>::new(), vec![after]);
        let (mut stopped, cleanup) = (after, &self.draft.cleanup);
        for stage in [Stage::Workload, Stage::Network] {
            let mut ends = vec![stopped];
            if !cleanup.operator.is_dead() && cleanup.has_network() == (stage == Stage::Network) {
                // A helper needs all that its original did.
                let cleaned = self.clean_nodes(stopped);
                controllers.extend((!cleanup.components.is_empty()).then_some(cleaned));
                ends.push(cleaned);
            }
            for workload in self.objects(stage) {
                let gone = self.builder.remove(workload, &[stopped])?;
                let pods = self.draft.footprint(workload);
                if pods.is_none_or(|pods| with_rights.contains(&pods.account)) {
                    controllers.push(gone);
                }
                for used in pods.into_iter().flat_map(|pods| &pods.uses) {
                    users.entry(used.clone()).or_default().push(gone);
                }
                ends.push(gone);
            }
            stopped = self.builder.plan.join(ends);
        }
        let swept = self.sweep(stopped);
        // A webhook that came back would refuse these deletes.
        let has_callers = self.draft.members().any(|member| callers::is_caller(&member.object));
        let quiet = if has_callers { swept } else { self.builder.plan.join(controllers) };
        let mut ends = vec![stopped, quiet];
        for object in self.objects(Stage::Support) {
            let is_named =
                NAMED_BY_PODS.contains(&&*object.resource.kind) && !is_custom(&object.resource);
            let mut firsts = users.remove(&Key::of(object)).unwrap_or_default();
            firsts.push(if is_named { quiet } else { swept });
            ends.push(self.builder.remove(object, &firsts)?);
        }
        Ok(Cleared { removed: self.builder.plan.join(ends), swept })
    }

    fn sweep(&mut self, after: StepId) -> StepId {
        let leases = self.objects(Stage::Lease).cloned().collect_vec();
        let has_stopped_pods = self.builder.going.values().any(|object| is_workload(object));
        if leases.is_empty() && !has_stopped_pods {
            return after;
        }
        let sweep = Sweep {
            signature: self.builder.signature.clone(),
            leases: leases.iter().map(|lease| lease.uid().clone()).collect(),
            kept: self.draft.kept().map(|object| Key::of(object)).collect(),
            homes: self.draft.snapshot.homes(),
        };
        let reason = "once its pods are gone, for webhooks, APIServices and Leases that they left";
        let step = Step::new(
            Verb::CHECK,
            Subject::new("Leftovers", &self.draft.snapshot.label),
            reason,
            sweep,
        );
        let sweep = self.builder.plan.add(step.after([after]));
        for member in self.stages.get(&Stage::Lease).into_iter().flatten() {
            let forecast =
                lease_removal(&member.object, &self.builder.signature).step(&member.reason);
            self.builder.plan.add(forecast.start(Start::ByRule(sweep)));
        }
        sweep
    }

    fn verify(&mut self, after: StepId) -> StepId {
        let draft = self.draft;
        let later = [Stage::Lease, Stage::Home, Stage::OwnRights];
        let stages = self.stages.keys().filter(|stage| !later.contains(stage));
        // The end of a CRD or of a Namespace vouches for what it held.
        let is_vouched_for = |object: &&Arc<Object>| {
            let crd = Key::named::<Crd>(None, &object.resource.to_string());
            draft.member(&crd).is_some()
                || (draft.is_of_own_kind(object) && draft.world.get(&crd).is_none())
        };
        let objects =
            stages.flat_map(|stage| self.objects(*stage)).filter(|it| !is_vouched_for(it));
        let objects = objects.cloned().collect_vec();
        if objects.is_empty() {
            return after;
        }
        let subject = Subject::new("AddOn", &draft.snapshot.label);
        let step =
            Step::new(Verb::CHECK, subject, "nothing is left or terminating", Verify(objects));
        self.builder.plan.add(step.after([after]))
    }
}
