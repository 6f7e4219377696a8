//! Replaces machines batch by batch: launch, drain, terminate. Each batch is chosen and judged afresh.

mod ending;
mod journal;
mod launch;
mod readiness;
mod retire;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use itertools::Itertools;
use k8s_openapi::api::core::v1 as core;
use parking_lot::Mutex;
use teardown::Step;
use teardown::cluster::Query;
use teardown::error::Notice;
use teardown::plan::Effect;
use teardown::run::{Action, Context, Outcome};

pub use self::journal::RollJournal;
pub use self::readiness::Readiness;
use super::drain::cordon;
use crate::model::{
    Backing, ClusterIndex, Drain, GroupState, IndexEntry, Member, NodeInventory, Scope,
};

pub struct Roll {
    pub backing: Backing,
    /// In the order of their turns.
    pub old: Vec<Member>,
    pub batches: Batches,
    pub launch: Launch,
    /// The machines whose nodes are cordoned until their turn, so that no pod moves twice.
    pub waiting: BTreeSet<String>,
    pub judge: Box<Judge>,
    pub journal: Arc<RollJournal>,
    pub phase: Mutex<Phase>,
    /// The terminated machines that have been reported.
    pub seen_off: Mutex<HashSet<String>>,
}

#[derive(Clone, Copy)]
pub struct Batches {
    pub first: usize,
    pub later: usize,
}

impl Batches {
    pub fn sizes(self) -> impl Iterator<Item = usize> {
        std::iter::once(self.first).chain(std::iter::repeat(self.later))
    }
}

pub enum Launch {
    /// With the machines whose pods can move only within their zone.
    First { readiness: Readiness, zonal: HashSet<String> },
    /// The provider replaces what is terminated, and this step waits for that.
    After(Option<Box<Step>>),
}

/// Plans the drain of one batch from a fresh inventory. A blocker is an error.
pub type Judge = dyn Fn(&NodeInventory, Scope) -> Result<PlannedDrain> + Send + Sync;

pub struct PlannedDrain {
    pub step: Step,
    pub drain: Drain,
    pub warnings: Vec<Notice>,
}

/// Where it was, for the clean-up after a failure.
#[derive(Clone, Default, PartialEq)]
pub enum Phase {
    #[default]
    Between,
    AwaitingNodes,
    Draining(BTreeSet<String>),
}

pub enum Task {
    Replace(Arc<Roll>),
    BackOut(Arc<Roll>),
    CleanUp(Arc<Roll>),
}

#[async_trait]
impl Action for Task {
    fn effect(&self) -> Effect {
        Effect::Issues
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        match self {
            Self::Replace(roll) => {
                roll.replace(context).await?;
                roll.end(context).await?;
            }
            Self::BackOut(roll) => roll.end(context).await?,
            Self::CleanUp(roll) => roll.clean_up(context).await?,
        }
        Ok(Outcome::Done)
    }
}

impl Roll {
    async fn replace(&self, context: &Context) -> Result<()> {
        for size in self.batches.sizes() {
            let state = self.state(context).await?;
            let left = self.left(&state);
            if left.is_empty() {
                break;
            }
            let batch = match &self.launch {
                Launch::First { readiness, zonal } => {
                    self.launch_batch(&state, size, readiness, zonal, context).await?
                }
                Launch::After(_) => left.into_iter().take(size).collect(),
            };
            // The last batch's machines have had the boot to go in. Their Nodes would skew a topology spread.
            self.see_off(context).await?;
            let nodes = nodes(context).await?.nodes.into_values();
            let is_due = |id: &str| batch.iter().any(|member| member.id == id);
            let waiting = nodes
                .filter(|node| self.waiting.contains(node.machine()) && !is_due(node.machine()));
            context.issue_all(waiting.filter_map(|node| cordon::close(&node)).collect()).await?;
            self.retire(&batch, context).await?;
            // A provider may show the lower size late, and that must not pass for another spare.
            self.journal.roll.lock().surge.take_if(|surge| batch.len() >= surge.to - surge.from);
            if let Launch::After(Some(wait)) = &self.launch {
                self.see_off(context).await?;
                context.issue_all(vec![Step::clone(wait)]).await?;
            }
        }
        Ok(())
    }

    fn left(&self, state: &GroupState) -> Vec<Member> {
        let members = state.members_by_id();
        let now = self.old.iter().filter_map(|old| members.get(&*old.id).copied());
        now.filter(|member| !member.leaving).cloned().collect()
    }

    /// With each member's zone as its node gives it, which is what volumes go by.
    async fn state(&self, context: &Context) -> Result<GroupState> {
        let (mut state, index) =
            futures::try_join!(self.backing.machines.current(context), nodes(context))?;
        let zones = index.nodes.values().filter_map(|node| Some((node.machine(), node.zone()?)));
        let zones: HashMap<_, _> = zones.collect();
        for member in &mut state.members {
            member.zone =
                zones.get(&*member.id).map(|zone| zone.to_string()).or(member.zone.take());
        }
        Ok(state)
    }
}

/// As the run's watch has them.
async fn nodes(context: &Context) -> Result<ClusterIndex> {
    let informer = context.informer(&Query::of::<core::Node>(None)).await?;
    Ok(informer.objects().iter().map(IndexEntry::of).try_collect()?)
}
