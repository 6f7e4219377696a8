//! Reads objects whose names are known, with one request for each kind and namespace.

use std::collections::HashSet;

use anyhow::{Context, Result};
use futures::future::{join_all, try_join_all};
use itertools::Itertools;

use super::{Inventory, Seen, View};
use crate::cluster::{Cluster, Query};
use crate::object::{Key, Object, Resource};

/// Up to this many are fetched one by one, which spares listing a crowded namespace.
const FEW: usize = 2;

pub type Address = (Resource, Key);

#[derive(Default)]
pub struct Fetched {
    pub objects: Vec<Object>,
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

    /// Returns the keys of what we may not read.
    pub fn add_to(self, inventory: &mut Inventory<impl View>) -> Result<Vec<Key>> {
        for object in self.objects {
            inventory.insert(object)?;
        }
        Ok(self.forbidden)
    }
}

/// Those that have been neither read nor ruled out by a list.
pub fn unread<V>(
    inventory: &Inventory<V>,
    addresses: impl IntoIterator<Item = Address>,
) -> Vec<Address> {
    let is_known = |(resource, key): &Address| {
        inventory.gap_in(&Query::new(resource.clone(), key.namespace.as_deref())).is_none()
            || inventory.get(key).is_some_and(|object| object.has_body())
    };
    addresses.into_iter().filter(|address| !is_known(address)).collect()
}

/// What does not exist is left out.
pub async fn fetch(cluster: &Cluster, addresses: Vec<Address>) -> Result<Fetched> {
    fetch_among(cluster, addresses, |query| query).await
}

/// Like [`fetch`], where `narrow` makes each list cheaper.
pub async fn fetch_among(
    cluster: &Cluster,
    addresses: Vec<Address>,
    narrow: impl Fn(Query) -> Query,
) -> Result<Fetched> {
    let groups = addresses.into_iter().unique().into_group_map_by(|(resource, key)| {
        Query::new(resource.clone(), key.namespace.as_deref())
    });
    let parts =
        groups.into_iter().map(|(all, addresses)| fetch_group(cluster, narrow(all), addresses));
    let mut all = Fetched::default();
    try_join_all(parts.collect_vec()).await?.into_iter().for_each(|part| all.extend(part));
    Ok(all)
}

async fn fetch_group(
    cluster: &Cluster,
    query: Query,
    mut addresses: Vec<Address>,
) -> Result<Fetched> {
    if addresses.len() > FEW {
        let names: HashSet<_> = addresses.iter().map(|(_, key)| key.name.as_str()).collect();
        let keep = |object: Object| Ok(Some(object).filter(|object| names.contains(object.name())));
        if let Seen::All(objects) = super::list(cluster, &query, keep).await? {
            let found: HashSet<_> = objects.iter().map(Object::name).collect();
            addresses.retain(|(_, key)| !found.contains(key.name.as_str()));
            return Ok(Fetched { objects, forbidden: Vec::new(), unlisted: addresses });
        }
    }
    one_by_one(cluster, &addresses).await
}

async fn one_by_one(cluster: &Cluster, addresses: &[Address]) -> Result<Fetched> {
    let get = async |(resource, key): &Address| {
        cluster.get(resource, key.namespace.as_deref(), &key.name).await
    };
    let mut fetched = Fetched::default();
    for ((_, key), answer) in addresses.iter().zip(join_all(addresses.iter().map(get)).await) {
        match answer {
            Err(error) if error.is_forbidden() => fetched.forbidden.push(key.clone()),
            answer => {
                let found = answer.with_context(|| format!("cannot read {key}"))?;
                fetched.objects.extend(found);
            }
        }
    }
    Ok(fetched)
}
