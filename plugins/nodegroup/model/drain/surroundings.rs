//! What a drain reads once, beside the objects that it watches.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{PersistentVolume, Service, ServiceSpec};
use kube::core::{Selector, SelectorExt};
use teardown::inventory::{Cause, Gap, Seen};
use teardown::object::{Key, Malformed, Object, Resource};

use super::{Admitter, SurgeRules};
use crate::model::cluster::{ClusterIndex, Namespaces, Pod, Slots, Volumes};

pub struct Surroundings {
    pub volumes: Volumes,
    /// Those with `externalTrafficPolicy: Local`: only the nodes that run their pods can serve them.
    pub local_services: Seen<Vec<Arc<SelectingService>>>,
    pub admitters: Vec<Admitter>,
    pub namespaces: Namespaces,
    pub slots: Slots,
    pub surge: SurgeRules,
}

impl Default for Surroundings {
    fn default() -> Self {
        Self {
            volumes: Volumes(not_read::<PersistentVolume, _>()),
            local_services: not_read::<Service, _>(),
            admitters: Vec::new(),
            namespaces: Namespaces::default(),
            slots: Slots::default(),
            surge: SurgeRules::default(),
        }
    }
}

pub fn not_read<K: k8s_openapi::Resource, T>() -> Seen<T> {
    Seen::Unknown(Gap::new(&Resource::of::<K>(), None, Cause::NotRead))
}

/// A Service that has a selector.
pub struct SelectingService {
    pub key: Key,
    pub selector: Selector,
    pub is_local: bool,
}

impl SelectingService {
    pub fn of(object: Object) -> Result<Option<Arc<Self>>, Malformed> {
        let spec: ServiceSpec = object.spec()?;
        let is_local = spec.external_traffic_policy.as_deref() == Some("Local");
        let labels = spec.selector.filter(|labels| !labels.is_empty());
        Ok(labels.map(|labels| {
            Self { key: Key::of(&object), selector: labels.into_iter().collect(), is_local }.into()
        }))
    }

    pub fn namespace(&self) -> &str {
        self.key.namespace.as_deref().unwrap_or_default()
    }

    pub fn selects(&self, pod: &Pod) -> bool {
        pod.namespace() == self.namespace() && self.selector.matches(&pod.meta().labels)
    }

    pub fn pods<'a>(&'a self, index: &'a ClusterIndex) -> impl Iterator<Item = &'a Arc<Pod>> {
        index.pods_in(self.namespace()).filter(|pod| self.selects(pod))
    }
}
