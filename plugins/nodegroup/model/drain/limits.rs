//! What limits the eviction of each pod.

use std::sync::Arc;

use teardown::object::Uid;

use super::placement::NodeRequirements;
use super::scheduler::Batch;
use super::{Drain, Surroundings};
use crate::model::cluster::{Budget, ClusterIndex, Pod, WorkloadKind};

#[derive(Clone, Copy)]
pub enum Limit<'a> {
    Unlimited,
    Budget(&'a Budget),
    /// Our own limit, for a workload with no budget.
    Replicas {
        owner: &'a Uid,
        replicas: usize,
        keep_ready: usize,
    },
}

impl Limit<'_> {
    /// Pods with the same key wait for each other.
    pub fn key(&self) -> Option<&Uid> {
        match self {
            Self::Unlimited => None,
            Self::Budget(budget) => Some(budget.object.uid()),
            Self::Replicas { owner, .. } => Some(owner),
        }
    }
}

impl Drain {
    pub fn budgets_of<'a>(&self, index: &'a ClusterIndex, pod: &Pod) -> Vec<&'a Budget> {
        let is_guarded = pod.is_running() && !self.options.disable_eviction;
        if is_guarded { index.budgets_of(pod) } else { Vec::new() }
    }

    pub fn limit_of<'a>(&self, index: &'a ClusterIndex, pod: &'a Pod) -> Limit<'a> {
        if let Some(budget) = self.budgets_of(index, pod).first() {
            return Limit::Budget(budget);
        }
        let Some((owner, replicas)) = pod.owner().zip(self.replicas_of(index, pod)) else {
            return Limit::Unlimited;
        };
        let at_once = self.options.pacing.at_once(replicas);
        let is_paced = pod.is_running() && !self.unpaced.contains(owner) && at_once < replicas;
        if !is_paced || self.surge_of(index, pod).is_some() {
            return Limit::Unlimited;
        }
        Limit::Replicas { owner, replicas, keep_ready: replicas - at_once }
    }

    /// A controller that we do not know is taken to want as many pods as it had.
    pub fn replicas_of(&self, index: &ClusterIndex, pod: &Pod) -> Option<usize> {
        index.replicas_of(pod).or_else(|| self.sizes.get(pod.owner()?).copied())
    }

    /// Notes the size of the pod's controller, if only its pods tell.
    pub fn measure(&mut self, index: &ClusterIndex, pod: &Pod) {
        let is_operated = index.workload_of(pod).kind == WorkloadKind::Operated;
        if let Some(app) = index.app_of(pod).filter(|_| is_operated) {
            let live = || index.pods_of(app).filter(|pod| pod.is_live()).count();
            self.sizes.entry(app.clone()).or_insert_with(live);
        }
    }

    /// The pods that get a replacement, in groups that ask for the same.
    pub fn batches<'a>(
        &self,
        index: &'a ClusterIndex,
        surroundings: &'a Surroundings,
        mut pods: Vec<&'a Arc<Pod>>,
    ) -> Vec<Batch<'a>> {
        pods.retain(|pod| index.workload_of(pod).kind != WorkloadKind::Bare);
        pods.sort_by_key(|pod| (index.workload_of(pod), pod.owner()));
        let mut batches = Vec::<Batch>::new();
        for pod in pods {
            let requirements = NodeRequirements::of(pod, index, &surroundings.volumes);
            let asks =
                |pod: &'a Pod| (pod.owner(), &pod.requests, surroundings.slots.needs_of(pod));
            match batches.last_mut() {
                Some(last)
                    if last.requirements == requirements && asks(last.pods[0]) == asks(pod) =>
                {
                    last.pods.push(pod)
                }
                _ => {
                    let surge = self.surge_of(index, pod).map_or(0, |rollout| rollout.max_surge);
                    batches.push(Batch {
                        pods: vec![pod],
                        requirements,
                        surge,
                        at_once: self.at_once(index, pod),
                    })
                }
            }
        }
        batches
    }

    /// How many pods like this one may be down at once, if they are simply evicted.
    fn at_once(&self, index: &ClusterIndex, pod: &Pod) -> usize {
        match (self.budgets_of(index, pod).first(), self.replicas_of(index, pod)) {
            (Some(budget), _) => budget.max_disruptions(budget.expected),
            (None, Some(replicas)) => self.options.pacing.at_once(replicas),
            (None, None) => usize::MAX,
        }
    }
}
