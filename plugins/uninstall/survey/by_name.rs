//! Reads objects whose names are known, with one request for each kind and namespace.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::{join_all, try_join_all};
use itertools::Itertools;
use teardown::cluster::{Cluster, Query};
use teardown::object::{Object, Resource};

use crate::model::Key;

/// Up to this many are fetched one by one, which spares listing a crowded namespace.
const FEW: usize = 2;

pub type Address = (Resource, Key);

#[derive(Default)]
pub struct Fetched {
    pub objects: Vec<Arc<Object>>,
    pub forbidden: Vec<Key>,
    /// What a list did not have. If that list was narrowed, it may exist all the same.
    pub unlisted: Vec<Address>,
}

impl Fetched {
    pub fn extend(&mut self, other: Self) {
        self.objects.extend(other.objects);
        self.forbidden.extend(other.forbidden);
        self.unlisted.extend(other.unlisted);
    }
}

/// What does not exist is left out.
pub async fn fetch(cluster: &Cluster, wanted: Vec<Address>) -> Result<Fetched> {
    fetch_among(cluster, wanted, |query| query).await
}

/// Like [`fetch`], where `narrow` makes each list cheaper.
pub async fn fetch_among(
    cluster: &Cluster,
    wanted: Vec<Address>,
    narrow: impl Fn(Query) -> Query,
) -> Result<Fetched> {
    let groups = wanted.into_iter().unique().into_group_map_by(|(resource, key)| {
        Query::new(resource.clone(), key.namespace.as_deref())
    });
    let parts = groups.into_iter().map(|(all, wanted)| fetch_group(cluster, narrow(all), wanted));
    let mut all = Fetched::default();
    try_join_all(parts.collect_vec()).await?.into_iter().for_each(|part| all.extend(part));
    Ok(all)
}

async fn fetch_group(cluster: &Cluster, query: Query, mut wanted: Vec<Address>) -> Result<Fetched> {
    if wanted.len() > FEW {
        let names: HashSet<_> = wanted.iter().map(|(_, key)| key.name.as_str()).collect();
        let keep = |object: Object| Ok(names.contains(object.name()).then(|| Arc::new(object)));
        match cluster.list_map(&query, keep).await {
            Ok(objects) => {
                let found: HashSet<_> = objects.iter().map(|object| object.name()).collect();
                wanted.retain(|(_, key)| !found.contains(key.name.as_str()));
                return Ok(Fetched { objects, forbidden: Vec::new(), unlisted: wanted });
            }
            Err(error) if error.is_forbidden() || error.is_unserved() => {}
            Err(error) => return Err(error).with_context(|| format!("cannot list {query}")),
        }
    }
    one_by_one(cluster, &wanted).await
}

async fn one_by_one(cluster: &Cluster, wanted: &[Address]) -> Result<Fetched> {
    let get = async |(resource, key): &Address| {
        cluster.get(resource, key.namespace.as_deref(), &key.name).await
    };
    let mut fetched = Fetched::default();
    for ((_, key), answer) in wanted.iter().zip(join_all(wanted.iter().map(get)).await) {
        match answer {
            Err(error) if error.is_forbidden() => fetched.forbidden.push(key.clone()),
            answer => {
                let found = answer.with_context(|| format!("cannot read {key}"))?;
                fetched.objects.extend(found.map(Arc::new));
            }
        }
    }
    Ok(fetched)
}
