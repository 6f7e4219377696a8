//! What is backed up, and in which file.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};

use crate::object::status::has_finished;
use crate::object::{Data, Object, helm};

/// Where in the backup an object goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    /// Applied first, then awaited.
    Prerequisites,
    Objects,
    /// Beside the objects: it stays, and applying it overwrites our edit.
    Edited,
    /// With its status: applying a finished job would run it again.
    Finished,
}

pub type Saved = (Section, Arc<Object>);

impl Section {
    pub(super) const FILED: [Self; 3] = [Self::Prerequisites, Self::Objects, Self::Finished];

    /// Where an object belongs. None if its controller makes it again.
    pub fn of(object: &Object) -> Option<Self> {
        let is_derived = object.is::<Pod>()
            || ["ReplicaSet", "ControllerRevision", "EndpointSlice"]
                .contains(&&*object.resource.kind);
        if is_derived && object.meta.controller().is_some() {
            None
        } else if object.resource.is_container() {
            Some(Self::Prerequisites)
        } else if has_finished(object) {
            Some(Self::Finished)
        } else {
            Some(Self::Objects)
        }
    }

    /// For something that goes along with its owner. An operator is taken to make its objects again.
    pub fn of_dependent(object: &Object) -> Option<Self> {
        let controller = object.meta.controller();
        let is_made_again = controller.is_some_and(|it| it.is_custom() || it.is::<CronJob>());
        if is_made_again && !is_irreplaceable(object) { None } else { Self::of(object) }
    }

    pub(super) fn file(self) -> &'static str {
        match self {
            Self::Prerequisites => "prerequisites.yaml",
            Self::Objects | Self::Edited => "objects.yaml",
            Self::Finished => "finished.yaml",
        }
    }
}

/// Whether it holds what its controller could not make again, or would make too late.
pub fn is_irreplaceable(object: &Object) -> bool {
    object.is::<Secret>()
        || object.is::<ConfigMap>()
        || object.resource.is_container()
        || Data::of(object) == Some(Data::Volume)
}

/// Whether it must not lie on disk in the clear. A chart renders its values into its hooks' arguments.
pub fn is_confidential(object: &Object) -> bool {
    let is_hook = helm::is_hook(object) && (object.is::<Job>() || object.is::<Pod>());
    object.is::<Secret>() || helm::is_record(object) || is_hook
}

/// Whether a run may go on without it, if it cannot be read. The plan then names it.
pub fn is_optional(object: &Object) -> bool {
    object.is::<Secret>() || object.meta.controller().is_some()
}
