//! What a drain does with one pod. The plan and the run judge by the same function.
//!
//! Mirror, DaemonSet, bare and emptyDir pods are as in kubectl drain's filters. The annotations are
//! cluster-autoscaler's, Karpenter's and eksctl's.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kube::core::SelectorExt;
use teardown::error::Notice;
use teardown::text;

use super::DrainOptions;
use crate::model::cluster::{ClusterIndex, DO_NOT_DISRUPT, Pod, WorkloadKind};

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const SAFE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

#[derive(Debug, PartialEq, Eq)]
pub enum PodVerdict {
    Stay(&'static str),
    /// It is left to finish.
    Await,
    Evict,
    Block(Vec<Objection>),
}

impl PodVerdict {
    pub fn stays(&self) -> bool {
        matches!(self, Self::Stay(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Objection {
    NoController,
    DoNotDisrupt,
    RunningJob,
    LocalData,
}

impl DrainOptions {
    pub fn judge(&self, index: &ClusterIndex, pod: &Pod, now: Timestamp) -> PodVerdict {
        use PodVerdict::{Await, Block, Evict, Stay};
        let kind = index.workload_of(pod).kind;
        // A CI runner, say. With a budget, its operator has a say of its own, as for a virtual machine.
        let is_task = kind == WorkloadKind::Operated
            && pod.runs_once
            && !pod.pending
            && !index.has_had_budget(pod);
        let is_job = is_task || matches!(kind, WorkloadKind::Job | WorkloadKind::OperatorJob);
        let labels = &pod.meta().labels;
        let selected = self.pod_selector.as_ref().is_none_or(|selector| selector.matches(labels));
        let asks_to_finish = pod.meta().annotation(SAFE_TO_EVICT) == Some("on-completion");
        match kind {
            WorkloadKind::Mirror => return Stay("a static pod, which only its node can stop"),
            WorkloadKind::Daemon => return Stay("a DaemonSet's pod"),
            _ if pod.is_placeholder() => return Stay("a drain's placeholder, which runs nothing"),
            _ if !selected => return Stay("--pod-selector leaves it out"),
            WorkloadKind::OperatorJob if pod.finished => {
                return Stay("finished; without it, its operator might run it again");
            }
            _ if pod.finished || pod.is_terminating() => return Evict,
            _ if self.evict_jobs => {}
            WorkloadKind::CronJob => return Await,
            _ if asks_to_finish || (is_job && self.wait_for_jobs) => return Await,
            _ => {}
        }
        let mut objections = Vec::new();
        if kind == WorkloadKind::Bare && !self.force {
            objections.push(Objection::NoController);
        }
        if forbids_disruption(pod, now) && !self.ignore_do_not_disrupt {
            objections.push(Objection::DoNotDisrupt);
        }
        if is_job && !self.evict_jobs {
            objections.push(Objection::RunningJob);
        }
        if loses_data(pod, kind) && !self.delete_emptydir_data {
            objections.push(Objection::LocalData);
        }
        if objections.is_empty() { Evict } else { Block(objections) }
    }
}

/// Whether it has an emptyDir on disk that it has not declared expendable.
pub fn has_local_data(pod: &Pod) -> bool {
    let expendable = pod.meta().annotation(SAFE_VOLUMES).unwrap_or_default();
    pod.meta().annotation(SAFE_TO_EVICT) != Some("true")
        && pod.empty_dirs.iter().any(|name| !expendable.split(',').any(|safe| safe.trim() == name))
}

/// A Deployment's pods lose their emptyDir at every rollout, so it cannot hold much.
pub fn loses_data(pod: &Pod, kind: WorkloadKind) -> bool {
    kind != WorkloadKind::Replicated && has_local_data(pod)
}

fn forbids_disruption(pod: &Pod, now: Timestamp) -> bool {
    let annotation = |key| pod.meta().annotation(key);
    // Karpenter also takes a duration, counted from the pod's start.
    let protected = |value: &str| match (value.parse::<SignedDuration>(), pod.started) {
        (Ok(span), Some(started)) => now.duration_since(started) < span,
        _ => value == "true",
    };
    annotation(SAFE_TO_EVICT) == Some("false")
        || annotation(DO_NOT_DISRUPT).is_some_and(protected)
        || annotation("karpenter.sh/do-not-evict") == Some("true")
        || annotation("pod.alpha.kubernetes.io/drain") == Some("never")
}

/// One blocker for each objection and workload; bare pods count as one workload.
pub fn blockers<'a>(
    index: &ClusterIndex,
    blocked: impl IntoIterator<Item = (&'a Arc<Pod>, Vec<Objection>)>,
    now: Timestamp,
) -> Vec<(Objection, Vec<&'a Arc<Pod>>, Notice)> {
    let mut grouped = BTreeMap::<_, Vec<_>>::new();
    for (pod, objections) in blocked {
        let workload = index.workload_of(pod);
        let is_bare = workload.kind == WorkloadKind::Bare;
        let of = if is_bare { String::new() } else { format!(" of {workload}") };
        for objection in objections {
            grouped.entry((objection, of.clone())).or_default().push(pod);
        }
    }
    let notices = grouped.into_iter().map(|((objection, of), pods)| {
        let notice = objection.notice(&pods, &of, now);
        (objection, pods, notice)
    });
    notices.collect()
}

impl Objection {
    fn notice(self, pods: &[&Arc<Pod>], of_workload: &str, now: Timestamp) -> Notice {
        let counted = format!("{}{of_workload}", text::count(pods.len(), "pod"));
        let names = match self {
            Self::RunningJob => text::some_of(pods.iter().map(|pod| with_age_and_gpus(pod, now))),
            _ => text::some_of(pods),
        };
        let what = match self {
            Self::NoController => "no controller would bring back",
            Self::DoNotDisrupt => "an annotation (safe-to-evict, do-not-disrupt) protects",
            Self::RunningJob => "an eviction would interrupt",
            Self::LocalData => "an eviction would lose the emptyDir data of",
        };
        let hint = match self {
            Self::NoController => "--force to evict them for good",
            Self::DoNotDisrupt => "--ignore-do-not-disrupt to evict them anyway",
            Self::RunningJob => "--wait-for-jobs to cordon and let them finish, or --evict-jobs",
            Self::LocalData => "--delete-emptydir-data to give it up",
        };
        Notice::new(format!("{what} {counted}: {names}")).hint(format!("pass {hint}"))
    }
}

/// `ml/worker-0 (age 2d3h, 8 nvidia.com/gpu)`.
fn with_age_and_gpus(pod: &Pod, now: Timestamp) -> String {
    let gpus = Some(pod.requests.accelerators()).filter(|gpus| gpus != "0");
    format!("{pod} (age {}, {})", text::age(pod.started, now), gpus.as_deref().unwrap_or("no GPU"))
}
