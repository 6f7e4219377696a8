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
        || (object.name().starts_with("system:") || object.name() == "cluster-admin")
            && object.meta.annotation("rbac.authorization.kubernetes.io/autoupdate").is_some()
            && object.meta.label("kubernetes.io/bootstrapping").is_some();
    is_built_in.then(|| "it is part of the cluster itself".into())
}

pub fn is_in_every_namespace(object: &Object) -> bool {
    let authorities = ["kube-root-ca.crt", "openshift-service-ca.crt"];
    (object.is::<ServiceAccount>() && object.name() == "default")
        || (object.is::<ConfigMap>() && authorities.contains(&object.name()))
}
