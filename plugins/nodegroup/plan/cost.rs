//! How much draining one node would hurt.

use teardown::object::Usage;

use crate::model::{Drain, Node, NodeInventory, PodVerdict, budgets};

/// Compared field by field.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    blocked: bool,
    awaited_jobs: usize,
    pods: usize,
    requests: (i128, i128, i128),
}

pub fn cost(node: &Node, inventory: &NodeInventory, drain: &Drain) -> Cost {
    let (index, options) = (&inventory.index, &drain.options);
    let running = index.pods_on(node).filter(|pod| !pod.finished);
    let verdicts = running.map(|pod| (pod, options.judge(index, pod, inventory.read_at)));
    let verdicts: Vec<_> = verdicts.filter(|(_, verdict)| !verdict.stays()).collect();
    let closed = |pod| {
        let is_closed = |budget| budgets::max_disruptions(index, budget) == 0;
        drain.surge_of(index, pod).is_none()
            && drain.budgets_of(index, pod).into_iter().any(is_closed)
    };
    let blocks = |pod, verdict: &_| matches!(verdict, PodVerdict::Block(_)) || closed(pod);
    Cost {
        blocked: node.is_control_plane()
            || inventory.host.is_on(node, index)
            || verdicts.iter().any(|(pod, verdict)| blocks(pod, verdict)),
        awaited_jobs: verdicts.iter().filter(|(_, verdict)| *verdict == PodVerdict::Await).count(),
        pods: verdicts.len(),
        requests: verdicts.iter().map(|(pod, _)| &pod.requests).sum::<Usage>().cost(),
    }
}
