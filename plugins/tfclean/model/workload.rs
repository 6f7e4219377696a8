//! A pod, or a built-in controller of pods.

use std::sync::{Arc, LazyLock};

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{
    ContainerStatus, Pod, PodSpec, PodStatus, PodTemplateSpec, ReplicationController,
};
use serde::Deserialize;
use teardown::object::status::{self, Conditioned, JobEnding, job_ending};
use teardown::object::{Labels, Malformed, Object, Resource, Usage};

use super::evidence::{self, Evidence};

pub static WORKLOAD_KINDS: LazyLock<[Resource; 6]> = LazyLock::new(|| {
    [
        Resource::of::<Pod>(),
        Resource::of::<ReplicationController>(),
        Resource::of::<ReplicaSet>(),
        Resource::of::<Deployment>(),
        Resource::of::<StatefulSet>(),
        Resource::of::<Job>(),
    ]
});

/// Containers that a service mesh adds, and that never exit by themselves.
const MESH_SIDECARS: [&str; 2] = ["istio-proxy", "linkerd-proxy"];

pub struct BuiltInWorkload {
    pub object: Arc<Object>,
    /// None for a pod.
    template_labels: Option<Labels>,
    pub evidence: Option<Evidence>,
    pub life: Life,
    pub holds: Usage,

    pub logs: Box<[LogSource]>,
}

/// Of the controllers, only a Job ever ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Life {
    Live,
    /// Its work has exited, and only a sidecar keeps it running.
    HeldBySidecar,
    Succeeded,
    Failed,
}

impl BuiltInWorkload {
    pub fn of(object: Object) -> Result<Self, Malformed> {
        if object.is::<Pod>() { Self::of_pod(object) } else { Self::of_controller(object) }
    }

    fn of_pod(object: Object) -> Result<Self, Malformed> {
        let (spec, status) = object.spec_and_status::<PodSpec, PodStatus>()?;
        // What has a controller is not backed up, and is most of a large cluster. The cascade reads
        // from the spec whether it may own a claim.
        let needs_body = object.meta.controller().is_none() || has_ephemeral_volume(&spec);
        Ok(Self {
            template_labels: None,
            evidence: evidence::of_task(&object.meta, &object.meta.labels, &spec),
            life: life_of_pod(&status),
            holds: Usage::held_by(&spec, &status),

            logs: LogSource::all_of(&spec, &status),
            object: trimmed(object, needs_body),
        })
    }

    fn of_controller(object: Object) -> Result<Self, Malformed> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            template: PodTemplateSpec,
        }
        let (spec, status) = object.spec_and_status::<Spec, Conditioned>()?;
        let labels = spec.template.metadata.and_then(|meta| meta.labels).unwrap_or_default();
        let pod = spec.template.spec.unwrap_or_default();

        let end = if object.is::<Job>() { job_ending(&status) } else { None };
        // An active Job may be deleted apart from its owner, and then it is backed up.
        let needs_body = object.meta.controller().is_none()
            || (object.is::<Job>() && end.is_none())
            || object.may_own_claims();
        Ok(Self {
            evidence: evidence::of_task(&object.meta, &labels, &pod),
            template_labels: Some(labels),
            life: match end {
                None => Life::Live,
                Some(JobEnding::Complete) => Life::Succeeded,
                Some(JobEnding::Failed(_)) => Life::Failed,
            },
            holds: Usage::default(),

            logs: Box::default(),
            object: trimmed(object, needs_body),
        })
    }

    pub fn is_pod(&self) -> bool {
        self.template_labels.is_none()
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.life, Life::Succeeded | Life::Failed)
    }

    pub fn is_live_pod(&self) -> bool {
        self.is_pod() && !self.has_ended()
    }

    /// The labels by which a Service would select it, or its pods.
    pub fn pod_labels(&self) -> &Labels {
        self.template_labels.as_ref().unwrap_or(&self.object.meta.labels)
    }
}

/// One run of one container.
#[derive(Clone)]
pub struct LogSource {
    pub container: String,
    /// The run before the last restart, which is where a crash shows.
    pub previous: bool,
}

impl LogSource {
    fn all_of(spec: &PodSpec, status: &PodStatus) -> Box<[Self]> {
        if spec.node_name.is_none() {
            return Box::default();
        }
        let restarted = status::containers(status).filter(|container| container.restart_count > 0);
        let containers = spec.init_containers.iter().flatten().chain(&spec.containers);
        let previous = restarted.map(|container| (&container.name, true));
        let runs = containers.map(|container| (&container.name, false)).chain(previous);

        runs.map(|(name, previous)| Self { container: name.clone(), previous }).collect()
    }
}

fn trimmed(object: Object, needs_body: bool) -> Arc<Object> {
    if needs_body { object } else { object.without_body() }.into()
}

fn has_ephemeral_volume(spec: &PodSpec) -> bool {
    spec.volumes.iter().flatten().any(|volume| volume.ephemeral.is_some())
}

fn life_of_pod(status: &PodStatus) -> Life {
    let containers = status.container_statuses.as_deref().unwrap_or_default();
    let (sidecars, work): (Vec<_>, Vec<_>) =
        containers.iter().partition(|container| MESH_SIDECARS.contains(&&*container.name));
    let has_exited = |container: &&ContainerStatus| {
        container.state.as_ref().is_some_and(|state| state.terminated.is_some())
    };
    match status.phase.as_deref() {
        Some("Succeeded") => Life::Succeeded,
        Some("Failed") => Life::Failed,
        _ if !sidecars.is_empty() && !work.is_empty() && work.iter().all(has_exited) => {
            Life::HeldBySidecar
        }
        _ => Life::Live,
    }
}
