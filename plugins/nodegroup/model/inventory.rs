//! What a survey read. It is all that a planner knows of the cluster.

use std::sync::Arc;

use jiff::Timestamp;
use teardown::error::Notice;

use super::cluster::{ClusterIndex, Host, Volumes};
use super::drain::{Autoscalers, LocalService};
use super::group::Groups;

#[derive(Default)]
pub struct NodeInventory {
    pub index: ClusterIndex,
    pub groups: Groups,
    pub volumes: Arc<Volumes>,
    /// None where the user may not list Services.
    pub local_services: Option<Arc<[LocalService]>>,
    pub sees_attachments: bool,
    pub autoscalers: Autoscalers,
    pub host: Host,
    pub warnings: Vec<Notice>,
    pub read_at: Timestamp,
}
