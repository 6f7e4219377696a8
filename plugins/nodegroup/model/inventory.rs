//! What a survey read. It is all that a planner knows of the cluster.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::storage::v1::VolumeAttachment;
use teardown::error::Notice;
use teardown::inventory::Seen;

use super::cluster::{ClusterIndex, Host};
use super::drain::{Autoscalers, Surroundings, not_read};
use super::group::Groups;

pub struct NodeInventory {
    pub index: ClusterIndex,
    pub groups: Groups,
    pub surroundings: Arc<Surroundings>,
    /// Only a running drain needs the VolumeAttachments themselves.
    pub attachments: Seen<()>,
    pub autoscalers: Autoscalers,
    pub host: Host,
    pub warnings: Vec<Notice>,
    pub read_at: Timestamp,
}

impl NodeInventory {
    /// With nothing else read yet.
    pub fn new(index: ClusterIndex) -> Self {
        Self {
            index,
            groups: Groups::default(),
            surroundings: Arc::default(),
            attachments: not_read::<VolumeAttachment, _>(),
            autoscalers: Autoscalers::default(),
            host: Host::default(),
            warnings: Vec::new(),
            read_at: Timestamp::now(),
        }
    }
}
