//! Waits until a group's new machines are Ready nodes.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use async_trait::async_trait;
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1 as core;
use teardown::cluster::{Informer, Query};
use teardown::error::Notice;
use teardown::plan::{Effect, Verb};
use teardown::run::{Action, Context, Outcome};
use teardown::{Step, text};

use crate::model::{Backing, Group, Health, Machines, Node, PollStatus};
use crate::providers::poll;

/// A node that is older than this and not ready is broken, not starting.
const START_UP: SignedDuration = SignedDuration::from_mins(10);

pub struct AwaitReady {
    machines: Arc<dyn Machines>,
    wanted: usize,
    /// If the size ends lower, that will do: an unfinished replacement may have left it one too high.
    pub follows_size: bool,
    /// Machines that were broken before we came, and are not ours to wait for.
    broken: HashSet<String>,
}

impl AwaitReady {
    pub fn new(group: &Group, backing: &Backing, wanted: usize, now: Timestamp) -> Self {
        let is_old = |node: &Node| {
            let created = node.object.meta.creation_timestamp;
            created.is_some_and(|then| now.duration_since(then) > START_UP)
        };
        let broken = group.nodes.iter().filter(|node| !node.is_ready());
        let broken = broken.filter(|node| node.health == Health::Unreachable || is_old(node));
        let broken = broken.map(|node| node.machine().to_owned()).collect();
        Self { machines: backing.machines.clone(), wanted, follows_size: false, broken }
    }

    /// Whether there is nothing to wait for in the group as it was surveyed.
    pub fn is_met(&self, group: &Group, backing: &Backing) -> bool {
        let counts = |id: &str| {
            self.broken.contains(id) || group.node_of(id).is_some_and(|node| node.is_ready())
        };
        backing.state.staying().filter(|member| counts(&member.id)).count() >= self.wanted
    }

    pub fn step(self, group: &Group) -> Step {
        let reason =
            format!("until it has {}, with the new ones Ready", text::count(self.wanted, "node"));
        Step::new(Verb::WAIT, group.id.subject(), reason, self)
    }

    async fn look(&self, name: &str, nodes: &Informer) -> Result<PollStatus> {
        let state = self.machines.read().await?.context("the group no longer exists")?;
        let wanted = match state.size {
            Some(size) if self.follows_size => size.target.min(self.wanted),
            _ => self.wanted,
        };
        let nodes: Vec<_> = nodes.objects().iter().map(Node::of).try_collect()?;
        let ready: HashSet<_> =
            nodes.iter().filter(|node| node.is_ready()).map(Node::machine).collect();
        let (up, starting): (Vec<_>, Vec<_>) = state.staying().partition(|member| {
            ready.contains(member.id.as_str()) || self.broken.contains(&member.id)
        });
        if up.len() >= wanted {
            return Ok(PollStatus::Done);
        }
        let mut causes = vec![Notice::new(format!("{name} has {} of {} nodes", up.len(), wanted))];
        if !starting.is_empty() {
            let ids = text::some_of(starting.iter().map(|member| &member.id).sorted());
            causes.push(Notice::new(format!("launched, but not Ready nodes yet: {ids}")));
        }
        if up.len() + starting.len() < wanted {
            causes.extend(self.machines.launch_failure().await);
        }
        Ok(PollStatus::Waiting(causes))
    }
}

#[async_trait]
impl Action for AwaitReady {
    fn effect(&self) -> Effect {
        Effect::Reads
    }

    fn watches(&self) -> Vec<Query> {
        vec![Query::of::<core::Node>(None)]
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let nodes = context.informer(&Query::of::<core::Node>(None)).await?;
        poll(context, || self.look(&context.subject().name, &nodes)).await?;
        Ok(Outcome::Done)
    }
}
