//! What runs a pod, and so what an eviction does to it.

use std::fmt;

use k8s_openapi::api::batch::v1::Job;
use teardown::object::Owner;

use super::{Controller, Pod};

/// Besides every kind that ends in `Job`, these run work that an eviction can ruin.
const JOB_KINDS: [&str; 5] = ["JobSet", "RayCluster", "SparkApplication", "TaskRun", "Workflow"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WorkloadKind {
    /// Nothing would make it again.
    Bare,
    Mirror,
    Daemon,
    Stateful,
    Job,
    /// A job that an operator follows by counting its pods.
    OperatorJob,
    CronJob,
    /// By a ReplicaSet or a ReplicationController.
    Replicated,
    /// By a controller that we do not know.
    Operated,
}

/// A pod's workload as users know it: the Deployment, not its ReplicaSet.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkloadRef<'a> {
    pub namespace: &'a str,
    pub kind_name: &'a str,
    pub name: &'a str,
    pub kind: WorkloadKind,
}

impl<'a> WorkloadRef<'a> {
    pub(super) fn of(pod: &'a Pod, controller: Option<&'a Controller>) -> Self {
        let direct = pod.meta().owner();
        let top = controller.and_then(|controller| controller.owner.as_ref()).or(direct);
        let (kind_name, name) = top.map_or(("Pod", pod.name()), |top| (&top.kind, &top.name));
        let direct = direct.map_or("", |owner| &owner.kind);
        let is_job = |kind: &str| kind.ends_with("Job") || JOB_KINDS.contains(&kind);
        let is_mirror = pod.meta().annotation("kubernetes.io/config.mirror").is_some();
        let kind = match direct {
            _ if is_mirror => WorkloadKind::Mirror,
            "DaemonSet" => WorkloadKind::Daemon,
            "Job" if kind_name == "CronJob" => WorkloadKind::CronJob,
            "Job" if pod.meta().owner().is_some_and(Owner::is::<Job>) => WorkloadKind::Job,
            // A Spark driver owns its executors.
            "Pod" => WorkloadKind::OperatorJob,
            _ if is_job(direct) || is_job(kind_name) => WorkloadKind::OperatorJob,
            _ if pod.meta().controller().is_none() && !pod.is_detached() => WorkloadKind::Bare,
            "StatefulSet" => WorkloadKind::Stateful,
            "ReplicaSet" | "ReplicationController" => WorkloadKind::Replicated,
            _ => WorkloadKind::Operated,
        };
        Self { namespace: pod.namespace(), kind_name, name, kind }
    }
}

/// `Deployment shop/web`.
impl fmt::Display for WorkloadRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind_name, self.namespace, self.name)
    }
}
