//! A pod, or a built-in controller of pods.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::StatefulSetPersistentVolumeClaimRetentionPolicy as ClaimPolicy;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod, PodSpec, PodStatus, PodTemplateSpec};
use serde::Deserialize;
use teardown::object::status::{Conditioned, JobEnding, job_ending};
use teardown::object::{Labels, Malformed, Object, Usage};

use crate::actions::LogSource;
use crate::classic::evidence::{self, Evidence};

/// Containers that a service mesh adds, and that never exit by themselves.
const MESH_SIDECARS: [&str; 2] = ["istio-proxy", "linkerd-proxy"];

pub struct Workload {
    pub object: Arc<Object>,
    /// None for a pod.
    template_labels: Option<Labels>,
    pub evidence: Option<Evidence>,
    pub life: Life,
    pub holds: Usage,
    /// By its spec, volume claims are deleted with it.
    pub owns_claims: bool,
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

impl Workload {
    pub fn of(object: Object) -> Result<Self, Malformed> {
        if object.is::<Pod>() { Self::of_pod(object) } else { Self::of_controller(object) }
    }

    fn of_pod(object: Object) -> Result<Self, Malformed> {
        let (spec, status) = object.spec_and_status::<PodSpec, PodStatus>()?;
        // What has a controller is not backed up, and is most of a large cluster.
        let needs_body = object.meta.controller().is_none();
        Ok(Self {
            template_labels: None,
            evidence: evidence::of_task(&object.meta, &object.meta.labels, &spec),
            life: life_of_pod(&status),
            holds: Usage::held_by(&spec, &status),
            owns_claims: has_ephemeral_volume(&spec),
            logs: LogSource::all_of(&spec, &status),
            object: trimmed(object, needs_body),
        })
    }

    fn of_controller(object: Object) -> Result<Self, Malformed> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            template: PodTemplateSpec,
            persistent_volume_claim_retention_policy: ClaimPolicy,
        }
        let (spec, status) = object.spec_and_status::<Spec, Conditioned>()?;
        let labels = spec.template.metadata.and_then(|it| it.labels).unwrap_or_default();
        let pod = spec.template.spec.unwrap_or_default();
        let on_deletion = spec.persistent_volume_claim_retention_policy.when_deleted;
        let end = job_ending(&status).filter(|_| object.is::<Job>());
        // An active Job may be deleted apart from its owner, and then it is backed up.
        let needs_body =
            object.meta.controller().is_none() || (object.is::<Job>() && end.is_none());
        Ok(Self {
            evidence: evidence::of_task(&object.meta, &labels, &pod),
            template_labels: Some(labels),
            life: match end {
                None => Life::Live,
                Some(JobEnding::Complete) => Life::Succeeded,
                Some(JobEnding::Failed(_)) => Life::Failed,
            },
            holds: Usage::default(),
            owns_claims: on_deletion.as_deref() == Some("Delete"),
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

fn trimmed(object: Object, needs_body: bool) -> Arc<Object> {
    if needs_body { object.without_managed_fields() } else { object.without_body() }.into()
}

fn has_ephemeral_volume(spec: &PodSpec) -> bool {
    spec.volumes.iter().flatten().any(|volume| volume.ephemeral.is_some())
}

fn life_of_pod(status: &PodStatus) -> Life {
    let containers = status.container_statuses.as_deref().unwrap_or_default();
    let (sidecars, work): (Vec<_>, Vec<_>) =
        containers.iter().partition(|container| MESH_SIDECARS.contains(&&*container.name));
    let has_exited =
        |it: &&ContainerStatus| it.state.as_ref().is_some_and(|state| state.terminated.is_some());
    match status.phase.as_deref() {
        Some("Succeeded") => Life::Succeeded,
        Some("Failed") => Life::Failed,
        _ if !sidecars.is_empty() && !work.is_empty() && work.iter().all(has_exited) => {
            Life::HeldBySidecar
        }
        _ => Life::Live,
    }
}
