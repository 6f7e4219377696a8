//! What a running drain says about itself: progress, stalls, and why it gave up.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use teardown::error::Notice;
use teardown::kubectl::Kubectl;
use teardown::run::stuck;
use teardown::text;

use super::pacer::Attempt;
use super::state::{DrainState, NodeState, Obstacle, PodState};
use crate::model::{Budget, ClusterIndex, Limit, Pod, PodVerdict, budgets, verdict};

/// The progress view has few lines, and the nodes should get some of them.
const BUDGETS_FIRST: usize = 4;
const MOST_CAUSES: usize = 20;

pub fn status(drain: &DrainState, states: &[NodeState]) -> Vec<String> {
    let mut budgets = queues(drain, states).into_iter().filter_map(|(limit, pods)| {
        let Limit::Budget(budget) = limit else { return None };
        let Budget { object, healthy, expected, .. } = budget;
        let waiting = text::count(pods.len(), "pod");
        Some(format!("{object}: {waiting} to evict, {healthy} of {expected} healthy"))
    });
    let first = budgets.by_ref().take(BUDGETS_FIRST).collect_vec();
    let nodes = states.iter().filter_map(|state| {
        let count = |pod_state| state.pods(pod_state).count();
        let parts = [
            (count(PodState::Due), "pod", "to evict"),
            (count(PodState::Leaving), "pod", "stopping"),
            (count(PodState::Awaited), "pod", "left to finish"),
            (state.attached.len(), "volume", "detaching"),
        ];
        let parts = parts.into_iter().filter(|(number, ..)| *number > 0);
        let say = |(number, noun, doing)| format!("{} {doing}", text::count(number, noun));
        let said = parts.map(say).join(", ");
        if said.is_empty() { None } else { Some(format!("{}: {said}", state.node.object)) }
    });
    let apps = drain.awaited_apps().filter_map(|(app, shortfall)| {
        let missing = text::count(shortfall.wanted - shortfall.ready, "replacement");
        Some(format!("{}: {missing} to come", drain.apps.before.get(app)?.name))
    });
    first.into_iter().chain(nodes).chain(budgets).chain(apps).collect()
}

pub fn stalls(drain: &DrainState, states: &[NodeState]) -> Vec<Notice> {
    let queued = queues(drain, states).into_iter().filter_map(|waiting| queue(drain, waiting));
    let waits = states.iter().flat_map(|state| {
        let leaving = state.pods(PodState::Leaving).filter(|pod| pod.is_terminating());
        let leaving = leaving.map(|pod| stopping(drain, state, pod));
        let awaited = state.pods(PodState::Awaited).map(|pod| {
            let workload = drain.index.workload_of(pod);
            Notice::new(format!("Pod {pod} of {workload} has not finished"))
                .hint("--evict-jobs would evict it")
        });
        leaving.chain(awaited).chain(volumes(state))
    });
    // A queue names the replacement that it waits for.
    let is_queued = |app| {
        let mut due = states.iter().flat_map(|state| state.pods(PodState::Due));
        due.any(|pod| {
            drain.index.app_of(pod) == Some(app)
                && drain.drain.surge_of(&drain.index, pod).is_none()
        })
    };
    let apps = drain.awaited_apps().take(MOST_CAUSES).filter(|(app, _)| !is_queued(app));
    let apps = apps.map(|(app, shortfall)| drain.describe(app, shortfall));
    let due = states.iter().flat_map(|state| state.pods(PodState::Due));
    let roomless = due.filter(|pod| drain.awaits_room(pod)).unique_by(|pod| pod.owner());
    let roomless = roomless.take(MOST_CAUSES).map(|pod| drain.lack_of_room(pod));
    obstacles(drain, states)
        .into_iter()
        .chain(roomless)
        .chain(apps)
        .chain(queued)
        .chain(waits)
        .collect()
}

