//! Pods that object to their eviction, and those that will feel it.

use itertools::Itertools;
use teardown::error::Notice;
use teardown::plan::Plan;
use teardown::text;

use crate::drain::fate::{self, PodVerdict};
use crate::drain::pace::Limit;
use crate::drain::{Assessment, placement};
use crate::world::{Pod, WorkloadKind};

pub fn check(assessment: &Assessment, plan: &mut Plan) {
    let index = &assessment.inventory.index;
    let blocked = assessment.pods.iter().filter_map(|(pod, verdict)| match verdict {
        PodVerdict::Block(objections) => Some((*pod, &objections[..])),
        _ => None,
    });
    plan.blockers.extend(fate::blockers(index, blocked, assessment.now));

    let kind = |pod: &Pod| index.workload_of(pod).kind;
    let replicas = |pod: &Pod| index.controller_of(pod).and_then(|it| it.replicas);
    plan.irreversible |= assessment
        .moving()
        .any(|pod| kind(pod) == WorkloadKind::Bare || fate::loses_data(pod, kind(pod)));

    let mut warn = |holds: &dyn Fn(&Pod) -> bool, say: &dyn Fn(usize, String) -> Notice| {
        let pods = assessment.moving().filter(|pod| holds(pod)).collect_vec();
        let workloads =
            text::some_of(pods.iter().map(|pod| index.workload_of(pod)).sorted().dedup());
        plan.warnings.extend((!pods.is_empty()).then(|| say(pods.len(), workloads)));
    };
    warn(
        &|pod| kind(pod) == WorkloadKind::Replicated && fate::has_local_data(pod),
        &|count, workloads| {
            let pods = text::count(count, "pod");
            Notice::new(format!(
                "{pods} will lose emptyDir contents, as at any rollout: {workloads}"
            ))
        },
    );
    warn(&|pod| replicas(pod) == Some(1) && index.is_serving(pod), &|_, workloads| {
        Notice::new(format!("with a single replica, these will be down for a moment: {workloads}"))
    });
    warn(
        &|pod| kind(pod) != WorkloadKind::Bare && placement::ignores_cordon(index, pod),
        &|_, workloads| {
            Notice::new(format!(
                "these ignore a cordon, so a replacement may land here again and stay: {workloads}"
            ))
        },
    );
    let degraded = |pod: &Pod| match assessment.limits.of(index, pod) {
        Limit::Replicas { owner, replicas, max_unavailable } if index.is_serving(pod) => index
            .pods_of(owner)
            .filter(|it| index.is_serving(it))
            .nth(replicas - max_unavailable)
            .is_none(),
        _ => false,
    };
    warn(&degraded, &|_, workloads| {
        Notice::new(format!(
            "the drain will wait until these have more replicas ready: {workloads}"
        ))
        .hint("--max-unavailable 100% turns pacing off")
    });
}
