//! Reads what the doctor looks at.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use futures::future::try_join_all;
use itertools::Itertools;
use k8s_openapi::api::core::v1::{Namespace, Node, Pod, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use teardown::cluster::{Cluster, Query};
use teardown::inventory::by_name;
use teardown::inventory::{self, Seen};
use teardown::object::{Crd, Key, Object, Resource};

use super::{outline, records};
use crate::model::helm::{self, ReleaseName};
use crate::model::{Inventory, webhooks};

pub struct Health {
    /// What calls Services, those Services with their endpoints, and the nodes.
    pub inventory: Inventory,
    /// Services that we may not read, and so must not take for missing.
    pub unread: BTreeSet<Key>,
    pub terminating: Vec<Arc<Object>>,
    /// Each release that is `uninstalling`, with its newest record.
    pub uninstalling: Vec<(ReleaseName, Arc<Object>)>,
}

/// With a `namespace`, only that and what is in it can be terminating or stuck.
pub async fn read(cluster: &Cluster, namespace: Option<&str>) -> Result<Health> {
    let (mut inventory, records) = tokio::try_join!(
        outline::read(cluster, true),
        records::current(cluster, namespace, &cluster.config().namespace)
    )?;
    let calling = webhooks::among(&inventory).chain(inventory.seen::<Crd>());
    let services: BTreeSet<_> =
        calling.flat_map(|object| webhooks::backends(object)).flatten().collect();

    let slices =
        services.iter().map(|service| Query::of::<EndpointSlice>(service.namespace.as_deref()));
    let addresses = services.iter().map(|key| (Resource::of::<Service>(), key.clone())).collect();
    let kinds = inventory.catalog().lasting().filter_map(|kind| {
        let query = Query::new(kind.resource.clone(), None);
        match namespace {
            Some(name) if kind.namespaced => Some(query.within(name)),
            Some(name) => {
                kind.resource.is::<Namespace>().then(|| query.field("metadata.name", name))
            }
            None => Some(query),
        }
    });
    let kinds = kinds.collect_vec();
    let ((), fetched, lists) = tokio::try_join!(
        inventory.read(cluster, slices.chain([Query::of::<Node>(None)])),
        by_name::fetch(cluster, addresses),
        try_join_all(kinds.into_iter().map(|kind| terminating(cluster, kind))),
    )?;
    let unread = fetched.add_to(&mut inventory)?.into_iter().collect();
    let mut terminating = Vec::new();
    for (query, list) in lists {
        match list {
            Seen::All(objects) => terminating.extend(objects),
            Seen::Unknown(gap) => inventory.record(query, Some(gap)),
        }
    }
    let newest = helm::newest(records.objects()).into_iter();
    let stuck = newest.filter(|record| record.meta.label("status") == Some("uninstalling"));
    let uninstalling =
        stuck.map(|record| (ReleaseName::of_record(record), record.clone())).collect();
    Ok(Health { inventory, unread, terminating, uninstalling })
}

async fn terminating(cluster: &Cluster, query: Query) -> Result<(Query, Seen<Vec<Arc<Object>>>)> {
    let says_more = query.resource.is::<Pod>() || query.resource.is::<Namespace>();
    let query = if says_more { query } else { query.metadata_only() };
    let keep = |object: Object| {
        Ok(Some(object).filter(|object| object.meta.is_terminating()).map(Arc::new))
    };
    let list = inventory::list(cluster, &query, keep).await?;
    Ok((query, list))
}
