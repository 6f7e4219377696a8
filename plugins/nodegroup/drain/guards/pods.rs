//! Pods that object to their eviction, and those that will feel it.

use itertools::Itertools;
use teardown::error::Notice;
use teardown::plan::Plan;
use teardown::text;

use crate::drain::fate::{self, Fate};
use crate::drain::pace::Lane;
use crate::drain::{Assessment, placement};
use crate::world::{Kind, Pod};

pub fn check(assessment: &Assessment, plan: &mut Plan) {
    let world = &assessment.snapshot.world;
    let blocked = assessment.pods.iter().filter_map(|(pod, fate)| match fate {
        Fate::Block(objections) => Some((*pod, &objections[..])),
        _ => None,
    });
    plan.blockers.extend(fate::blockers(world, blocked, assessment.now));

    let kind = |pod: &Pod| world.workload_of(pod).kind;
    let replicas = |pod: &Pod| world.controller_of(pod).and_then(|it| it.replicas);
    plan.irreversible |=
        assessment.moving().any(|pod| kind(pod) == Kind::Bare || fate::loses_data(pod, kind(pod)));

    let mut warn = |holds: &dyn Fn(&Pod) -> bool, say: &dyn Fn(usize, String) -> Notice| {
        let pods = assessment.moving().filter(|pod| holds(pod)).collect_vec();
        let workloads =
            text::some_of(pods.iter().map(|pod| world.workload_of(pod)).sorted().dedup());
        plan.warnings.extend((!pods.is_empty()).then(|| say(pods.len(), workloads)));
    };
    warn(&|pod| kind(pod) == Kind::Replicated && fate::has_scratch(pod), &|count, workloads| {
        let pods = text::count(count, "pod");
        Notice::new(format!("{pods} will lose emptyDir contents, as at any rollout: {workloads}"))
    });
    warn(&|pod| replicas(pod) == Some(1) && world.is_serving(pod), &|_, workloads| {
        Notice::new(format!("with a single replica, these will be down for a moment: {workloads}"))
    });
    warn(
        &|pod| kind(pod) != Kind::Bare && placement::ignores_cordon(world, pod),
        &|_, workloads| {
            Notice::new(format!(
                "these ignore a cordon, so a replacement may land here again and stay: {workloads}"
            ))
        },
    );
    let degraded = |pod: &Pod| match assessment.limits.lane(world, pod) {
        Lane::Paced { owner, replicas, slack } if world.is_serving(pod) => {
            world.pods_of(owner).filter(|it| world.is_serving(it)).nth(replicas - slack).is_none()
        }
        _ => false,
    };
    warn(&degraded, &|_, workloads| {
        Notice::new(format!(
            "the drain will wait until these have more replicas ready: {workloads}"
        ))
        .hint("--max-unavailable 100% turns pacing off")
    });
}
