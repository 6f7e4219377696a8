//! The table at the head of a drain's plan: where each workload's pods are, and what paces them.

use std::collections::BTreeMap;

use itertools::Itertools;
use teardown::text;
use teardown::ui::Table;

use super::fate::Fate;
use super::pace::Lane;
use super::{Assessment, guards};
use crate::world::Pod;

pub fn table(assessment: &Assessment) -> Table {
    let world = &assessment.snapshot.world;
    let lane = |pod| assessment.limits.lane(world, pod);
    let mut workloads = BTreeMap::<_, Vec<&Pod>>::new();
    for (pod, fate) in &assessment.pods {
        if !matches!(fate, Fate::Stay(_)) && !pod.finished && !pod.is_terminating() {
            workloads.entry((world.workload_of(pod), *fate == Fate::Await)).or_default().push(pod);
        }
    }
    // Several workloads may queue for one budget.
    let queued =
        assessment.moving().filter(|pod| pod.ready).counts_by(|pod| lane(pod).key().cloned());
    let rows = workloads.into_iter().map(|((workload, awaited), pods)| {
        let lane = pods.iter().map(|pod| lane(pod)).find(|lane| lane.key().is_some());
        let lane = lane.unwrap_or(Lane::Free);
        let rounds = |slack| match (queued.get(&lane.key().cloned()), slack) {
            (_, 0) => "never".into(),
            (queued, slack) => queued.map_or(1, |queued| queued.div_ceil(slack)).to_string(),
        };
        let (paced_by, rounds) = match lane {
            _ if awaited => ("left to finish".into(), "0".into()),
            Lane::Free => (String::new(), "1".into()),
            Lane::Paced { slack, .. } => (format!("{slack} at a time"), rounds(slack)),
            Lane::Budget(budget) => {
                let paced_by = format!("budget {} ({})", budget.name(), budget.limit());
                (paced_by, rounds(guards::slack(world, budget)))
            }
        };
        let owners = pods.iter().filter_map(|pod| pod.owner()).unique();
        let siblings = owners.flat_map(|owner| world.pods_of(owner));
        let total = siblings.filter(|pod| !pod.finished && !pod.is_terminating()).count();
        [
            workload.namespace.into(),
            format!("{}/{}", workload.kind_name, workload.name),
            format!("{} of {}", pods.len(), total.max(pods.len())),
            text::some_of(pods.iter().filter_map(|pod| pod.node.as_ref()).unique()),
            paced_by,
            rounds,
        ]
    });
    Table::new(&["NAMESPACE", "WORKLOAD", "PODS", "ON NODES", "PACED BY", "ROUNDS"]).rows(rows)
}
