//! Objects whose deletion loses what no backup of ours holds.

use k8s_openapi::api::apps::v1::StatefulSetPersistentVolumeClaimRetentionPolicy as ClaimPolicy;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod, PodSpec};
use serde::Deserialize;

use super::Object;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Data {
    /// A claim, or a PersistentVolume.
    Volume,
    /// The claim of a generic ephemeral volume, which by design lives no longer than its pod.
    Ephemeral,
    /// A custom resource that stands for a volume or a backup.
    Record,
}

impl Data {
    pub const ALL: [Self; 3] = [Self::Volume, Self::Ephemeral, Self::Record];

    pub fn of(object: &Object) -> Option<Self> {
        let records =
            ["Volume", "Replica", "Snapshot", "SnapshotContent", "Backup", "BackingImage"];
        // Kubernetes names such a claim POD-VOLUME.
        let is_of_pod = object.meta.owner().is_some_and(|owner| {
            let volume = object.name().strip_prefix(&owner.name);
            owner.is::<Pod>() && volume.is_some_and(|volume| volume.starts_with('-'))
        });
        if object.is::<PersistentVolumeClaim>() {
            Some(if is_of_pod { Self::Ephemeral } else { Self::Volume })
        } else if object.is::<PersistentVolume>() {
            Some(Self::Volume)
        } else if records.iter().any(|ending| object.resource.kind.ends_with(ending)) {
            Some(Self::Record)
        } else {
            None
        }
    }
}

impl Object {
    /// Whether the spec of a pod, or of a built-in controller of pods, suggests that it owns a
    /// claim. Without a spec, only what has a controller to speak for it is known not to.
    pub fn may_own_claims(&self) -> bool {
        if !self.is::<Pod>() && self.resource.controlled_kinds().is_empty() {
            return false;
        }
        if !self.has_body() {
            return self.meta.controller().is_none();
        }
        if self.is::<Pod>() {
            let volumes = self.spec::<PodSpec>().map(|spec| spec.volumes.unwrap_or_default());
            return !volumes.is_ok_and(|all| all.iter().all(|volume| volume.ephemeral.is_none()));
        }
        !self.spec::<ControllerSpec>().is_ok_and(|spec| !spec.suggests_claims())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ControllerSpec {
    template: Template<PodSpec>,
    job_template: Option<Box<Template<ControllerSpec>>>,
    persistent_volume_claim_retention_policy: ClaimPolicy,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template<Spec: Default> {
    spec: Spec,
}

impl ControllerSpec {
    fn suggests_claims(&self) -> bool {
        let ClaimPolicy { when_deleted, when_scaled } =
            &self.persistent_volume_claim_retention_policy;
        let mut volumes = self.template.spec.volumes.iter().flatten();
        [when_deleted, when_scaled].iter().any(|policy| policy.as_deref() == Some("Delete"))
            || volumes.any(|volume| {
                volume.ephemeral.is_some() || volume.persistent_volume_claim.is_some()
            })
            || self.job_template.as_ref().is_some_and(|job| job.spec.suggests_claims())
    }
}
