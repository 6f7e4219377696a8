//! Terminates chosen machines, and waits until they have left their group.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use teardown::Step;
use teardown::error::Notice;
use teardown::plan::{Effect, Subject, Verb};
use teardown::run::{Action, Context, Outcome};

use crate::model::{Machines, Node, PollStatus, Size};
use crate::providers::poll;

pub struct Terminate {
    /// Those that are leaving already are only awaited.
    pub machines: HashSet<String>,
    pub shrink: bool,
    /// The size that `scale` is to end with.
    pub goal: Option<usize>,
    /// Whether to wait until they have gone.
    pub wait: bool,
}

impl Terminate {
    pub(super) async fn apply(&self, machines: &dyn Machines, context: &Context) -> Result<()> {
        let state = machines.current(context).await?;
        let mut due = state.members;
        due.retain(|member| !member.leaving && self.machines.contains(&member.id));
        if !due.is_empty() {
            if self.shrink
                && let Some(size) = state.size
            {
                self.check(size, due.len(), context)?;
            }
            machines.terminate(&due, self.shrink, context).await?;
        }
        if self.wait { await_gone(machines, &self.machines, context).await } else { Ok(()) }
    }

    /// An autoscaler may have changed the size during the drain.
    fn check(&self, size: Size, going: usize, context: &Context) -> Result<()> {
        let name = &context.subject().name;
        if let Some(refusal) = size.below_minimum(name, going) {
            bail!(refusal);
        }
        match (size.target - going, self.goal) {
            (end, Some(goal)) if end < goal => bail!(
                Notice::new(format!("its size fell to {} during the drain, so it would end below {goal}", size.target))
                    .hint("run the command again with --nodes for a new plan")
            ),
            (end, Some(goal)) if end > goal => context.warn(Notice::new(format!(
                "something grew {name} during the drain, so it ends with a size of {end}, not {goal}"
            ))),
            _ => {}
        }
        Ok(())
    }
}

pub async fn await_gone(
    machines: &dyn Machines,
    ids: &HashSet<String>,
    context: &Context,
) -> Result<()> {
    poll(context, || async {
        let mut left = machines.read().await?.map(|state| state.members).unwrap_or_default();
        left.retain(|member| ids.contains(&member.id));
        Ok(PollStatus::of_termination(left))
    })
    .await
}

/// Gives a machine its own line in the plan and the report, after the step that [`Terminate`]s them all.
pub struct Terminated;

impl Terminated {
    pub fn step(machine: &str, node: Option<&Arc<Node>>) -> Step {
        let reason = match node {
            Some(node) => format!("node {} ({})", node.name(), node.status()),
            None => "it has no node".into(),
        };
        Step::new(Verb("terminate", "terminated"), Subject::new("Machine", machine), reason, Self)
    }
}

#[async_trait]
impl Action for Terminated {
    fn effect(&self) -> Effect {
        Effect::Reads
    }

    async fn perform(&self, _: &Context) -> Result<Outcome> {
        Ok(Outcome::Done)
    }
}
