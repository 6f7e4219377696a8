//! Removes the Node objects of machines that have gone.

use teardown::Step;
use teardown::run::actions::{Delete, Issue};

use super::MachinesToDelete;
use crate::model::ClusterIndex;
use crate::survey;

/// Deleting a Node removes its pods at once, which is safe only when nothing can still be running there.
pub fn action(machines: MachinesToDelete) -> Issue {
    Issue::found_by(move |cluster| {
        let machines = machines.clone();
        async move { Ok(steps(&survey::cluster::nodes(&cluster).await?, &machines)) }
    })
}

/// By machine, not by name: clouds give the names of old nodes to new ones.
pub fn steps(index: &ClusterIndex, machines: &MachinesToDelete) -> Vec<Step> {
    let stale = index.nodes.values().filter(|node| machines.lock().contains_key(node.machine()));
    let deletes = stale.map(|node| Delete::unsurveyed(&node.object).ignoring_keep_mark());
    deletes.map(|delete| delete.backed_up_in(None).step("once its machine has gone")).collect()
}
