//! Deletes exactly the object that was judged, and waits until it and its dependents have gone.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::core::params::{DeleteParams, Preconditions, PropagationPolicy};
use serde::Deserialize;

use super::AwaitGone;
use super::container::Containers;
use crate::backup::{Saved, Section, restorable};
use crate::cluster::{ApiError, Informer, Query, Right};
use crate::error::Notice;
use crate::inventory::{Cascade, Link, Objection, Policy};
use crate::object::marks::{self, Manager};
use crate::object::{Data, Meta, Object, Resource};
use crate::plan::{Effect, Verb};
use crate::run::{Action, Context, Outcome, Step};

/// What a guard says about a delete.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Proceed,
    /// Leave it; the run can still succeed.
    Spare(String),
    /// A blocker that appeared during the run.
    Block(Notice),
}

/// Is given the object, and the informers that its guard asked for, in the order asked.
type Judge = dyn Fn(&Object, &[Arc<Informer>]) -> Result<Verdict> + Send + Sync;

struct Guard {
    watches: Vec<Query>,
    judge: Box<Judge>,
}

pub struct Delete {
    gone: AwaitGone,
    guards: Vec<Guard>,
    policy: Policy,
    containers: Option<Box<Containers>>,
    section: Option<Section>,
    also_saved: Vec<Saved>,
    grace_seconds: Option<u32>,
    honours_keep_mark: bool,
    waits: bool,
    propagation: PropagationPolicy,
}

impl Delete {
    /// `cascade` is that of `object`. It is what the plan shows, the backup holds and the delete
    /// checks again, and no delete can be made against its objection.
    pub fn new(
        object: &Arc<Object>,
        cascade: &Cascade,
        policy: &Policy,
    ) -> Result<Self, Objection> {
        if let Some(objection) = cascade.objection(policy) {
            return Err(objection);
        }
        let mut delete = Self {
            gone: AwaitGone::new(object).taking(cascade),
            policy: policy.clone(),
            ..Self::unsurveyed(object)
        };
        // Their other owners may go in the same run.
        let shared = cascade.shared().iter();
        delete
            .also_saved
            .extend(shared.filter_map(|it| Some((Section::of_dependent(it)?, it.clone()))));
        if cascade.must_orphan(object, policy) {
            delete = delete.orphaning();
        }
        if cascade.may_gain_claims && !policy.delete_data.contains(&Data::Volume) {
            delete.gone.follow_kind(&Resource::of::<PersistentVolumeClaim>());
        }
        let containers = cascade.objects().filter(|object| {
            object.resource.is_container()
                && !object.meta.is_terminating()
                && cascade.link(object.uid()) != Some(Link::Container)
        });
        let objects: Vec<_> = containers.cloned().collect();
        if !objects.is_empty() {
            delete.containers = Some(
                Containers { objects, catalog: cascade.catalog.clone(), expected: None }.into(),
            );
        }
        Ok(delete)
    }

    /// For what we made ourselves or find during a run, and for a pod that is only being moved.
    pub fn unsurveyed(object: &Arc<Object>) -> Self {
        Self {
            gone: AwaitGone::new(object),
            guards: Vec::new(),
            policy: Policy { delete_data: Data::ALL.into(), ..Policy::default() },
            containers: None,
            section: Section::of(object),
            also_saved: Vec::new(),
            grace_seconds: None,
            honours_keep_mark: true,
            waits: true,
            // Without a policy, a Job or a ReplicationController orphans its pods.
            propagation: PropagationPolicy::Background,
        }
    }

    /// Takes along objects that an earlier step makes its dependents, and so never orphans.
    pub fn also_taking(mut self, dependents: impl IntoIterator<Item = Arc<Object>>) -> Self {
        self.gone.takes.extend(dependents);
        Self { propagation: PropagationPolicy::Background, ..self }
    }

    /// What a Namespace or a CRD may hold when its turn comes, beside its own cascade.
    pub fn expecting(mut self, expected: impl Fn(&Object) -> bool + Send + Sync + 'static) -> Self {
        if let Some(containers) = &mut self.containers {
            containers.expected = Some(Arc::new(expected));
        }
        self
    }

    /// See [`AwaitGone::watching_all_namespaces`].
    pub fn watching_all_namespaces(self, everywhere: bool) -> Self {
        Self { gone: self.gone.watching_all_namespaces(everywhere), ..self }
    }

