//! A kind, and where the API server serves it.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use kube::core::ApiResource;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-');

/// Cheap to clone: every object holds one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Resource(Arc<ApiResource>);

impl Resource {
    pub fn new(group: &str, version: &str, kind: &str, plural: &str) -> Self {
        let kind = kube::core::GroupVersionKind::gvk(group, version, kind);
        Self(ApiResource::from_gvk_with_plural(&kind, plural).into())
    }

    /// A built-in kind, which needs no discovery.
    pub fn of<K: k8s_openapi::Resource>() -> Self {
        Self::new(K::GROUP, K::VERSION, K::KIND, K::URL_PATH_SEGMENT)
    }

    pub fn is<K: k8s_openapi::Resource>(&self) -> bool {
        self.kind == K::KIND && self.group == K::GROUP
    }

    /// Whether both are one kind in one version. A manifest does not give the plural.
    pub fn is_version_of(&self, written: &Self) -> bool {
        self.kind == written.kind && self.api_version == written.api_version
    }

    pub fn api_version(&self) -> &str {
        &self.api_version
    }

    /// Builds requests for the objects in `namespace`, or in the whole cluster.
    pub fn requests(&self, namespace: Option<&str>) -> kube::core::Request {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let scope =
            namespace.map(|name| format!("namespaces/{}/", utf8_percent_encode(name, SEGMENT)));
        kube::core::Request::new(format!(
            "/{root}/{}/{}{}",
            self.api_version,
            scope.unwrap_or_default(),
            self.plural
        ))
    }
}

impl Deref for Resource {
    type Target = ApiResource;

    fn deref(&self) -> &ApiResource {
        &self.0
    }
}

/// As kubectl and RBAC name it: `pods`, `deployments.apps`.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group.as_str() {
            "" => f.write_str(&self.plural),
            group => write!(f, "{}.{group}", self.plural),
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::apps::v1::Deployment;

    use super::*;

    #[test]
    fn a_namespace_stays_one_path_segment() {
        let path = Resource::of::<Deployment>().requests(Some("../a?b")).url_path;
        assert_eq!(path, "/apis/apps/v1/namespaces/%2E%2E%2Fa%3Fb/deployments");
    }
}
