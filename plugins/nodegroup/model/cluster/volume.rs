//! What is kept of persistent volumes and their attachments.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::{NodeSelector, PersistentVolumeSpec};
use k8s_openapi::api::storage::v1::VolumeAttachmentSpec;
use teardown::inventory::Seen;
use teardown::object::{Malformed, Object};

use super::Pod;

/// A namespace and a name.
type Claim = (String, String);

pub struct Volumes(pub Seen<HashMap<Claim, Volume>>);

impl Volumes {
    /// None too where volumes are unknown, of which the survey warns.
    pub fn of_claim(&self, pod: &Pod, claim: &str) -> Option<&Volume> {
        self.0.all()?.get(&(pod.namespace().into(), claim.into()))
    }
}

/// A PersistentVolume that is bound to a claim.
pub struct Volume {
    pub name: String,
    /// The nodes that can reach it.
    pub affinity: Option<NodeSelector>,
    pub driver: Option<String>,
    /// Pods on several nodes can mount it at once.
    pub is_shareable: bool,
}

impl Volume {
    pub fn of(object: Object) -> Result<Option<(Claim, Self)>, Malformed> {
        let spec: PersistentVolumeSpec = object.spec()?;
        let claim = spec.claim_ref.and_then(|claim| claim.namespace.zip(claim.name));
        let affinity = spec.node_affinity.and_then(|affinity| affinity.required);
        let modes = spec.access_modes.unwrap_or_default();
        let is_shareable =
            modes == ["ReadOnlyMany"] || modes.iter().any(|mode| mode == "ReadWriteMany");
        let driver = spec.csi.map(|csi| csi.driver);
        Ok(claim
            .map(|claim| (claim, Self { name: object.meta.name, affinity, driver, is_shareable })))
    }
}

pub struct Attachment {
    pub name: String,
    pub node: String,
    /// None for a volume that a pod declares inline.
    pub volume: Option<String>,
}

impl Attachment {
    pub fn of(object: &Object) -> Result<Self, Malformed> {
        let spec: VolumeAttachmentSpec = object.spec()?;
        let volume = spec.source.persistent_volume_name;
        Ok(Self { name: object.name().into(), node: spec.node_name, volume })
    }
}
