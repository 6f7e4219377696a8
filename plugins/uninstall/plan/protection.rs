//! What may not be deleted, whatever leads to it.

use k8s_openapi::api::core::v1::{Namespace, Node, Service};
use teardown::object::{Object, marks};

use crate::model::{AddOn, Options, is_volume};

pub const HOLDS_DATA: &str = "it holds data; --delete-data deletes it";
pub const IS_BUILT_IN: &str = "it is part of the cluster itself";
const SYSTEM_NAMESPACES: [&str; 4] = ["default", "kube-system", "kube-public", "kube-node-lease"];

/// Why `object` may get no delete.
pub fn of(object: &Object, add_on: &AddOn, options: &Options) -> Option<String> {
    if let Some(claim) = claim_on(object, add_on) {
        Some(claim)
    } else if is_built_in(object) {
        Some(IS_BUILT_IN.into())
    } else if is_volume(object) && !options.delete_data {
        Some(HOLDS_DATA.into())
    } else {
        None
    }
}

/// Why not even its owner, its CRD or its namespace may take `object` along.
pub fn claim_on(object: &Object, add_on: &AddOn) -> Option<String> {
    if marks::is_kept(&object.meta) {
        return Some(format!("it is marked {}", marks::KEEP));
    }
    add_on.other_releases.claim_on(object)
}

pub fn is_built_in(object: &Object) -> bool {
    object.is::<Node>()
        || object.is_in_every_namespace()
        || (object.is::<Namespace>() && SYSTEM_NAMESPACES.contains(&object.name()))
        || (object.is::<Service>()
            && (object.namespace(), object.name()) == (Some("default"), "kubernetes"))
        || is_built_in_role(object)
}

/// Or its binding. Add-ons copy the marks, so the name must fit too.
fn is_built_in_role(object: &Object) -> bool {
    let names =
        ["cluster-admin", "admin", "edit", "view", "extension-apiserver-authentication-reader"];
    (object.name().starts_with("system:") || names.contains(&object.name()))
        && object.meta.annotation("rbac.authorization.kubernetes.io/autoupdate").is_some()
        && object.meta.label("kubernetes.io/bootstrapping").is_some()
}
