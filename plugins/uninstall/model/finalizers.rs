//! Whose a finalizer is.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use teardown::object::Object;

/// The finalizers that the user lets us remove.
#[derive(Clone, Default)]
pub enum Removable {
    #[default]
    None,
    /// All but Kubernetes' own.
    Custom,
    Named(Vec<String>),
}

impl Removable {
    pub fn includes(&self, finalizer: &str) -> bool {
        match self {
            Self::None => false,
            Self::Custom => !is_built_in(finalizer),
            Self::Named(names) => names.iter().any(|name| name == finalizer),
        }
    }
}

/// The garbage collector or a controller of Kubernetes itself sees to it.
pub fn is_built_in(finalizer: &str) -> bool {
    let domain = domain(finalizer);
    let own = [
        "orphan",
        "foregroundDeletion",
        "customresourcecleanup.apiextensions.k8s.io",
        "networking.k8s.io",
    ];
    own.contains(&domain) || is_within(domain, "kubernetes.io")
}

/// Those that some add-on's controller must remove.
pub fn custom(object: &Object) -> impl Iterator<Item = &str> {
    object.meta.finalizers.iter().map(String::as_str).filter(|finalizer| !is_built_in(finalizer))
}

/// Each such finalizer on `objects`, with those that have it.
pub fn holding<'a>(
    objects: impl Iterator<Item = &'a Arc<Object>>,
) -> HashMap<&'a str, Vec<&'a Arc<Object>>> {
    objects.flat_map(|object| custom(object).map(move |name| (name, object))).into_group_map()
}

pub fn has_custom(object: &Object) -> bool {
    custom(object).next().is_some()
}

pub fn domain(name: &str) -> &str {
    name.split_once('/').map_or(name, |(domain, _)| domain)
}

pub fn is_within(domain: &str, parent: &str) -> bool {
    domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// Whether whoever has `own` is likely to have `other` too, as with `elbv2.k8s.aws` and `ingress.k8s.aws`.
pub fn are_related(own: &str, other: &str) -> bool {
    const SHARED: [&str; 6] =
        ["k8s.io", "x-k8s.io", "kubernetes.io", "github.io", "coreos.com", "openshift.io"];
    let site = own.rmatch_indices('.').nth(1).map_or(own, |(dot, _)| &own[dot + 1..]);
    if SHARED.contains(&site) {
        own != site && is_within(other, own)
    } else {
        is_within(other, site)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubernetes_own_are_told_from_an_add_ons() {
        let own = ["kubernetes.io/pvc-protection", "batch.kubernetes.io/job-tracking", "orphan"];
        assert!(own.into_iter().all(is_built_in));
        assert!(!["notkubernetes.io/x", "longhorn.io"].into_iter().any(is_built_in));
    }

    #[test]
    fn a_shared_site_relates_nothing() {
        assert!(are_related("ingress.k8s.aws", "elbv2.k8s.aws"));
        assert!(are_related("cluster.x-k8s.io", "machine.cluster.x-k8s.io"));
        assert!(!are_related("kueue.x-k8s.io", "cluster.x-k8s.io"));
        assert!(!are_related("x-k8s.io", "kueue.x-k8s.io"));
    }
}
