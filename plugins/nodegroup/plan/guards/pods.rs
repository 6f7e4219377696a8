//! Pods that object to their eviction, and those that will feel it.

use itertools::Itertools;
use teardown::error::Notice;
use teardown::text;

use super::{Code, Finding};
use crate::model::verdict::{self, Objection};
use crate::model::{Limit, Pod, PodVerdict, WorkloadKind, placement};
use crate::plan::assessment::Assessment;

pub fn loses_something(assessment: &Assessment) -> bool {
    assessment.moving().any(|pod| {
        let kind = assessment.inventory.index.workload_of(pod).kind;
        kind == WorkloadKind::Bare || verdict::loses_data(pod, kind)
    })
}

pub fn objections<'a>(assessment: &Assessment<'a>) -> Vec<Finding<'a>> {
    let blocked = assessment.pods.iter().filter_map(|(pod, verdict)| match verdict {
        PodVerdict::Block(objections) => Some((*pod, objections.clone())),
        _ => None,
    });
    let blockers =
        verdict::blockers(&assessment.inventory.index, blocked, assessment.inventory.read_at);
    let finding = |(objection, pods, notice)| {
        let (code, brief) = match objection {
            Objection::NoController => (Code::NoController, "no controller would bring it back"),
            Objection::DoNotDisrupt => (Code::DoNotDisrupt, "an annotation protects it"),
            Objection::RunningJob => (Code::RunningJob, "it has not finished"),
            Objection::LocalData => (Code::LocalData, "it would lose its emptyDir data"),
        };
        code.blocker(pods, brief, notice)
    };
    blockers.into_iter().map(finding).collect()
}

pub fn effects<'a>(assessment: &Assessment<'a>) -> Vec<Finding<'a>> {
    let (index, drain, mut findings) = (&assessment.inventory.index, &assessment.drain, Vec::new());
    let mut warn =
        |code: Code, holds: &dyn Fn(&Pod) -> bool, brief: &str, lead: &str, hint: &str| {
            let pods = assessment.moving_if(holds);
            if !pods.is_empty() {
                let names =
                    text::some_of(pods.iter().map(|pod| index.workload_of(pod)).sorted().dedup());
                findings.push(code.warning(
                    pods,
                    brief,
                    Notice::new(format!("{lead}: {names}")).hint(hint),
                ));
            }
        };
    let kind = |pod: &Pod| index.workload_of(pod).kind;

    let loses_empty_dir =
        |pod: &Pod| kind(pod) == WorkloadKind::Replicated && verdict::has_local_data(pod);
    let pods = text::count(assessment.moving_if(loses_empty_dir).len(), "pod");
    let lead = format!("{pods} will lose emptyDir contents, as at any rollout");
    warn(Code::LosesEmptyDir, &loses_empty_dir, "it loses its emptyDir contents", &lead, "");

    let is_alone = |pod: &Pod| {
        drain.replicas_of(index, pod) == Some(1)
            && index.is_serving(pod)
            && !assessment.starts_first(pod)
    };
    let lead = "with a single replica, these will be down for a moment";
    warn(Code::GoesDown, &is_alone, "its only replica goes down", lead, "");

    let may_return =
        |pod: &Pod| kind(pod) != WorkloadKind::Bare && placement::ignores_cordon(index, pod);
    let lead = "these ignore a cordon, so a replacement may land here again and stay";
    warn(Code::IgnoresCordon, &may_return, "it ignores a cordon", lead, "");

    let is_degraded = |pod: &Pod| match drain.limit_of(index, pod) {
        Limit::Replicas { owner, keep_ready, .. } if index.is_serving(pod) => {
            index.pods_of(owner).filter(|other| index.is_serving(other)).nth(keep_ready).is_none()
        }
        _ => false,
    };
    let (lead, hint) = (
        "the drain will wait until these have more replicas ready",
        "--max-unavailable 100% turns pacing off",
    );
    warn(Code::Degraded, &is_degraded, "too few of its replicas are ready", lead, hint);

    let is_denied = |pod: &Pod| {
        drain.options.starts_first()
            && index.is_serving(pod)
            && !drain.may_detach(pod)
            && (drain.possible_surge_of(index, pod).is_some() || index.is_of_unseen_deployment(pod))
    };
    let why = drain.surroundings.surge.obstacle.as_deref().unwrap_or("you may not patch pods");
    let lead = format!("{why}, so these are evicted before their replacements start");
    warn(Code::CannotStartFirst, &is_denied, why, &lead, "--start-first=false asks for that");
    findings
}
