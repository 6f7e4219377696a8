//! Removes the Node objects of machines that have gone.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use futures::future::join_all;
use teardown::plan::{Plan, Start, Step, StepId, Subject, Verb};
use teardown::run::actions::Delete;
use teardown::run::{Action, Context, Outcome};

use super::MachinesToDelete;
use crate::model::{ClusterIndex, Group, MachineNodes, Node};
use crate::survey::cluster as survey;

/// Adds the steps that follow `gone`, and returns the last. Deleting a Node removes its pods at once,
/// which is safe only when nothing can still be running there.
pub fn add(
    plan: &mut Plan,
    group: &Group,
    index: &ClusterIndex,
    to_delete: &MachinesToDelete,
    gone: StepId,
) -> StepId {
    let subject = Subject::new("Nodes", format!("of {}", group.id.name));
    let reason = "for those whose machines have gone";
    let sweep =
        plan.add(Step::new(Verb::CHECK, subject, reason, Sweep(to_delete.clone())).after([gone]));
    for node in stale(index, &to_delete.lock()) {
        plan.add(delete(node).start(Start::ByRule(sweep)));
    }
    sweep
}

/// By machine, not by name: clouds give the names of old nodes to new ones.
fn stale<'a>(
    index: &'a ClusterIndex,
    to_delete: &'a MachineNodes,
) -> impl Iterator<Item = &'a Arc<Node>> {
    index.nodes.values().filter(|node| to_delete.contains_key(node.machine()))
}

fn delete(node: &Node) -> Step {
    Delete::new(&node.object).ignoring_keep_mark().shelf(None).step("once its machine has gone")
}

struct Sweep(MachinesToDelete);

#[async_trait]
impl Action for Sweep {
    async fn perform(&self, context: &Context) -> Result<Outcome> {
        if !context.is_rehearsal() {
            let index = context.wait(survey::nodes(context.cluster())).await??.index;
            let steps: Vec<_> = stale(&index, &self.0.lock()).map(|node| delete(node)).collect();
            let results = join_all(steps.into_iter().map(|step| context.run_step(step))).await;
            anyhow::ensure!(results.iter().all(Result::is_ok), "some Node objects are left");
        }
        Ok(Outcome::Done)
    }
}
