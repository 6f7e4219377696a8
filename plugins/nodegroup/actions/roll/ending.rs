//! Leaves the group with the size and the limits that the roll found.

use anyhow::{Context as _, Result};
use itertools::Itertools;
use teardown::error::Notice;
use teardown::run::{Context, StopCause};

use super::{Phase, Roll, nodes};
use crate::actions::MachineChange;
use crate::actions::drain::cordon;
use crate::model::{Headroom, Resize};
use crate::survey::cluster as survey;

impl Roll {
    pub(super) async fn end(&self, context: &Context) -> Result<()> {
        self.give_back(context).await?;
        self.restore_limits(context).await?;
        self.see_off(context).await
    }

    /// The nodes that were only waiting take pods again. New machines that did not come up go, but
    /// after any other failure, and after Ctrl-C, a rerun has a use for them.
    pub(super) async fn clean_up(&self, context: &Context) -> Result<()> {
        let phase = self.phase.lock().clone();
        let is_draining = |id: &str| matches!(&phase, Phase::Draining(batch) if batch.contains(id));
        let nodes = context.wait(survey::nodes(context.cluster())).await??.nodes.into_values();
        let idle = nodes
            .filter(|node| self.waiting.contains(node.machine()) && !is_draining(node.machine()));
        let reopen = idle.filter_map(|node| cordon::undo(&node).transpose()).try_collect()?;
        context.issue_all(reopen).await?;

        let gave_up =
            matches!(context.stop_cause(), None | Some(StopCause::Timeout(_) | StopCause::Idle(_)));
        if gave_up && phase == Phase::AwaitingNodes { self.end(context).await } else { Ok(()) }
    }

    /// Removes the extra machines that have replaced none.
    async fn give_back(&self, context: &Context) -> Result<()> {
        let Some(surge) = self.journal.roll.lock().surge.clone() else { return Ok(()) };
        let mut state = self.state(context).await?;
        let target = state.size.context("it no longer has a size")?.target;
        let unlaunched = surge.count(&state).min(target.saturating_sub(state.staying().count()));
        if unlaunched > 0 {
            let lower = Resize { target: Some(target - unlaunched), ..Resize::default() };
            context.issue_all(vec![self.change(MachineChange::Resize(lower))]).await?;
            state = self.state(context).await?;
        }
        let index = nodes(context).await?;
        let is_up =
            |id: &str| index.nodes.values().any(|node| node.machine() == id && node.is_ready());
        let newcomers = surge.newcomers(&state).sorted_by_cached_key(|member| is_up(&member.id));
        let spares = surge.spares(&state, newcomers.cloned().collect());
        if !spares.is_empty() {
            self.retire(&spares, context).await?;
        }
        self.journal.roll.lock().surge = None;
        self.journal.write(context).await
    }

    async fn restore_limits(&self, context: &Context) -> Result<()> {
        let (state, name) = (self.backing.machines.current(context).await?, &self.backing.id.name);
        let found = self.journal.roll.lock().max;
        if let Some((found, size)) = found.zip(state.size) {
            let max = Some(found.max(size.target));
            if size.target > found {
                let why = format!(
                    "something grew {name} during the roll, so its maximum stays at {}, not {found}",
                    size.target
                );
                context.warn(Notice::new(why));
            }
            if size.max != max {
                let cap = MachineChange::Resize(Resize { max, ..Resize::default() });
                context.issue_all(vec![self.change(cap)]).await?;
            }
        }
        if state.headroom == Headroom::PausedAutoscaler && state.launches.are_suspended() {
            context.issue_all(vec![self.change(MachineChange::ResumeLaunches)]).await?;
        }
        Ok(())
    }
}
