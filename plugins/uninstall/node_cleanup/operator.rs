//! An operator that cleans the hosts itself when its custom resource is deleted.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use itertools::Itertools;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use teardown::cluster::changes_in;
use teardown::cluster::{Change, Query};
use teardown::error::Notice;
use teardown::object::status::node_of;
use teardown::object::{Object, Uid};
use teardown::plan::{Step, Subject, Verb};
use teardown::run::{Action, Context, Outcome};
use teardown::text;

use super::helper::{self, Ending};
use super::{Agents, Place, Progress};
use crate::actions::{next_change, pods};
use crate::planner::{Draft, Going};
use crate::survey::settings_objects;

#[derive(Default)]
pub enum Role {
    /// There is none, or nothing that would set it off.
    #[default]
    None,
    /// It runs, so deleting `triggers` is enough.
    Cleans { triggers: Vec<Arc<Object>>, components: Vec<Progress> },
    /// We clean, and then remove its finalizer.
    Dead { triggers: Vec<Arc<Object>>, finalizer: String },
}

impl Role {
    pub fn triggers(&self) -> &[Arc<Object>] {
        match self {
            Self::None => &[],
            Self::Cleans { triggers, .. } | Self::Dead { triggers, .. } => triggers,
        }
    }

    pub fn delegated(&self) -> &[Progress] {
        match self {
            Self::Cleans { components, .. } => components,
            _ => &[],
        }
    }

    pub fn is_dead(&self) -> bool {
        matches!(self, Self::Dead { .. })
    }

    pub fn has_abandoned(&self, name: &str) -> bool {
        matches!(self, Self::Dead { finalizer, .. } if finalizer == name)
    }
}

pub fn role(draft: &Draft, going: &Going) -> Role {
    let Some(recipe) = &draft.snapshot.recipe else { return Role::None };
    let Some(operator) = &recipe.operator else { return Role::None };
    let mut triggers = settings_objects(recipe, draft.snapshot);
    triggers.retain(|it| {
        going.contains_key(it.uid()) && it.meta.finalizers.contains(&operator.finalizer)
    });
    let is_operator = |object: &Object| {
        object.is::<Deployment>()
            && object.namespace() == Some(&draft.snapshot.namespace)
            && operator.deployment.matches(object.name())
    };
    let mut running = draft.world.pods().filter(|(_, state)| state.running);
    // A run that has begun to clean finishes the job, even if the operator has come back.
    let is_resuming = draft.snapshot.facts.cleanups.iter().any(|progress| !progress.done);
    if triggers.is_empty() {
        Role::None
    } else if !is_resuming && running.any(|(pod, _)| is_operator(draft.owners.top(pod).object)) {
        Role::Cleans { triggers, components: Vec::new() }
    } else {
        Role::Dead { triggers, finalizer: operator.finalizer.clone() }
    }
}

/// The step that follows the operator's cleanup, if deleting `object` is the first to set that off.
pub fn supervision(draft: &Draft, object: &Object) -> Option<Step> {
    let Role::Cleans { triggers, components } = &draft.cleanup.operator else { return None };
    let first = triggers.iter().find(|trigger| draft.is_member(trigger))?;
    let skips =
        |node: &&String| draft.options.cleanup.skip_unreachable_nodes && draft.is_down(node);
    let action = Supervise {
        triggers: triggers.clone(),
        components: components.clone(),
        skipped: components.iter().flat_map(|it| it.places.keys()).filter(skips).cloned().collect(),
    };
    let subject = Subject {
        namespace: first.meta.namespace.clone(),
        ..Subject::new("Cleanup", first.name())
    };
    (first.uid() == object.uid())
        .then(|| Step::new(Verb::WAIT, subject, "while the operator cleans the hosts", action))
}

/// An operator may give up on a host and still remove its finalizer, so its helpers are judged here too.
struct Supervise {
    triggers: Vec<Arc<Object>>,
    components: Vec<Progress>,
    skipped: HashSet<String>,
}

#[derive(Default)]
struct Seen {
    /// The helper pods that exist and can still stop.
    live: HashSet<Uid>,
    any: bool,
    failures: HashMap<String, Arc<Object>>,
}

