//! What an object's kind alone says about it.

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{Namespace, Pod, ReplicationController};

use super::{Crd, Resource};

/// Kubernetes' own groups under `k8s.io`. Others there, such as the Gateway API's, are add-ons.
const BUILT_IN: [&str; 18] = [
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
    "storagemigration",
];

pub(super) fn is_custom_group(group: &str) -> bool {
    group.contains('.')
        && !group.strip_suffix(".k8s.io").is_some_and(|name| BUILT_IN.contains(&name))
}

impl Resource {
    /// Whether a CRD or an add-on's API server defines the kind.
    pub fn is_custom(&self) -> bool {
        is_custom_group(&self.group)
    }

    /// Whether deleting one deletes all that is in it, whoever put it there.
    pub fn is_container(&self) -> bool {
        self.is::<Crd>() || self.is::<Namespace>()
    }

    /// For a built-in controller of pods: the kinds between it and its pods, and the pods.
    pub fn controlled_kinds(&self) -> Vec<Self> {
        let pods = Self::of::<Pod>;
        if self.is::<Deployment>() {
            vec![Self::of::<ReplicaSet>(), pods()]
        } else if self.is::<CronJob>() {
            vec![Self::of::<Job>(), pods()]
        } else if self.is::<ReplicaSet>()
            || self.is::<ReplicationController>()
            || self.is::<StatefulSet>()
            || self.is::<DaemonSet>()
            || self.is::<Job>()
        {
            vec![pods()]
        } else {
            Vec::new()
        }
    }
}

/// The group and kind under which an object is stored. OpenShift serves Namespaces and RBAC a
/// second time, with the same UIDs, and some kinds have left the `extensions` group.
pub fn stored_as<'a>(group: &'a str, kind: &'a str) -> (&'a str, &'a str) {
    match (group, kind) {
        ("project.openshift.io", "Project" | "ProjectRequest") => ("", "Namespace"),
        (
            "authorization.openshift.io",
            "Role" | "RoleBinding" | "ClusterRole" | "ClusterRoleBinding",
        ) => ("rbac.authorization.k8s.io", kind),
        ("extensions", "DaemonSet" | "Deployment" | "ReplicaSet") => ("apps", kind),
        ("extensions", "Ingress" | "NetworkPolicy") => ("networking.k8s.io", kind),
        _ => (group, kind),
    }
}
