//! An operator that cleans the hosts itself when its custom resource is deleted.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use itertools::Itertools;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use teardown::cluster::{Change, Query, changes_in};
use teardown::error::Notice;
use teardown::object::status::node_of;
use teardown::object::{Object, Uid};
use teardown::plan::Effect;
use teardown::run::{Action, Context, Outcome};
use teardown::text;

use super::Agents;
use super::helper::{self, Ending};
use crate::actions::pods;
use crate::actions::wait::next_change;
use crate::model::cleanup::{CleanupProgress, CleanupState, helper_of};

/// An operator may give up on a host and still remove its finalizer, so its helpers are judged here too.
pub struct AwaitOperator {
    /// The custom resources whose deletion sets it off.
    pub triggers: Vec<Arc<Object>>,
    pub components: Vec<CleanupProgress>,
    /// Unreachable nodes that the user has given up on.
    pub skipped: HashSet<String>,
}

#[derive(Default)]
struct HelperPods {
    /// The helper pods that exist and can still stop.
    live: HashSet<Uid>,
    any: bool,
    failures: HashMap<String, Arc<Object>>,
}

#[async_trait]
impl Action for AwaitOperator {
    fn effect(&self) -> Effect {
        Effect::Reads
    }

    fn watches(&self) -> Vec<Query> {
        let own =
            |trigger: &Arc<Object>| [Query::of::<Pod>(trigger.namespace()), query_for(trigger)];
        self.triggers.iter().flat_map(own).unique().collect()
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let queries = self.watches();
        let informers =
            futures::future::try_join_all(queries.iter().map(|query| context.informer(query)))
                .await?;
        let mut changes = changes_in(&informers);
        let (mut components, mut seen) = (self.components.clone(), HelperPods::default());
        let hint = "see the operator's log; if it is not running, run again and the cleanup is done for it";
        context.stalled(vec![Notice::new("the operator has not finished its cleanup").hint(hint)]);
        let is_left = |trigger: &Arc<Object>| {
            informers.iter().any(|informer| informer.current(trigger).is_some())
        };
        loop {
            match next_change(&mut changes, context).await? {
                Some(change) => self.observe(&change, &mut components, &mut seen)?,
                None if seen.live.is_empty() && !self.triggers.iter().any(is_left) => break,
                None => {}
            }
            context.status(components.iter().map(CleanupProgress::summary).collect());
        }
        self.judge(context, &components, &seen).await
    }
}

impl AwaitOperator {
    fn observe(
        &self,
        change: &Change,
        components: &mut [CleanupProgress],
        seen: &mut HelperPods,
    ) -> Result<()> {
        let pod = change.object();
        if !pod.is::<Pod>() {
            return Ok(());
        }
        let is_its_helper = |progress: &&mut CleanupProgress| {
            Agents::by_name(helper_of(&progress.workload)).include(&pod.meta)
        };
        let Some(progress) = components.iter_mut().find(is_its_helper) else {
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
                progress.places.values_mut().for_each(|place| *place = CleanupState::Cleaned);
            }
            Some(Ending::Cleaned) => drop(progress.places.insert(node, CleanupState::Cleaned)),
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
        components: &[CleanupProgress],
        seen: &HelperPods,
    ) -> Result<Outcome> {
        for node in self.skipped.iter().sorted() {
            context.warn(super::actions::not_cleaned(node));
        }
        let mut faults = Vec::new();
        for progress in components {
            let workload = &progress.workload;
            let dirty = text::some_of(progress.left().filter(|node| !self.skipped.contains(*node)));
            if !dirty.is_empty() {
                let failure = seen.failures.get(&workload.name);
                let cause = failure
                    .and_then(|pod| pods::why_failed(pod))
                    .map(|cause| format!(" ({cause})"));
                faults.push(format!("{} on {dirty}{}", workload.name, cause.unwrap_or_default()));
            }
        }
        let faults = faults.join("; ");
        if !faults.is_empty() {
            let what = match seen.any {
                true => "the operator gave up without cleaning",
                false => "no helper of the operator's was seen to clean",
            };
            let hint = "clean those by hand; the same command then removes the rest";
            bail!(Notice::new(format!("{what} {faults}")).hint(hint));
        }
        Ok(Outcome::Done)
    }
}

fn query_for(object: &Object) -> Query {
    Query::new(object.resource.clone(), object.namespace()).metadata_only()
}