/// Everything that could move has moved.
pub fn failure(drain: &DrainState, states: &[NodeState]) -> Notice {
    let left = states.iter().filter(|state| !state.is_drained());
    let causes = obstacles(drain, states).into_iter().chain(left.clone().filter_map(volumes));
    let causes = causes.collect_vec();
    let nodes = text::some_of(left.map(|state| state.node.name()));
    let lead = if nodes.is_empty() {
        "the nodes are empty, but not every app is back".into()
    } else {
        format!("cannot drain {nodes}")
    };
    let hints = causes.iter().map(|cause| cause.hint.as_str()).filter(|hint| !hint.is_empty());
    let way_out = (!drain.latecomers.given_up.is_empty()).then_some(
        "--give-up-after waits longer, and --allow-pending goes on without the replacements",
    );
    Notice::new(format!("{lead}:\n{}", causes.iter().take(MOST_CAUSES).join("\n")))
        .hint(hints.unique().take(3).chain(way_out).join("\n"))
}

pub fn refilling(nodes: &[String]) -> Notice {
    let why = "the nodes are refilled as fast as they are drained; these were launched for the moved pods";
    Notice::new(format!("{why}: {}", text::some_of(nodes))).hint(
        "stop their autoscaler from growing the group, or drain it by name with access to its provider",
    )
}

type Queue<'a> = (Limit<'a>, Vec<&'a Arc<Pod>>);

/// The pods that are due, by what limits them.
fn queues<'a>(drain: &'a DrainState, states: &'a [NodeState]) -> Vec<Queue<'a>> {
    let mut queues = HashMap::new();
    for pod in states.iter().flat_map(|state| state.pods(PodState::Due)) {
        let limit = drain.drain.limit_of(&drain.index, pod);
        let key = limit.key().unwrap_or(pod.uid()).clone();
        queues.entry(key).or_insert((limit, Vec::new())).1.push(pod);
    }
    queues.into_values().sorted_by_key(|(_, pods)| (pods[0].namespace(), pods[0].name())).collect()
}

/// None for pods that merely wait for their node's turn.
fn queue(drain: &DrainState, (limit, pods): Queue) -> Option<Notice> {
    let (index, first) = (&drain.index, pods[0]);
    let waits = match pods.len() {
        1 => format!("Pod {first} waits"),
        count => format!("Pod {first} and {} more wait", count - 1),
    };
    match limit {
        Limit::Budget(budget)
            if budget.allowed == 0 && !pods.iter().any(|pod| drain.surges.is_detached(pod)) =>
        {
            let limit = || (budget.limit(), Kubectl::on("describe", &budget.object).into());
            let cause = not_ready(index, index.pods_under(budget));
            let (why, hint) =
                cause.or_else(|| charged_in_vain(index, budget)).unwrap_or_else(limit);
            let health = format!("{} healthy, {} needed", budget.healthy, budget.needed);
            Some(Notice::new(format!("{waits} for {} ({health}): {why}", budget.object)).hint(hint))
        }
        Limit::Replicas { owner, replicas, keep_ready }
            if drain.pacer.serving(index, owner) <= keep_ready =>
        {
            let (why, hint) = not_ready(index, index.pods_of(owner)).unwrap_or_else(|| {
                let events = Kubectl::new(["get", "events", "-n", first.namespace()]);
                ("no replacement has been created yet".into(), events.into())
            });
            let workload = index.workload_of(first);
            let message =
                format!("{waits} so that {workload} keeps {keep_ready} of {replicas} ready: {why}");
            let hint =
                format!("--max-unavailable 100% turns pacing off; to see why it waits: {hint}");
            Some(Notice::new(message).hint(hint))
        }
        _ => pods.iter().find_map(|pod| {
            let Attempt::Refused { why, .. } = drain.pacer.attempt(pod)? else { return None };
            Some(Notice::new(format!("Pod {pod} may not be evicted yet: {why}")))
        }),
    }
}

