//! What is kept of persistent volumes and their attachments.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::{NodeSelector, PersistentVolumeSpec};
use k8s_openapi::api::storage::v1::VolumeAttachmentSpec;
use teardown::object::{Malformed, Object};

/// By the namespace and name of their claims.
pub type Volumes = HashMap<(String, String), Volume>;

/// A PersistentVolume that is bound to a claim.
pub struct Volume {
    pub name: String,
    /// The claim's namespace and name.
    pub claim: (String, String),
    /// The nodes that can reach it.
    pub affinity: Option<NodeSelector>,
}

impl Volume {
    pub fn of(object: Object) -> Result<Option<Self>, Malformed> {
        let spec: PersistentVolumeSpec = object.spec()?;
        let claim = spec.claim_ref.and_then(|claim| claim.namespace.zip(claim.name));
        let affinity = spec.node_affinity.and_then(|affinity| affinity.required);
        Ok(claim.map(|claim| Self { name: object.meta.name, claim, affinity }))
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
