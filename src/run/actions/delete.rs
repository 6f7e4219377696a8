//! Deletes exactly the object that was judged, and waits until it and its dependents have gone.

use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use kube::core::params::{DeleteParams, Preconditions, PropagationPolicy};
use serde::Deserialize;

use super::AwaitGone;
use crate::cluster::{ApiError, Feed, Query};
use crate::error::Notice;
use crate::object::marks::{self, Manager};
use crate::object::{Meta, Object, Resource};
use crate::plan::rights::Right;
use crate::plan::{Step, Verb};
use crate::run::backup::{Saved, Shelf};
use crate::run::{Action, Context, Outcome, restorable};

/// What a guard says about a delete.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Proceed,
    /// Leave it; the run can still succeed.
    Spare(String),
    /// A blocker that appeared during the run.
    Block(Notice),
}

/// The feeds that a guard asked for, in the order asked.
pub type Live<'a> = &'a [Arc<Feed>];

type Judge = dyn Fn(&Object, Live) -> Result<Verdict> + Send + Sync;

struct Guard {
    feeds: Vec<Query>,
    judge: Box<Judge>,
}

pub struct Delete {
    gone: AwaitGone,
    guards: Vec<Guard>,
    shelf: Option<Shelf>,
    also_saved: Vec<Saved>,
    grace_seconds: Option<u32>,
    honours_keep_mark: bool,
    waits: bool,
    propagation: PropagationPolicy,
}

impl Delete {
    pub fn new(object: &Arc<Object>) -> Self {
        Self {
            gone: AwaitGone::new(object),
            guards: Vec::new(),
            shelf: Shelf::of(object),
            also_saved: Vec::new(),
            grace_seconds: None,
            honours_keep_mark: true,
            waits: true,
            // Without a policy, a Job or a ReplicationController orphans its pods.
            propagation: PropagationPolicy::Background,
        }
    }

    /// See [`AwaitGone::taking`]. What no controller would make again is backed up.
    pub fn taking(self, dependents: impl IntoIterator<Item = Arc<Object>>) -> Self {
        Self { gone: self.gone.taking(dependents), ..self }
    }

    /// See [`AwaitGone::watching_all_namespaces`].
    pub fn watching_all_namespaces(self, everywhere: bool) -> Self {
        Self { gone: self.gone.watching_all_namespaces(everywhere), ..self }
    }

    /// Judges just before the delete, and again whenever the object turns out to have changed.
    pub fn guard(
        mut self,
        feeds: Vec<Query>,
        judge: impl Fn(&Object, Live) -> Result<Verdict> + Send + Sync + 'static,
    ) -> Self {
        self.guards.reserve_exact(1);
        self.guards.push(Guard { feeds, judge: Box::new(judge) });
        self
    }

    /// Overrides where the object is backed up. None leaves it and its dependents out.
    pub fn shelf(self, shelf: Option<Shelf>) -> Self {
        Self { shelf, ..self }
    }

    /// Backs up things that go along without being dependents, such as a CRD's instances.
    pub fn also_saving(mut self, objects: impl IntoIterator<Item = Arc<Object>>) -> Self {
        self.also_saved
            .extend(objects.into_iter().filter_map(|object| Some((Shelf::of(&object)?, object))));
        self
    }

    /// Keeps a record of dependents that hold results, and that must not be applied again.
    pub fn also_recording(mut self, objects: impl IntoIterator<Item = Arc<Object>>) -> Self {
        self.also_saved.extend(objects.into_iter().map(|object| (Shelf::Finished, object)));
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
            for dependent in context.lineage().descendants(current) {
                // Ask again, as an earlier step may have just released it from its owner.
                let still =
                    |fresh: Object| marks::is_kept(&fresh.meta) && fresh.meta.owner().is_some();
                if marks::is_kept(&dependent.meta)
                    && context.cluster().refresh(&dependent).await?.is_some_and(still)
                {
                    return Ok(Verdict::Spare(format!(
                        "it would take along {dependent}, which is marked {}",
                        marks::KEEP
                    )));
                }
            }
        }
        for guard in &self.guards {
            let feeds =
                futures::future::try_join_all(guard.feeds.iter().map(|query| context.feed(query)))
                    .await?;
            if let Some(trouble) = feeds.iter().find_map(|feed| feed.trouble()) {
                bail!(trouble);
            }
            let verdict = (guard.judge)(current, &feeds)?;
            if verdict != Verdict::Proceed {
                return Ok(verdict);
            }
        }
        Ok(Verdict::Proceed)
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
            dry_run: context.is_rehearsal(),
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
        let edited = || restorable::restorable(saved).ok() != restorable::restorable(newer).ok();
        let again = self.shelf.filter(|_| edited()).map(|shelf| (shelf, newer.clone()));
        context.backup().save(context.cluster(), again.into_iter().collect()).await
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
    fn rights(&self) -> Vec<Right> {
        vec![Right::on("delete", &self.gone.object)]
    }

    fn feeds(&self) -> Vec<Query> {
        let awaited = if self.waits { self.gone.queries() } else { Vec::new() };
        awaited
            .into_iter()
            .chain(self.guards.iter().flat_map(|guard| guard.feeds.clone()))
            .collect()
    }

    fn takes(&self) -> &[Arc<Object>] {
        &self.gone.takes
    }

    fn saves(&self) -> Vec<Saved> {
        let Some(shelf) = self.shelf else { return self.also_saved.clone() };
        let dependents = self
            .gone
            .takes
            .iter()
            .filter_map(|object| Some((Shelf::of_dependent(object)?, object.clone())));
        [(shelf, self.gone.object.clone())]
            .into_iter()
            .chain(dependents)
            .chain(self.also_saved.clone())
            .collect()
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        if self.waits {
            self.gone.prepare(context).await?;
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
        if self.waits && !context.is_rehearsal() {
            self.gone.wait(context, lingers).await?;
        }
        Ok(Outcome::Done)
    }
}
