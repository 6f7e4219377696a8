//! Terminates chosen machines, and waits until they have left their group.

use std::collections::HashSet;

use anyhow::{Result, bail};
use async_trait::async_trait;
use itertools::Itertools;
use teardown::error::Notice;
use teardown::plan::{Step, Verb};
use teardown::run::Context;
use teardown::text;

use super::size::below_minimum;
use super::step::{Order, current};
use crate::providers::{Machines, PollStatus, Size, poll};

pub struct Terminate {
    /// Those that are leaving already are only awaited.
    pub machines: HashSet<String>,
    pub shrink: bool,
    /// The size that `scale` is to end with.
    pub goal: Option<usize>,
    /// One for each machine, for the report.
    pub machine_steps: Vec<Step>,
}

#[async_trait]
impl Order for Terminate {
    fn verb(&self) -> Verb {
        if self.shrink { Verb("reduce", "reduced") } else { Verb("renew", "renewed") }
    }

    async fn give(&self, machines: &dyn Machines, context: &Context) -> Result<()> {
        let state = current(machines, context).await?;
        let due =
            state.staying().filter(|it| self.machines.contains(&it.id)).cloned().collect_vec();
        if let Some(size) = state.size.filter(|_| self.shrink && !due.is_empty()) {
            self.check(size, due.len(), context)?;
        }
        if !due.is_empty() {
            machines.terminate(&due, self.shrink, context).await?;
        }
        poll(context, || self.deleted_group(machines)).await?;
        for machine_step in &self.machine_steps {
            context.run_step(machine_step.clone()).await?;
        }
        Ok(())
    }
}

impl Terminate {
    /// An autoscaler may have changed the size during the drain.
    fn check(&self, size: Size, going: usize, context: &Context) -> Result<()> {
        let name = &context.subject().name;
        if let Some(refusal) = below_minimum(name, size, going) {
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

    async fn deleted_group(&self, machines: &dyn Machines) -> Result<PollStatus> {
        let members = machines.read().await?.map(|state| state.members).unwrap_or_default();
        let left = members.iter().filter(|member| self.machines.contains(&member.id));
        Ok(match text::some_of(left.map(|it| format!("{} ({})", it.id, it.status))) {
            left if left.is_empty() => PollStatus::Done,
            left => PollStatus::waiting(format!("these machines have not gone yet: {left}")),
        })
    }
}
