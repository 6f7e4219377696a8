//! Pods that object to their eviction, and those that will feel it.

use itertools::Itertools;
use teardown::error::Notice;
use teardown::{Plan, text};

use crate::model::{Limit, Pod, PodVerdict, WorkloadKind, placement, verdict};
use crate::plan::assessment::Assessment;

pub fn check(assessment: &Assessment, plan: &mut Plan) {
    let index = &assessment.inventory.index;
    let blocked = assessment.pods.iter().filter_map(|(pod, verdict)| match verdict {
        PodVerdict::Block(objections) => Some((*pod, &objections[..])),
        _ => None,
    });
    plan.blockers.extend(verdict::blockers(index, blocked, assessment.inventory.read_at));

    let kind = |pod: &Pod| index.workload_of(pod).kind;
    let is_bare = |pod: &Pod| kind(pod) == WorkloadKind::Bare;
    let is_lost = |pod: &Pod| is_bare(pod) || verdict::loses_data(pod, kind(pod));
    plan.irreversible |= assessment.moving().any(|pod| is_lost(pod));

    let loses_empty_dir =
        |pod: &Pod| kind(pod) == WorkloadKind::Replicated && verdict::has_local_data(pod);
    if let Some((pods, names)) = affected(assessment, loses_empty_dir) {
        let why = format!("{pods} will lose emptyDir contents, as at any rollout: {names}");
        plan.warnings.push(Notice::new(why));
    }
    let is_alone = |pod: &Pod| index.replicas_of(pod) == Some(1) && index.is_serving(pod);
    if let Some((_, names)) = affected(assessment, is_alone) {
        let why = format!("with a single replica, these will be down for a moment: {names}");
        plan.warnings.push(Notice::new(why));
    }
    let may_return = |pod: &Pod| !is_bare(pod) && placement::ignores_cordon(index, pod);
    if let Some((_, names)) = affected(assessment, may_return) {
        let why = "these ignore a cordon, so a replacement may land here again and stay";
        plan.warnings.push(Notice::new(format!("{why}: {names}")));
    }
    let is_degraded = |pod: &Pod| match assessment.drain.limit_of(index, pod) {
        Limit::Replicas { owner, keep_ready, .. } if index.is_serving(pod) => {
            index.pods_of(owner).filter(|other| index.is_serving(other)).nth(keep_ready).is_none()
        }
        _ => false,
    };
    if let Some((_, names)) = affected(assessment, is_degraded) {
        let why = format!("the drain will wait until these have more replicas ready: {names}");
        plan.warnings.push(Notice::new(why).hint("--max-unavailable 100% turns pacing off"));
    }
}

/// How many of the moving pods something holds of, and their workloads, if there are any.
fn affected(assessment: &Assessment, holds: impl Fn(&Pod) -> bool) -> Option<(String, String)> {
    let pods = assessment.moving().filter(|pod| holds(pod)).collect_vec();
    if pods.is_empty() {
        return None;
    }
    let workloads = pods.iter().map(|pod| assessment.inventory.index.workload_of(pod));
    Some((text::count(pods.len(), "pod"), text::some_of(workloads.sorted().dedup())))
}
