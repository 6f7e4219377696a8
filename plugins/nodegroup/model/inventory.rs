//! What a survey read. It is all that a planner knows of the cluster.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{PersistentVolume, Service};
use k8s_openapi::api::storage::v1::VolumeAttachment;
use teardown::error::Notice;
use teardown::inventory::{Cause, Gap, Seen};
use teardown::object::Resource;

use super::cluster::{ClusterIndex, Host, Volumes};
use super::drain::{Autoscalers, LocalServices};
use super::group::Groups;

pub struct NodeInventory {
    pub index: ClusterIndex,
    pub groups: Groups,
    pub volumes: Arc<Volumes>,
    pub local_services: LocalServices,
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
        fn not_read<K: k8s_openapi::Resource, T>() -> Seen<T> {
            Seen::Unknown(Gap::new(&Resource::of::<K>(), None, Cause::NotRead))
        }
        Self {
            index,
            groups: Groups::default(),
            volumes: Volumes(not_read::<PersistentVolume, _>()).into(),
            local_services: not_read::<Service, _>(),
            attachments: not_read::<VolumeAttachment, _>(),
            autoscalers: Autoscalers::default(),
            host: Host::default(),
            warnings: Vec::new(),
            read_at: Timestamp::now(),
        }
    }
}
