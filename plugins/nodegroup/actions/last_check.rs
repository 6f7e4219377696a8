//! The last look before machines are terminated, on fresh lists and not on watches.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use futures::future::try_join_all;
use itertools::Itertools;
use jiff::Timestamp;
use parking_lot::Mutex;
use teardown::error::Notice;
use teardown::plan::{Effect, Subject, Verb};
use teardown::run::{Action, Context, Outcome};
use teardown::{Step, text};

use crate::model::{Drain, MachineNodes, Machines, Node};
use crate::survey::cluster::{self as survey, drain_queries};

/// The machines that go from one group. For a whole group, the check adds those that have joined.
pub type MachinesToDelete = Arc<Mutex<MachineNodes>>;

pub enum Expectation {
    /// All of the group goes.
    Whole(MachinesToDelete),
    /// These go. One that is no longer a member has been removed by something else, such as an autoscaler.
    Members(Vec<String>, MachinesToDelete),
}

pub struct LastCheck {
    /// None with `--drain=false`.
    pub drain: Option<Drain>,
    pub groups: Vec<(Arc<dyn Machines>, Expectation)>,
}

impl LastCheck {
    pub fn step(self, names: &[String]) -> Step {
        let reason = match self.drain {
            Some(_) => "again, that every machine which goes has been drained",
            None => "again, which machines are its members",
        };
        Step::new(Verb::CHECK, Subject::new("NodeGroup", text::some_of(names)), reason, self)
    }
}

#[async_trait]
impl Action for LastCheck {
    fn effect(&self) -> Effect {
        Effect::Reads
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        // Members first: a machine that is listed here has its node in the later list, if it has one.
        let reads = self.groups.iter().map(|(machines, _)| machines.current(context));
        let states = try_join_all(reads).await?;
        let index = context.wait(survey::index(context.cluster(), drain_queries())).await??;
        let mut going = HashSet::new();
        for (state, (_, expectation)) in states.iter().zip(&self.groups) {
            match expectation {
                Expectation::Whole(to_delete) => {
                    for member in &state.members {
                        going.insert(member.id.as_str());
                        to_delete.lock().entry(member.id.clone()).or_default();
                    }
                }
                Expectation::Members(ids, to_delete) => {
                    let members = state.members_by_id();
                    let is_gone =
                        |id: &str| ids.iter().any(|it| it == id) && !members.contains_key(id);
                    for node in
                        index.nodes.values().filter(|it| it.is_ready() && is_gone(it.machine()))
                    {
                        to_delete.lock().remove(node.machine());
                        context.warn(Notice::new(format!(
                            "something else has taken the machine of {} out of its group; it may still run, so its Node stays",
                            node.name()
                        )));
                    }
                }
            }
        }
        let Some(drain) = &self.drain else { return Ok(Outcome::Done) };
        let goes = |node: &Node| drain.scope.has(node) || going.contains(node.machine());
        let mut undrained = index.nodes.values().filter(|node| goes(node)).collect_vec();
        undrained.retain(|node| !drain.has_emptied(node, &index, Timestamp::now()));
        if !undrained.is_empty() {
            let names = text::some_of(undrained.iter().map(|node| node.name()));
            let why = format!("these nodes have joined or filled up since the drain: {names}");
            let hint = "no machine was terminated; the same command drains them too";
            bail!(Notice::new(why).hint(hint));
        }
        Ok(Outcome::Done)
    }
}
