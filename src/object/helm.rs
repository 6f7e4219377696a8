//! The objects that Helm makes beside a chart's own.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};

use super::Object;

/// One revision of a release, with its values and its rendered Secrets.
pub fn is_record(object: &Object) -> bool {
    (object.is::<Secret>() || object.is::<ConfigMap>())
        && object.meta.label("owner") == Some("helm")
        && object.name().starts_with("sh.helm.release.")
}

/// Helm puts none of the release's marks on a hook, so this one must do.
pub fn is_hook(object: &Object) -> bool {
    object.meta.annotation("helm.sh/hook").is_some()
}
