//! Fills an inventory: concurrently, and each list once.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use futures::future::try_join_all;
use itertools::Itertools;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::discovery::v1::EndpointSlice;

use super::coverage::{owned, without_overlaps};
use super::seen::{self, Seen};
use super::store::{Inventory, View};
use crate::cluster::{Cluster, Detail, Query};
use crate::object::{Crd, Object, marks};

/// Beyond this many, one list of each kind for the whole cluster is cheaper.
const FEW_NAMESPACES: usize = 3;

impl<V: View> Inventory<V> {
    /// A new inventory of these lists alone.
    pub async fn listing(
        cluster: &Cluster,
        queries: impl IntoIterator<Item = Query>,
    ) -> Result<Self> {
        let mut inventory = Self::default();
        inventory.read(cluster, queries).await?;
        Ok(inventory)
    }

    /// Lists at once all that is news. See [`seen::list`] for what becomes a gap.
    pub async fn read(
        &mut self,
        cluster: &Cluster,
        queries: impl IntoIterator<Item = Query>,
    ) -> Result<()> {
        let queries = queries.into_iter().filter(|query| self.coverage.lacks(query)).collect();
        let queries = without_overlaps(queries);
        let lists = queries.iter().map(|query| {
            seen::list(cluster, query, |object| {
                if query.detail == Detail::OwnedMetadata && !is_notable_dependent(&object) {
                    return Ok(None);
                }
                Self::digest(object).map(Some)
            })
        });
        let lists = try_join_all(lists.collect_vec()).await?;
        for (query, list) in queries.into_iter().zip(lists) {
            self.record(query, list.gap().cloned());
            if let Seen::All(objects) = list {
                for (object, view) in objects {
                    self.store(object, view)?;
                }
            }
        }
        Ok(())
    }

    /// Asks again in `namespaces` for what was forbidden cluster-wide.
    pub async fn narrow(&mut self, cluster: &Cluster, namespaces: &BTreeSet<String>) -> Result<()> {
        let refused = self.coverage.failures().filter(|(query, gap)| {
            gap.is_forbidden()
                && query.namespace.is_none()
                && self.catalog.is_namespaced(&query.resource)
        });
        let narrowed = refused.cartesian_product(namespaces);
        let narrowed = narrowed.map(|((query, _), namespace)| query.clone().within(namespace));
        self.read(cluster, narrowed.collect_vec()).await
    }

    /// Reads all that the [cascade](Self::cascade) of `roots` rests on. What is found may hold or
    /// own more, so it goes on until nothing is new.
    pub async fn read_cascade(&mut self, cluster: &Cluster, roots: &[Arc<Object>]) -> Result<()> {
        loop {
            let cascade = self.cascade(roots);
            let objects = || cascade.objects().chain(cascade.shared());
            let places: BTreeSet<_> = objects().map(|object| object.namespace()).collect();
            let mut queries = self.queries_for_dependents(places.iter().copied());
            for container in objects().filter(|object| object.resource.is_container()) {
                queries.extend(self.queries_for_contents(container));
            }
            queries.retain(|query| self.coverage.lacks(query));
            if queries.is_empty() {
                let namespaces = places.into_iter().flatten().map(Into::into).collect();
                let known = self.objects().count();
                self.narrow(cluster, &namespaces).await?;
                if self.objects().count() == known {
                    return Ok(());
                }
            }
            self.read(cluster, queries).await?;
        }
    }
}

impl<V> Inventory<V> {
    /// The lists that find the dependents of owners in these namespaces, None being an owner
    /// without one. Any kind may have an owner, and the server cannot select by it.
    pub fn queries_for_dependents<'a>(
        &self,
        namespaces: impl IntoIterator<Item = Option<&'a str>>,
    ) -> Vec<Query> {
        let namespaces: BTreeSet<_> = namespaces.into_iter().collect();
        if namespaces.contains(&None) {
            self.catalog.lasting().map(|kind| owned(&kind.resource, None)).collect()
        } else if namespaces.len() > FEW_NAMESPACES {
            self.queries_for_namespaced_dependents(None)
        } else {
            let lists = |namespace| self.queries_for_namespaced_dependents(namespace);
            namespaces.into_iter().flat_map(lists).collect()
        }
    }

    /// The same for owners in `namespace`, or in any.
    pub fn queries_for_namespaced_dependents(&self, namespace: Option<&str>) -> Vec<Query> {
        self.catalog.namespaced().map(|kind| owned(kind, namespace)).collect()
    }

    /// The lists of what a Namespace or a CRD holds.
    pub fn queries_for_contents(&self, container: &Object) -> Vec<Query> {
        if container.is::<Namespace>() {
            let inside = Some(container.name());
            return self
                .catalog
                .namespaced()
                .map(|kind| Query::new(kind.clone(), inside))
                .collect();
        }
        match self.catalog.definition(container) {
            Some(definition) => {
                Vec::from_iter(definition.resource().map(|kind| Query::new(kind, None)))
            }
            None => vec![Query::of::<Crd>(None)],
        }
    }
}

/// A Service's slices are as much a part of it as its Endpoints are, and come in thousands.
fn is_notable_dependent(object: &Object) -> bool {
    let is_slice = object.is::<EndpointSlice>() && object.meta.controller().is_some();
    object.meta.owner().is_some() && (!is_slice || marks::is_kept(&object.meta))
}
