//! The last look before machines are terminated, on fresh lists and not on watches.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use futures::future::try_join_all;
use parking_lot::Mutex;
use teardown::error::Notice;
use teardown::plan::{Step, Subject, Verb};
use teardown::run::{Action, Context, Outcome};
use teardown::text;

use super::step::current;
use crate::drain::Drain;
use crate::journal::MachineNodes;
use crate::providers::Machines;
use crate::survey;

/// The machines that go from one group. For a whole group, the check adds those that have joined.
pub type MachinesToDelete = Arc<Mutex<MachineNodes>>;

pub enum Expectation {
    /// All of the group goes.
    Whole(MachinesToDelete),
    /// These must still be its members.
    Members(Vec<String>),
}

pub struct LastCheck {
    /// None with `--drain=false`.
    pub drain: Option<Drain>,
    pub groups: Vec<(Arc<dyn Machines>, Expectation)>,
}

impl LastCheck {
    pub fn step(self, names: &[String]) -> Step {
        let reason = match self.drain {
            Some(_) => "again, that every machine which goes is a member and has been drained",
            None => "again, which machines are its members",
        };
        Step::new(Verb::CHECK, Subject::new("NodeGroup", text::some_of(names)), reason, self)
    }
}

#[async_trait]
impl Action for LastCheck {
    async fn perform(&self, context: &Context) -> Result<Outcome> {
        if context.is_rehearsal() {
            return Ok(Outcome::Done);
        }
        // Members first: a machine that is listed here has its node in the later list, if it has one.
        let states =
            try_join_all(self.groups.iter().map(|(it, _)| current(it.as_ref(), context))).await?;
        let index = context.wait(survey::read(context.cluster(), &survey::essentials())).await??;
        let mut going = HashSet::new();
        for (state, (_, expectation)) in states.iter().zip(&self.groups) {
            match expectation {
                Expectation::Whole(to_delete) => {
                    going.extend(state.members.iter().map(|member| member.id.as_str()));
                    let mut to_delete = to_delete.lock();
                    state
                        .members
                        .iter()
                        .for_each(|it| _ = to_delete.entry(it.id.clone()).or_default());
                }
                Expectation::Members(ids) => {
                    let members = state.members_by_id();
                    if let Some(id) = ids.iter().find(|id| !members.contains_key(id.as_str())) {
                        bail!("machine {id} is no longer a member of its group");
                    }
                }
            }
        }
        let Some(drain) = &self.drain else { return Ok(Outcome::Done) };
        let nodes =
            index.nodes.values().filter(|it| drain.scope.has(it) || going.contains(it.machine()));
        match text::some_of(
            nodes.filter(|node| !drain.has_emptied(node, &index)).map(|it| it.name()),
        ) {
            undrained if undrained.is_empty() => Ok(Outcome::Done),
            undrained => bail!(
                Notice::new(format!(
                    "these nodes have joined or filled up since the drain: {undrained}"
                ))
                .hint("no machine was terminated; the same command drains them too")
            ),
        }
    }
}
