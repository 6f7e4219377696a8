//! What is the cluster's own, even if a manifest or a selector names it.

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Node, Service, ServiceAccount};
use teardown::object::Object;

use crate::model::SYSTEM_NAMESPACES;
use crate::planner::Draft;

pub fn protection(_: &Draft, object: &Object) -> Option<String> {
    let is_built_in = object.is::<Node>()
        || is_in_every_namespace(object)
        || (object.is::<Namespace>() && SYSTEM_NAMESPACES.contains(&object.name()))
        || (object.is::<Service>()
            && (object.namespace(), object.name()) == (Some("default"), "kubernetes"))
        || is_built_in_role(object);
    is_built_in.then(|| "it is part of the cluster itself".into())
}

/// Or its binding. Add-ons copy the marks, so the name must fit too.
fn is_built_in_role(object: &Object) -> bool {
    let names =
        ["cluster-admin", "admin", "edit", "view", "extension-apiserver-authentication-reader"];
    (object.name().starts_with("system:") || names.contains(&object.name()))
        && object.meta.annotation("rbac.authorization.kubernetes.io/autoupdate").is_some()
        && object.meta.label("kubernetes.io/bootstrapping").is_some()
}

pub fn is_in_every_namespace(object: &Object) -> bool {
    let authorities = ["kube-root-ca.crt", "openshift-service-ca.crt"];
    (object.is::<ServiceAccount>() && object.name() == "default")
        || (object.is::<ConfigMap>() && authorities.contains(&object.name()))
}
