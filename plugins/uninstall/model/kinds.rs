//! What an object's kind alone says about it.

use k8s_openapi::api::core::v1::{Namespace, PersistentVolume, PersistentVolumeClaim};
use teardown::object::{Object, Resource};

use super::Crd;

/// Kubernetes' own groups under `k8s.io`. Others there, such as the Gateway API's, are add-ons.
const BUILT_IN: [&str; 17] = [
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "authentication",
    "authorization",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "internal.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
];

/// Whether a CRD or an add-on's API server defines the kind.
pub fn is_custom(kind: &Resource) -> bool {
    kind.group.contains('.')
        && !kind.group.strip_suffix(".k8s.io").is_some_and(|name| BUILT_IN.contains(&name))
}

/// Whether deleting one deletes all that is in it, whoever put it there.
pub fn is_container(kind: &Resource) -> bool {
    kind.is::<Crd>() || kind.is::<Namespace>()
}

/// Whether one can be deleted and made again without loss.
pub fn is_disposable(kind: &Resource) -> bool {
    !(is_container(kind) || kind.is::<PersistentVolumeClaim>() || kind.is::<PersistentVolume>())
}

pub fn is_volume(object: &Object) -> bool {
    object.is::<PersistentVolumeClaim>() || object.is::<PersistentVolume>()
}

/// A volume, or a custom resource that stands for one or for a backup.
pub fn stands_for_data(object: &Object) -> bool {
    let endings = ["Volume", "Replica", "Snapshot", "SnapshotContent", "Backup", "BackingImage"];
    is_volume(object) || endings.iter().any(|ending| object.resource.kind.ends_with(ending))
}
