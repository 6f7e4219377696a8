//! Drains and terminates one batch, and removes its Nodes once its machines have gone.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use teardown::Step;
use teardown::run::Context;

use super::{Launch, Phase, PlannedDrain, Roll, nodes};
use crate::actions::terminate::await_gone;
use crate::actions::{
    Expectation, LastCheck, MachineChange, MachinesToDelete, Terminate, Terminated, remove_nodes,
};
use crate::model::{MachineNodes, Member, Scope};
use crate::survey::cluster as survey;

impl Roll {
    pub(super) async fn retire(&self, batch: &[Member], context: &Context) -> Result<()> {
        let ids: BTreeSet<_> = batch.iter().map(|member| member.id.clone()).collect();
        let inventory = context.wait(Box::pin(survey::for_draining(context.cluster()))).await??;
        let PlannedDrain { step, drain, warnings } =
            (self.judge)(&inventory, Scope::Machines(ids.clone()))?;
        warnings.into_iter().for_each(|warning| context.warn(warning));
        let mut going: MachineNodes = ids.iter().map(|id| (id.clone(), None)).collect();
        for node in inventory.index.nodes.values().filter(|node| ids.contains(node.machine())) {
            going.insert(node.machine().into(), Some(node.name().into()));
        }
        drop(inventory);

        *self.phase.lock() = Phase::Draining(ids.clone());
        context.issue_all(vec![step]).await?;
        let going = MachinesToDelete::new(going.into());
        let expected = Expectation::Members(ids.iter().cloned().collect(), going.clone());
        let check = LastCheck {
            drain: Some(drain),
            groups: vec![(self.backing.machines.clone(), expected)],
        };
        context.issue_all(vec![check.step(std::slice::from_ref(&self.backing.id.name))]).await?;

        self.journal.terminated.lock().extend(going.lock().clone());
        self.journal.write(context).await?;
        let terminate = MachineChange::Terminate(self.termination(ids.into_iter().collect()));
        context.issue_all(vec![self.change(terminate)]).await?;
        *self.phase.lock() = Phase::Between;
        Ok(())
    }

    pub fn termination(&self, machines: HashSet<String>) -> Terminate {
        let shrink = !matches!(self.launch, Launch::After(_));
        Terminate { machines, shrink, goal: None, wait: false }
    }

    pub fn change(&self, change: MachineChange) -> Step {
        let reason = match change {
            MachineChange::Surge(..) => {
                "by each batch, until its nodes are Ready with their DaemonSets"
            }
            MachineChange::Terminate(_) => "by each batch, once that is drained",
            _ => "as it was before the roll",
        };
        change.step(&self.backing, reason.into(), Vec::new())
    }

    /// Waits for the machines that have been terminated to go, and removes their Nodes.
    pub(super) async fn see_off(&self, context: &Context) -> Result<()> {
        let mut gone = self.journal.terminated.lock().clone();
        if gone.is_empty() {
            return Ok(());
        }
        for member in self.backing.machines.current(context).await?.staying() {
            gone.remove(&member.id);
        }
        await_gone(&*self.backing.machines, &gone.keys().cloned().collect(), context).await?;
        let index = nodes(context).await?;
        let news = gone.keys().filter(|id| self.seen_off.lock().insert(id.to_string()));
        context.issue_all(news.map(|id| Terminated::step(id, None)).collect()).await?;
        context.issue_all(remove_nodes::steps(&index, &MachinesToDelete::new(gone.into()))).await
    }
}