    /// Judges just before the delete, and again whenever the object turns out to have changed.
    pub fn guard(
        mut self,
        watches: Vec<Query>,
        judge: impl Fn(&Object, &[Arc<Informer>]) -> Result<Verdict> + Send + Sync + 'static,
    ) -> Self {
        self.guards.reserve_exact(1);
        self.guards.push(Guard { watches, judge: Box::new(judge) });
        self
    }

    /// Overrides where the object is backed up. None leaves it and its dependents out.
    pub fn backed_up_in(self, section: Option<Section>) -> Self {
        Self { section, ..self }
    }

    /// Backs up these too, even if a controller made them.
    pub fn also_saving(mut self, objects: impl IntoIterator<Item = Arc<Object>>) -> Self {
        self.also_saved
            .extend(objects.into_iter().filter_map(|object| Some((Section::of(&object)?, object))));
        self
    }

    /// Keeps a record of dependents that hold results, and that must not be applied again.
    pub fn also_recording(mut self, objects: impl IntoIterator<Item = Arc<Object>>) -> Self {
        self.also_saved.extend(objects.into_iter().map(|object| (Section::Finished, object)));
        self
    }

    pub fn grace_seconds(self, grace_seconds: Option<u32>) -> Self {
        Self { grace_seconds, ..self }
    }

    /// For pods that a drain moves: the mark protects from removal, not from moving.
    pub fn ignoring_keep_mark(self) -> Self {
        Self { honours_keep_mark: false, ..self }
    }

    /// Its dependents stay, even if a controller has just restored an owner reference that we removed.
    pub fn orphaning(self) -> Self {
        Self { propagation: PropagationPolicy::Orphan, ..self }
    }

    /// For `--wait=false`, and for rules that watch the effect themselves.
    pub fn without_waiting(self) -> Self {
        Self { waits: false, ..self }
    }

    pub fn step(self, reason: impl Into<String>) -> Step {
        Step::new(Verb::DELETE, &self.gone.object.clone(), reason, self)
    }

    /// To wait for them, or to see a keep mark that one has gained.
    fn follows_dependents(&self) -> bool {
        self.waits || self.gone.has_planned_dependents()
    }

    async fn judge(&self, context: &Context, current: &Object) -> Result<Verdict> {
        let planned = &self.gone.object.meta;
        let now = &current.meta;
        if let Some(owner) = now.controller().filter(|owner| planned.controller() != Some(owner)) {
            return Ok(Verdict::Spare(format!("{} {} has taken it over", owner.kind, owner.name)));
        }
        if let Some(manager) =
            Manager::of(now).filter(|manager| Manager::of(planned).as_ref() != Some(manager))
        {
            return Ok(Verdict::Spare(format!("{manager} has taken it over")));
        }
        if self.honours_keep_mark {
            if marks::is_kept(now) {
                return Ok(Verdict::Spare(format!("it is marked {}", marks::KEEP)));
            }
            if let Some(objection) = self.objection_now(context, current).await? {
                return Ok(Verdict::Spare(objection.to_string()));
            }
        }
        for guard in &self.guards {
            let informers = futures::future::try_join_all(
                guard.watches.iter().map(|query| context.informer(query)),
            )
            .await?;
            if let Some(trouble) = informers.iter().find_map(|informer| informer.trouble()) {
                bail!(trouble);
            }
            let verdict = (guard.judge)(current, &informers)?;
            if verdict != Verdict::Proceed {
                return Ok(verdict);
            }
        }
        Ok(Verdict::Proceed)
    }

    /// A dependent that has gained a keep mark, or data that has gained this owner, since the plan.
    async fn objection_now(
        &self,
        context: &Context,
        current: &Object,
    ) -> Result<Option<Objection>> {
        if self.propagation == PropagationPolicy::Orphan {
            return Ok(None);
        }
        let dependents = context.owners().descendants(current);
        let is_going = |uid| {
            uid == *current.uid()
                || dependents.iter().chain(self.takes()).any(|going| *going.uid() == uid)
        };
        for dependent in dependents
            .iter()
            .filter(|dependent| self.policy.objection_to(dependent, false).is_some())
        {
            // Ask again, as an earlier step may have just detached it from its owner.
            if let Some(fresh) = context.cluster().refresh(dependent).await?
                && fresh.meta.owner_references.iter().any(|owner| is_going(owner.uid.clone()))
                && let Some(objection) = self.policy.objection_to(&fresh.into(), false)
            {
                return Ok(Some(objection));
            }
        }
        Ok(None)
    }