#[async_trait]
impl Action for Supervise {
    fn feeds(&self) -> Vec<Query> {
        let own = |it: &Arc<Object>| [Query::of::<Pod>(it.namespace()), query_for(it)];
        self.triggers.iter().flat_map(own).unique().collect()
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        if context.is_rehearsal() {
            return Ok(Outcome::Done);
        }
        let queries = self.feeds();
        let feeds =
            futures::future::try_join_all(queries.iter().map(|query| context.feed(query))).await?;
        let mut changes = changes_in(&feeds);
        let (mut components, mut seen) = (self.components.clone(), Seen::default());
        let hint = "see the operator's log; if it is not running, run again and the cleanup is done for it";
        context.stalled(vec![Notice::new("the operator has not finished its cleanup").hint(hint)]);
        loop {
            match next_change(&mut changes, context).await? {
                Some(change) => self.observe(&change, &mut components, &mut seen)?,
                None if seen.live.is_empty()
                    && !self
                        .triggers
                        .iter()
                        .any(|it| feeds.iter().any(|feed| feed.current(it).is_some())) =>
                {
                    break;
                }
                None => {}
            }
            context.status(components.iter().map(Progress::summary).collect());
        }
        self.judge(context, &components, &seen).await
    }
}

impl Supervise {
    fn observe(&self, change: &Change, components: &mut [Progress], seen: &mut Seen) -> Result<()> {
        let pod = change.object();
        let is_its_helper = |progress: &&mut Progress| {
            Agents { workload: helper::key_for(&progress.workload), owners: HashSet::new() }
                .include(&pod.meta)
        };
        let Some(progress) = components.iter_mut().find(is_its_helper).filter(|_| pod.is::<Pod>())
        else {
            return Ok(());
        };
        let node = node_of(pod).unwrap_or_default();
        seen.any = true;
        seen.live.remove(pod.uid());
        if matches!(change, Change::Applied(_)) && !self.skipped.contains(&node) {
            seen.live.insert(pod.uid().clone());
        }
        match helper::ending(pod)? {
            // The operator places a Deployment's helper as it sees fit, and one success is enough for it.
            Some(Ending::Cleaned) if progress.workload.is::<Deployment>() => {
                progress.places.values_mut().for_each(|place| *place = Place::Cleaned);
            }
            Some(Ending::Cleaned) => drop(progress.places.insert(node, Place::Cleaned)),
            Some(Ending::Failed(_)) => {
                drop(seen.failures.insert(progress.workload.name.clone(), pod.clone()))
            }
            None => {}
        }
        Ok(())
    }

    async fn judge(
        &self,
        context: &Context,
        components: &[Progress],
        seen: &Seen,
    ) -> Result<Outcome> {
        for node in self.skipped.iter().sorted() {
            context.warn(super::actions::not_cleaned(node));
        }
        let mut faults = Vec::new();
        for Progress { workload, places, .. } in components {
            let dirty = places
                .iter()
                .filter(|(node, it)| **it != Place::Cleaned && !self.skipped.contains(*node));
            let dirty = text::some_of(dirty.map(|(place, _)| place));
            if !dirty.is_empty() {
                let failure = seen.failures.get(&workload.name);
                let cause =
                    failure.and_then(|pod| pods::why_failed(pod)).map(|it| format!(" ({it})"));
                faults.push(format!("{} on {dirty}{}", workload.name, cause.unwrap_or_default()));
            }
        }
        let faults = faults.join("; ");
        if seen.any && !faults.is_empty() {
            let hint = "clean those by hand; the same command then removes the rest";
            bail!(
                Notice::new(format!("the operator gave up without cleaning {faults}")).hint(hint)
            );
        }
        if !faults.is_empty() {
            context.warn(Notice::new(format!(
                "no helper of the operator's was seen to clean {faults}"
            )));
        }
        Ok(Outcome::Done)
    }
}

fn query_for(object: &Object) -> Query {
    Query::new(object.resource.clone(), object.namespace()).metadata_only()
}
