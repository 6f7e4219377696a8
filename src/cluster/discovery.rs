//! Which kinds the server serves. An API group that is down is reported and the rest goes on.

use std::collections::BTreeSet;

use futures::future::{join_all, try_join};
use http::header::ACCEPT;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use kube::core::discovery::v2::{ACCEPT_AGGREGATED_DISCOVERY_V2, APIGroupDiscovery};
use serde::Deserialize;

use super::{ApiError, Cluster};
use crate::error::Notice;
use crate::kubectl::Kubectl;
use crate::object::Resource;

#[derive(Clone, Debug)]
pub struct Served {
    pub resource: Resource,
    pub namespaced: bool,
    pub verbs: Vec<String>,
}

impl Served {
    pub fn allows(&self, verb: &str) -> bool {
        self.verbs.iter().any(|allowed| allowed == verb)
    }
}

#[derive(Debug, Default)]
pub struct Discovery {
    /// Every version of every kind; within a group, the preferred version comes first.
    pub served: Vec<Served>,
    /// The group and version of each API that is registered and does not answer.
    pub failing: BTreeSet<(String, String)>,
}

impl Discovery {
    /// A kind in its best version. A group's preferred version need not have all of its kinds.
    pub fn find(&self, group: &str, kind: &str) -> Option<&Served> {
        self.served
            .iter()
            .find(|served| served.resource.kind == kind && served.resource.group == group)
    }

    /// A kind in the very version that `written` has.
    pub fn in_version(&self, written: &Resource) -> Option<&Served> {
        self.served.iter().find(|served| served.resource.is_version_of(written))
    }

    /// Every kind once, in its best version.
    pub fn kinds(&self) -> impl Iterator<Item = &Served> {
        itertools::Itertools::unique_by(self.served.iter(), |served| {
            (&served.resource.group, &served.resource.kind)
        })
    }

    /// If so, a kind missing from this group may exist all the same.
    pub fn is_failing(&self, group: &str) -> bool {
        self.failing.iter().any(|(failing, _)| failing == group)
    }

    pub fn warnings(&self) -> impl Iterator<Item = Notice> {
        self.failing.iter().map(|(group, version)| {
            Notice::new(format!(
                "the API {group}/{version} does not answer, so its objects were not seen"
            ))
            .hint(Kubectl::new(["get", &format!("apiservice/{version}.{group}")]))
        })
    }

    pub(super) async fn fetch(cluster: &Cluster) -> Result<Self, ApiError> {
        let (core, named) =
            try_join(read::<Root>(cluster, "/api"), read::<Root>(cluster, "/apis")).await?;
        let mut discovery = Self::default();
        core.items.into_iter().chain(named.items).for_each(|group| discovery.add_aggregated(group));

        let grouped = named.groups.into_iter().flat_map(|group| {
            group.versions.into_iter().map(move |version| (group.name.clone(), version.version))
        });
        let legacy: Vec<_> = core
            .versions
            .into_iter()
            .map(|version| (String::new(), version))
            .chain(grouped)
            .collect();
        let lists = join_all(legacy.iter().map(async |(group, version)| {
            let path = if group.is_empty() {
                format!("/api/{version}")
            } else {
                format!("/apis/{group}/{version}")
            };
            read::<APIResourceList>(cluster, &path).await
        }));
        for (api, list) in legacy.iter().zip(lists.await) {
            match list {
                Ok(list) => discovery.add_legacy(&api.0, &api.1, list),
                Err(_) => drop(discovery.failing.insert(api.clone())),
            }
        }
        if discovery.find("", "Pod").is_none() {
            return Err(crate::object::Malformed(
                "the server's list of APIs: it has no pods".into(),
            )
            .into());
        }
        Ok(discovery)
    }

    fn add_aggregated(&mut self, group: APIGroupDiscovery) {
        let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
        for api in group.versions {
            let version = api.version.unwrap_or_default();
            if api.freshness.as_deref() == Some("Stale") {
                self.failing.insert((name.clone(), version));
                continue;
            }
            self.served.extend(api.resources.into_iter().filter_map(|entry| {
                let kind = entry.response_kind?.kind.filter(|kind| !kind.is_empty())?;
                Some(Served {
                    resource: Resource::new(&name, &version, &kind, &entry.resource?),
                    namespaced: entry.scope.as_deref() == Some("Namespaced"),
                    verbs: entry.verbs,
                })
            }));
        }
    }

    fn add_legacy(&mut self, group: &str, version: &str, list: APIResourceList) {
        let resources = list.resources.into_iter().filter(|entry| !entry.name.contains('/'));
        self.served.extend(resources.map(|entry| Served {
            resource: Resource::new(group, version, &entry.kind, &entry.name),
            namespaced: entry.namespaced,
            verbs: entry.verbs,
        }));
    }
}

/// `/api` or `/apis`: `items` in the aggregated form, the other fields on servers before 1.27.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Root {
    items: Vec<APIGroupDiscovery>,
    versions: Vec<String>,
    groups: Vec<APIGroup>,
}

async fn read<T: serde::de::DeserializeOwned>(
    cluster: &Cluster,
    path: &str,
) -> Result<T, ApiError> {
    let request =
        http::Request::get(path).header(ACCEPT, ACCEPT_AGGREGATED_DISCOVERY_V2).body(Vec::new());
    cluster.send_json(request.map_err(ApiError::local)?).await
}
