//! How much draining one node would hurt.

use teardown::object::Usage;

use crate::model::{DrainOptions, Node, NodeInventory, PodVerdict, budgets};

/// Compared field by field.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    blocked: bool,
    awaited_jobs: usize,
    pods: usize,
    requests: (i128, i128, i128),
}

pub fn cost(node: &Node, inventory: &NodeInventory, options: &DrainOptions) -> Cost {
    let index = &inventory.index;
    let running = index.pods_on(node).filter(|pod| !pod.finished);
    let verdicts = running.map(|pod| (pod, options.judge(index, pod, inventory.read_at)));
    let verdicts: Vec<_> = verdicts.filter(|(_, verdict)| !verdict.stays()).collect();
    let starts_first = |pod| {
        options.starts_first() && index.settled_rollout_of(pod).is_some_and(|it| it.max_surge > 0)
    };
    let closed = |pod| {
        !starts_first(pod)
            && index
                .budgets_of(pod)
                .iter()
                .any(|budget| budgets::max_disruptions(index, budget) == 0)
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
