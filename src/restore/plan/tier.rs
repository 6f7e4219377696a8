//! The order in which objects come back.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, ResourceQuota};

use crate::object::{Object, webhooks};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    /// Namespaces and CRDs.
    Container,
    /// Configuration, roles, Services, volumes and whatever else there is.
    Support,
    /// What names a role, an account or a volume, and is refused or removed without it.
    Binding,
    Workload,
    Instance,
    /// Owner references, now that the owners are back.
    Link,
    /// What would judge the rest, and may refuse it.
    Admission,
    /// The objects of an API that an APIService serves.
    Aggregated,
    Last,
}

impl Tier {
    pub fn of(object: &Object, is_aggregated: bool) -> Self {
        let kind = &object.resource.kind;
        if object.resource.is_container() {
            Self::Container
        } else if object.resource.is_custom() {
            if is_aggregated { Self::Aggregated } else { Self::Instance }
        } else if webhooks::is_webhook(object)
            || kind.ends_with("PolicyBinding")
            || object.is::<ResourceQuota>()
        {
            Self::Admission
        } else if kind.ends_with("RoleBinding")
            || object.is_account_token()
            || object.is::<PersistentVolumeClaim>()
        {
            Self::Binding
        } else if object.is::<Pod>() || !object.resource.controlled_kinds().is_empty() {
            Self::Workload
        } else {
            Self::Support
        }
    }
}
