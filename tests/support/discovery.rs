//! Finds the URL of a kind.

use anyhow::Result;
use serde_json::Value;

use super::rest::{Rest, elements, text};

#[derive(Clone, Debug)]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    pub listable: bool,
    pub has_status: bool,
}

impl Resource {
    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.clone()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }

    /// `Deployment.apps`, or `Pod` in the core group.
    pub fn qualified_kind(&self) -> String {
        if self.group.is_empty() {
            self.kind.clone()
        } else {
            format!("{}.{}", self.kind, self.group)
        }
    }

    /// The collection in one namespace, or in all.
    pub fn path(&self, namespace: Option<&str>) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let scope = namespace.filter(|_| self.namespaced).map(|name| format!("/namespaces/{name}"));
        format!("/{root}/{}{}/{}", self.api_version(), scope.unwrap_or_default(), self.plural)
    }
}

/// Built-in groups come first, and within a group the preferred version.
pub async fn discover(rest: &Rest) -> Result<Vec<Resource>> {
    let mut resources = Vec::new();
    for root in ["/api", "/apis"] {
        for group in elements(&rest.get(root).await?["items"]) {
            for version in
                elements(&group["versions"]).iter().filter(|it| it["freshness"] != "Stale")
            {
                resources.extend(elements(&version["resources"]).iter().map(|entry| {
                    Resource {
                        group: text(&group["metadata"]["name"]).into(),
                        version: text(&version["version"]).into(),
                        kind: text(&entry["responseKind"]["kind"]).into(),
                        plural: text(&entry["resource"]).into(),
                        namespaced: entry["scope"] == "Namespaced",
                        listable: elements(&entry["verbs"]).contains(&Value::from("list")),
                        has_status: elements(&entry["subresources"])
                            .iter()
                            .any(|it| it["subresource"] == "status"),
                    }
                }));
            }
        }
    }
    Ok(resources)
}