    async fn remove(&self, context: &Context) -> Result<Removal> {
        let mut current = self.gone.object.clone();
        let mut newer = context.run.edited.lock().remove(current.uid());
        let mut conflicts = 0;
        loop {
            if let Some(newer) = newer {
                if newer.meta.is_terminating() {
                    return Ok(Removal::Begun);
                }
                self.save_if_edited(context, &current, &newer).await?;
                current = newer;
            }
            match self.judge(context, &current).await? {
                Verdict::Proceed => {}
                Verdict::Spare(reason) => return Ok(Removal::Spared(reason)),
                Verdict::Block(blocker) => bail!(blocker),
            }
            match self.send(context, &current).await {
                Err(error) if error.is_conflict() => {}
                sent => return Ok(sent?),
            }
            context.cluster().pause_after_conflict(&mut conflicts).await?;
            let Some(fresh) = context.cluster().refresh(&current).await? else {
                return Ok(Removal::Gone);
            };
            newer = Some(fresh.into());
        }
    }

    async fn send(&self, context: &Context, judged: &Object) -> Result<Removal, ApiError> {
        let params = DeleteParams {
            dry_run: false,
            grace_period_seconds: self.grace_seconds,
            preconditions: Some(Preconditions {
                uid: Some(judged.uid().as_str().into()),
                resource_version: Some(judged.meta.resource_version.clone()),
            }),
            propagation_policy: Some(self.propagation.clone()),
        };
        let request = |resource: &Resource| {
            resource.requests(judged.namespace()).delete(judged.name(), &params)
        };
        let answer = context.cluster().send_to_object(&judged.resource, request).await?;
        Ok(answer.map_or(Removal::Gone, |(_, body)| Removal::from_answer(&body)))
    }

    async fn save_if_edited(
        &self,
        context: &Context,
        saved: &Object,
        newer: &Arc<Object>,
    ) -> Result<()> {
        match self.section {
            Some(section) if restorable(saved).ok() != restorable(newer).ok() => {
                context.backup().save(context.cluster(), vec![(section, newer.clone())]).await
            }
            _ => Ok(()),
        }
    }
}

enum Removal {
    Gone,
    /// A finalizer or a grace period holds it.
    Begun,
    Spared(String),
}

impl Removal {
    /// For an object that went at once, the server returns a Status, or the object with no deletion time.
    fn from_answer(body: &[u8]) -> Self {
        #[derive(Deserialize)]
        struct Answer {
            metadata: Meta,
            code: Option<u16>,
        }
        match serde_json::from_slice::<Answer>(body) {
            Ok(answer) if !answer.metadata.is_terminating() && answer.code != Some(202) => {
                Self::Gone
            }
            _ => Self::Begun,
        }
    }
}

#[async_trait]
impl Action for Delete {
    fn effect(&self) -> Effect {
        Effect::Writes
    }

    fn rights(&self) -> Vec<Right> {
        vec![Right::on("delete", &self.gone.object)]
    }

    fn watches(&self) -> Vec<Query> {
        let awaited = if self.follows_dependents() { self.gone.queries() } else { Vec::new() };
        awaited
            .into_iter()
            .chain(self.guards.iter().flat_map(|guard| guard.watches.clone()))
            .collect()
    }

    fn takes(&self) -> &[Arc<Object>] {
        &self.gone.takes
    }

    fn saves(&self) -> Vec<Saved> {
        let Some(section) = self.section else { return self.also_saved.clone() };
        let dependents = self
            .gone
            .takes
            .iter()
            .filter_map(|object| Some((Section::of_dependent(object)?, object.clone())));
        [(section, self.gone.object.clone())]
            .into_iter()
            .chain(dependents)
            .chain(self.also_saved.clone())
            .collect()
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        if self.follows_dependents() {
            self.gone.prepare(context).await?;
        }
        if let Some(containers) = &self.containers {
            let shown: HashSet<_> = self.takes().iter().map(|object| object.uid()).collect();
            Box::pin(containers.recheck(context, |uid| shown.contains(uid), &self.policy)).await?;
        }
        let removal = if self.gone.object.meta.is_terminating() {
            Removal::Begun
        } else {
            let _slot = context.slot().await?;
            // Boxed once it has its turn, so that a step in the queue stays small.
            Box::pin(self.remove(context)).await?
        };
        let lingers = match removal {
            Removal::Spared(reason) => return Ok(Outcome::Spared(reason)),
            removal => matches!(removal, Removal::Begun),
        };
        if self.waits {
            context.await_effect(self.gone.wait(context, lingers)).await?;
        }
        Ok(Outcome::Done)
    }
}
