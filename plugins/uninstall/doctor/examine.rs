//! Reads what the doctor looks at.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use futures::future::join_all;
use itertools::Itertools;
use k8s_openapi::api::core::v1::{Namespace, Node, Pod, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use teardown::cluster::{Cluster, Query};
use teardown::error::Notice;
use teardown::object::{Object, Resource};
use teardown::text;

use crate::model::{Crd, Key, callers};
use crate::survey::{self, World, by_name, releases};

pub struct Examination {
    /// What calls Services, those Services with their endpoints, and the nodes.
    pub world: World,
    /// Services that we may not read, and so must not take for missing.
    pub unread: BTreeSet<Key>,
    pub terminating: Vec<Arc<Object>>,
    pub records: World,
    pub warnings: Vec<Notice>,
}

pub async fn examine(cluster: &Cluster) -> Result<Examination> {
    let home = &cluster.config().namespace;
    let ((catalog, mut world), records) = tokio::try_join!(
        survey::outline(cluster, Some(Query::of::<Crd>(None))),
        releases::current(cluster, None, home)
    )?;
    let calling = world.all().filter(|object| callers::is_caller(object) || object.is::<Crd>());
    let backends: Vec<_> =
        calling.map(|caller| callers::backends(caller)).flatten_ok().try_collect()?;
    let services: BTreeSet<_> = backends.into_iter().flatten().collect();

    let slices = services.iter().map(|it| Query::of::<EndpointSlice>(it.namespace.as_deref()));
    let wanted = services.iter().map(|key| (Resource::of::<Service>(), key.clone())).collect();
    let kinds = catalog.stored().map(|kind| kind.resource.clone()).collect_vec();
    let ((), fetched, (terminating, unlisted)) = tokio::try_join!(
        world.read(cluster, slices.chain([Query::of::<Node>(None)])),
        by_name::fetch(cluster, wanted),
        terminating(cluster, &kinds),
    )?;
    fetched.objects.into_iter().for_each(|service| world.insert(service));
    let warnings = [world.warnings(), records.warnings(), unlisted].concat();
    Ok(Examination {
        world,
        unread: fetched.forbidden.into_iter().collect(),
        terminating,
        records,
        warnings,
    })
}

/// Also returns a warning about the kinds that could not be listed.
async fn terminating(
    cluster: &Cluster,
    kinds: &[Resource],
) -> Result<(Vec<Arc<Object>>, Vec<Notice>)> {
    let lists = kinds.iter().map(async |kind| {
        let query = Query::new(kind.clone(), None);
        let says_more = kind.is::<Pod>() || kind.is::<Namespace>();
        let query = if says_more { query } else { query.metadata_only() };
        cluster.list_map(&query, |it| Ok(it.meta.is_terminating().then(|| Arc::new(it)))).await
    });
    let (mut found, mut unlisted) = (Vec::new(), Vec::new());
    for (kind, list) in kinds.iter().zip(join_all(lists).await) {
        match list {
            Err(error) if error.is_unserved() => {}
            Err(error) if error.refusal().is_some() => unlisted.push(kind),
            list => found.extend(list?),
        }
    }
    let message = format!("cannot list {}, so those were not checked", text::some_of(&unlisted));
    Ok((found, (!unlisted.is_empty()).then(|| Notice::new(message)).into_iter().collect()))
}
