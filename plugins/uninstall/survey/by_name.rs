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

#[derive(Default)]
pub struct Fetched {
    pub objects: Vec<Arc<Object>>,
    pub forbidden: Vec<Key>,
}

/// What does not exist is left out.
pub async fn fetch(
    cluster: &Cluster,
    wanted: impl IntoIterator<Item = (Resource, Key)>,
) -> Result<Fetched> {
    let groups = wanted.into_iter().unique().into_group_map_by(|(resource, key)| {
        Query::new(resource.clone(), key.namespace.as_deref())
    });
    let parts = groups.iter().map(|(query, wanted)| fetch_group(cluster, query, wanted));
    let mut all = Fetched::default();
    for part in try_join_all(parts).await? {
        all.objects.extend(part.objects);
        all.forbidden.extend(part.forbidden);
    }
    Ok(all)
}

async fn fetch_group(
    cluster: &Cluster,
    query: &Query,
    wanted: &[(Resource, Key)],
) -> Result<Fetched> {
    if wanted.len() > FEW {
        let names: HashSet<_> = wanted.iter().map(|(_, key)| key.name.as_str()).collect();
        let keep = |object: Object| Ok(names.contains(object.name()).then(|| Arc::new(object)));
        match cluster.list_map(query, keep).await {
            Ok(objects) => return Ok(Fetched { objects, forbidden: Vec::new() }),
            Err(error) if error.is_forbidden() || error.is_unserved() => {}
            Err(error) => return Err(error).with_context(|| format!("cannot list {query}")),
        }
    }
    let get = async |(resource, key): &(Resource, Key)| {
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
