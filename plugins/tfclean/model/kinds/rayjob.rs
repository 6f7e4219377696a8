//! KubeRay's RayJob. It runs on a RayCluster of its own, or on one that it borrows.

use jiff::Timestamp;
use serde::Deserialize;
use teardown::object::{Labels, Malformed, Object};

use super::{JobKind, JobState, Maker, Phase};

pub const RAY_JOB: JobKind =
    JobKind { group: "ray.io", name: "RayJob", through: &[RAY_CLUSTER, "Job"], state, maker };

pub const RAY_CLUSTER: &str = "RayCluster";
const CLUSTER_LABEL: &str = "ray.io/cluster";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    suspend: Option<bool>,
    cluster_selector: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    job_deployment_status: String,
    job_status: String,
    end_time: Option<Timestamp>,
}

/// `jobStatus` alone can say FAILED while the job is being retried.
fn state(job: &Object) -> Result<JobState, Malformed> {
    let (spec, status) = job.spec_and_status::<Spec, Status>()?;
    let phase = match (&*status.job_deployment_status, &*status.job_status) {
        // A job that was stopped is Complete too.
        ("Failed", _) | ("Complete", "FAILED" | "STOPPED") => Phase::Failed,
        ("Complete", _) => Phase::Succeeded,
        ("Suspending" | "Suspended", _) => Phase::Suspended,
        ("Retrying", _) => Phase::Restarting,
        ("Running", _) => Phase::Running,
        _ => Phase::Pending,
    };
    Ok(JobState::from(phase).finished_at(status.end_time).unless_suspended(spec.suspend))
}

fn maker<'a>(kind: &JobKind, labels: &'a Labels) -> Option<Maker<'a>> {
    if labels.get("ray.io/originated-from-crd").is_some_and(|origin| origin == kind.name) {
        return Some(kind.named(labels.get("ray.io/originated-from-cr-name")?));
    }
    let (cluster, _) = labels.get(CLUSTER_LABEL).zip(labels.get("ray.io/node-type"))?;
    Some(Maker { kind: RAY_CLUSTER, ..kind.named(cluster) })
}

pub fn is_ray_cluster(object: &Object) -> bool {
    object.resource.kind == RAY_CLUSTER
}

#[derive(PartialEq, Eq, Hash)]
pub struct ClusterName {
    namespace: Option<String>,
    name: String,
}

impl ClusterName {
    pub fn of(cluster: &Object) -> Self {
        Self { namespace: cluster.meta.namespace.clone(), name: cluster.name().into() }
    }
}

/// The cluster that the job runs on without having made it.
pub fn borrowed(job: &Object) -> Option<ClusterName> {
    let name = job.spec::<Spec>().ok()?.cluster_selector.remove(CLUSTER_LABEL)?;
    Some(ClusterName { namespace: job.meta.namespace.clone(), name })
}
