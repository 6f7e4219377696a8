//! The part of the cluster that has been read, and the part that could not be.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::join_all;
use http::StatusCode;
use itertools::Itertools;
use k8s_openapi::api::core::v1::Pod;
use teardown::cluster::{ApiError, Cluster, Query};
use teardown::error::Notice;
use teardown::object::{Malformed, Object, Resource, Uid};
use teardown::text;

use super::coverage::Coverage;
use crate::model::{Key, PodState, is_custom};

#[derive(Default)]
pub struct World {
    objects: BTreeMap<Key, Arc<Object>>,
    pods: HashMap<Uid, PodState>,
    asked: HashSet<Query>,
    listed: Coverage,
    gaps: Vec<(Query, ApiError)>,
}

impl World {
    pub async fn of(cluster: &Cluster, queries: impl IntoIterator<Item = Query>) -> Result<Self> {
        let mut world = Self::default();
        world.read(cluster, queries).await?;
        Ok(world)
    }

    /// Lists at once all that is news. What is forbidden, or behind an add-on's broken API, becomes a gap.
    pub async fn read(
        &mut self,
        cluster: &Cluster,
        queries: impl IntoIterator<Item = Query>,
    ) -> Result<()> {
        let queries = queries.into_iter().filter(|query| self.lacks(query)).unique().collect_vec();
        self.asked.extend(queries.iter().cloned());
        let lists = join_all(queries.iter().map(|query| cluster.list_map(query, digest))).await;
        for (query, list) in queries.into_iter().zip(lists) {
            match list {
                Ok(list) => list.into_iter().for_each(|(object, pod)| self.store(object, pod)),
                Err(error) if error.is_unserved() => {}
                Err(error) if is_gap(&query, &error) => {
                    self.gaps.push((query, error));
                    continue;
                }
                Err(error) => return Err(error).with_context(|| format!("cannot list {query}")),
            }
            self.note_listed(&query);
        }
        Ok(())
    }

    /// Asks again in `namespaces` for what was forbidden cluster-wide.
    pub async fn narrow(
        &mut self,
        cluster: &Cluster,
        namespaces: &BTreeSet<String>,
        is_namespaced: impl Fn(&Resource) -> bool,
    ) -> Result<()> {
        let refused = self.gaps.iter().filter(|(query, error)| {
            error.is_forbidden() && query.namespace.is_none() && is_namespaced(&query.resource)
        });
        let narrowed = refused.cartesian_product(namespaces).map(|((query, _), namespace)| {
            let mut query = query.clone();
            query.namespace = Some(namespace.clone());
            query
        });
        self.read(cluster, narrowed.collect_vec()).await
    }

    pub fn note_listed(&mut self, query: &Query) {
        self.listed.add(query);
    }

    /// Whether it has been neither asked nor answered by a wider list.
    pub fn lacks(&self, query: &Query) -> bool {
        !self.asked.contains(query) && !self.listed.answers(query)
    }

    pub fn insert(&mut self, object: Arc<Object>) {
        let pod = object.is::<Pod>().then(|| PodState::of(&object).ok()).flatten();
        self.store(object, pod);
    }

    fn store(&mut self, object: Arc<Object>, pod: Option<PodState>) {
        self.pods.extend(pod.map(|pod| (object.uid().clone(), pod)));
        let known = self.objects.entry(Key::of(&object)).or_insert(object.clone());
        if known.uid() != object.uid() || !known.has_body() {
            *known = object;
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Object>> + Clone {
        self.objects.values()
    }

    pub fn get(&self, key: &Key) -> Option<&Arc<Object>> {
        self.objects.get(key)
    }

    pub fn of_kind(&self, group: &str, kind: &str) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        let (first, next) = (Key::new(group, kind, None, ""), format!("{kind}\0"));
        self.objects.range(first..Key::new(group, &next, None, "")).map(|(_, object)| object)
    }

    pub fn every<K: k8s_openapi::Resource>(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.of_kind(K::GROUP, K::KIND)
    }

    pub fn pods(&self) -> impl Iterator<Item = (&Arc<Object>, &PodState)> {
        self.every::<Pod>().filter_map(|pod| Some((pod, self.pod(pod)?)))
    }

    pub fn pod(&self, pod: &Object) -> Option<&PodState> {
        self.pods.get(pod.uid())
    }

    /// Whether every object of this kind in `namespace`, or in the cluster, was seen.
    pub fn covers(&self, resource: &Resource, namespace: Option<&str>) -> bool {
        self.listed.includes(resource, namespace)
    }

    /// Like [`Self::covers`], with more than their metadata.
    pub fn has_whole(&self, resource: &Resource, namespace: Option<&str>) -> bool {
        self.listed.answers(&Query::new(resource.clone(), namespace))
    }

    pub fn is_whole(&self) -> bool {
        self.gaps.is_empty()
    }

    /// For callers that cannot do with less than they asked for.
    pub fn whole(self) -> Result<Self> {
        match self.gaps.first() {
            Some((query, error)) => Err(error.clone()).context(format!("cannot list {query}")),
            None => Ok(self),
        }
    }

    /// States the checks that could not be made.
    pub fn warnings(&self) -> Vec<Notice> {
        let (forbidden, broken): (Vec<_>, Vec<_>) =
            self.gaps.iter().partition(|(_, error)| error.is_forbidden());
        let scoped = |query: &Query| match query.namespace {
            Some(_) => query.to_string(),
            None => format!("all {query}"),
        };
        let names = text::some_of(forbidden.iter().map(|(query, _)| scoped(query)).unique());
        let forbidden = (!forbidden.is_empty())
            .then(|| format!("you may not list {names}, so those were not checked"));
        let broken = broken.iter().map(|(query, error)| format!("cannot list {query}: {error}"));
        forbidden.into_iter().chain(broken).map(Notice::new).collect()
    }
}

type Digest = (Arc<Object>, Option<PodState>);

fn digest(object: Object) -> Result<Option<Digest>, Malformed> {
    let pod =
        (object.is::<Pod>() && object.has_body()).then(|| PodState::of(&object)).transpose()?;
    // A controller's pods are never backed up, and are most of a large cluster.
    let brief = pod.is_some() && object.meta.controller().is_some();
    Ok(Some((if brief { object.without_body() } else { object }.into(), pod)))
}

fn is_gap(query: &Query, error: &ApiError) -> bool {
    let broken = [StatusCode::INTERNAL_SERVER_ERROR, StatusCode::SERVICE_UNAVAILABLE];
    error.is_forbidden()
        || (is_custom(&query.resource) && broken.into_iter().any(|code| error.has_code(code)))
}