/// The pod that the others wait for, why it is not ready, and where to look.
fn not_ready<'a>(
    index: &ClusterIndex,
    pods: impl Iterator<Item = &'a Arc<Pod>>,
) -> Option<(String, String)> {
    let down = pods.filter(|pod| !pod.finished && !index.is_serving(pod));
    // The newest is the replacement.
    let pod =
        down.max_by_key(|pod| (!pod.is_terminating(), pod.meta().creation_timestamp, pod.pending))?;
    let why = match pod {
        _ if pod.is_terminating() => "is still stopping",
        _ if pod.ready => "is on a node that is not ready",
        _ => &pod.why_not_ready,
    };
    Some((format!("{} {why}", pod.name()), Kubectl::on("describe", &pod.object).into()))
}

/// The server charges the budget first and deletes the pod second, and a request can die in between.
fn charged_in_vain(index: &ClusterIndex, budget: &Budget) -> Option<(String, String)> {
    let pod = index.pods_under(budget).find(|pod| budget.disrupted.contains(pod.name()))?;
    let why = format!("it still counts an eviction of {} that did not go through", pod.name());
    Some((why, "Kubernetes forgets that within two minutes, and the drain goes on".into()))
}

fn stopping(drain: &DrainState, state: &NodeState, pod: &Pod) -> Notice {
    stuck::explain(&pod.object, |_| !state.node.is_ready(), drain.now)
}

fn volumes(state: &NodeState) -> Option<Notice> {
    if state.attached.is_empty() {
        return None;
    }
    let (node, names) = (&state.node.object, text::some_of(&state.attached));
    let notice = Notice::new(format!("{node} is empty, but still has attached volumes: {names}"));
    let attachments = Kubectl::new(["get", "volumeattachments"]);
    Some(notice.hint(format!("check the storage driver: {attachments}")))
}

fn obstacles(drain: &DrainState, states: &[NodeState]) -> Vec<Notice> {
    let (index, mut notices, mut blocked) = (&drain.index, Vec::new(), Vec::new());
    let pods = states.iter().flat_map(|state| state.pods.iter().map(move |pod| (state, pod)));
    for (state, (pod, pod_state)) in pods {
        let PodState::Stuck(obstacle) = pod_state else { continue };
        match obstacle {
            Obstacle::Guard => {
                let verdict = drain.drain.options.judge(index, pod, drain.now);
                if let PodVerdict::Block(objections) = verdict {
                    blocked.push((pod, objections));
                }
            }
            Obstacle::TwoBudgets => notices.push(budgets::overlap(&[pod], &index.budgets_of(pod))),
            Obstacle::DeadNode => notices.push(stopping(drain, state, pod)),
            Obstacle::KeepsReturning => {
                let why =
                    format!("{} keeps placing pods on cordoned nodes", index.workload_of(pod));
                notices.push(Notice::new(why).hint("point it at other nodes, or scale it down"));
            }
            Obstacle::AppIsShort => notices.extend(
                index.app_of(pod).and_then(|app| drain.latecomers.given_up.get(app)).cloned(),
            ),
            Obstacle::ClosedBudget => {
                let (workload, budgets) = (index.workload_of(pod), index.budgets_of(pod));
                let budget = text::some_of(budgets.iter().map(|budget| &budget.object));
                let cause =
                    pod.owner().and_then(|owner| drain.surges.abandoned.get(owner)).unwrap_or(&"");
                let why = format!("{budget} allows no eviction of {workload}, and {cause}");
                notices.push(Notice::new(why).hint("add a replica or relax the budget"));
            }
            Obstacle::NoRoom => notices.push(drain.lack_of_room(pod)),
            Obstacle::EvictionFailed => {
                if let Some(Attempt::Failed(cause)) = drain.pacer.attempt(pod) {
                    notices.push(Notice::new(format!("Pod {pod} could not be evicted: {cause}")));
                }
            }
        }
    }
    notices.extend(drain.admitter_down().map(|(admitter, _)| {
        Notice::new(format!(
            "nothing else moves until webhook {} has a ready pod again",
            admitter.webhook
        ))
    }));
    notices.extend(drain.lost_apps().filter(|_| !drain.drain.options.allow_pending));
    let blockers =
        verdict::blockers(index, blocked, drain.now).into_iter().map(|(.., notice)| notice);
    blockers.chain(notices).unique().collect()
}
