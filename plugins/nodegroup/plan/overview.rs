//! The table at the head of a drain's plan: where each workload's pods are, and what paces them.

use std::collections::BTreeMap;

use itertools::Itertools;
use teardown::plan::Table;
use teardown::text;

use super::assessment::Assessment;
use crate::model::{Limit, Pod, PodVerdict, budgets};

pub fn table(assessment: &Assessment) -> Table {
    let index = &assessment.inventory.index;
    let limit = |pod| assessment.drain.limit_of(index, pod);
    let mut workloads = BTreeMap::<_, Vec<&Pod>>::new();
    for (pod, verdict) in &assessment.pods {
        if !verdict.stays() && pod.is_live() {
            let key = (index.workload_of(pod), *verdict == PodVerdict::Await);
            workloads.entry(key).or_default().push(pod);
        }
    }
    // Several workloads may queue for one budget.
    let queued =
        assessment.moving().filter(|pod| pod.ready).counts_by(|pod| limit(pod).key().cloned());
    let rows = workloads.into_iter().map(|((workload, awaited), pods)| {
        let limit = pods.iter().map(|pod| limit(pod)).find(|limit| limit.key().is_some());
        let limit = limit.unwrap_or(Limit::Unlimited);
        let rounds = |at_once| match (queued.get(&limit.key().cloned()), at_once) {
            (_, 0) => "never".into(),
            (queued, at_once) => queued.map_or(1, |queued| queued.div_ceil(at_once)).to_string(),
        };
        let surging = pods.iter().filter(|pod| assessment.starts_first(pod));
        let surge = surging
            .filter_map(|pod| assessment.drain.surge_of(index, pod))
            .next()
            .map_or(0, |it| it.max_surge);
        let (paced_by, rounds) = match limit {
            _ if awaited => ("left to finish".into(), "0".into()),
            _ if surge > 0 => {
                let beside = match limit {
                    Limit::Budget(budget) => {
                        format!(", budget {} ({})", budget.name(), budget.limit())
                    }
                    _ => String::new(),
                };
                let replicas = index.replicas_of(pods[0]).unwrap_or_default();
                let may_be_down = assessment.drain.down_beside_surge(index, pods[0], replicas);
                // The first round is the surge alone.
                let rounds = 1 + pods.len().saturating_sub(surge).div_ceil(surge + may_be_down);
                (format!("{surge} new first{beside}"), rounds.to_string())
            }
            Limit::Unlimited => (String::new(), "1".into()),
            Limit::Replicas { replicas, keep_ready, .. } => {
                (format!("{} at a time", replicas - keep_ready), rounds(replicas - keep_ready))
            }
            Limit::Budget(budget) => {
                let paced_by = format!("budget {} ({})", budget.name(), budget.limit());
                (paced_by, rounds(budgets::max_disruptions(index, budget)))
            }
        };
        let owners = pods.iter().filter_map(|pod| pod.owner()).unique();
        let siblings = owners.flat_map(|owner| index.pods_of(owner));
        let total = siblings.filter(|pod| pod.is_live()).count();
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
