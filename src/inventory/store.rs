//! The objects that were read, by key, by UID and by owner.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use parking_lot::Mutex;

use super::cascade::USUAL_DEPENDENTS;
use super::catalog::Catalog;
use super::coverage::{Coverage, owned};
use super::seen::{Cause, Gap, Seen};
use crate::cluster::{Detail, Query};
use crate::error::Notice;
use crate::object::{Crd, Key, Malformed, Object, Owner, Resource, Uid};
use crate::text;

/// What a plugin works out about an object as it arrives, so that most bodies can be dropped.
pub trait View: Sized {
    /// Is given whole objects only. Returns as much of the object as must be kept.
    fn of(object: Object) -> Result<(Arc<Object>, Option<Self>), Malformed>;
}

impl View for () {
    fn of(object: Object) -> Result<(Arc<Object>, Option<Self>), Malformed> {
        Ok((object.into(), None))
    }
}

/// The part of a cluster that has been read, and the part that could not be.
pub struct Inventory<V = ()> {
    pub(super) catalog: Arc<Catalog>,
    pub(super) coverage: Coverage,
    by_key: BTreeMap<Key, Arc<Object>>,
    by_uid: HashMap<Uid, Arc<Object>>,
    views: HashMap<Uid, Box<V>>,
    dependents: HashMap<Uid, Vec<Arc<Object>>>,
    /// Every cascade asks, so [`Self::gaps_among_dependents`] keeps its answers until the next read.
    gaps_by_namespace: Mutex<HashMap<Option<String>, Arc<[Gap]>>>,
}

/// Where a chain of owners ends.
pub struct Top<'a> {
    /// The highest object of the chain that the inventory holds.
    pub object: &'a Arc<Object>,
    /// Its owner, if it has one: either gone, or not listed.
    pub beyond: Option<&'a Owner>,
}

impl<V> Default for Inventory<V> {
    fn default() -> Self {
        Self::new(Catalog::default())
    }
}

impl<V: View> Inventory<V> {
    /// A cluster that holds these objects and no others, as a planner's test describes it.
    pub fn complete(
        catalog: Catalog,
        objects: impl IntoIterator<Item = Object>,
    ) -> Result<Self, Malformed> {
        let mut inventory = Self::new(catalog);
        inventory.coverage.is_complete = true;
        for object in objects {
            inventory.insert(object)?;
        }
        Ok(inventory)
    }

    /// Adds an object that was read by its name, or by another inventory.
    pub fn insert(&mut self, object: Object) -> Result<Arc<Object>, Malformed> {
        let (object, view) = Self::digest(object)?;
        self.store(object, view)
    }

    pub(super) fn digest(object: Object) -> Result<(Arc<Object>, Option<Box<V>>), Malformed> {
        if !object.has_body() {
            return Ok((object.into(), None));
        }
        V::of(object).map(|(object, view)| (object, view.map(Box::new)))
    }
}

impl<V> Inventory<V> {
    pub fn new(catalog: Catalog) -> Self {
        Self {
            catalog: catalog.into(),
            coverage: Coverage::default(),
            by_key: BTreeMap::new(),
            by_uid: HashMap::new(),
            views: HashMap::new(),
            dependents: HashMap::new(),
            gaps_by_namespace: Mutex::default(),
        }
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// For an inventory that began to read while discovery was under way.
    pub fn set_catalog(&mut self, mut catalog: Catalog) -> Result<(), Malformed> {
        self.seen::<Crd>().filter(|crd| crd.has_body()).try_for_each(|crd| catalog.define(crd))?;
        self.catalog = catalog.into();
        self.gaps_by_namespace.get_mut().clear();
        Ok(())
    }

    /// Records how a list ended.
    pub fn record(&mut self, query: Query, gap: Option<Gap>) {
        self.coverage.add(query, gap);
        self.gaps_by_namespace.get_mut().clear();
    }

    /// Returns the object as it is held. A copy that tells more stays.
    pub(super) fn store(
        &mut self,
        object: Arc<Object>,
        view: Option<Box<V>>,
    ) -> Result<Arc<Object>, Malformed> {
        let key = Key::of(&object);
        if let Some(known) = self.by_key.get(&key).cloned() {
            let tells_more = known.has_body() || self.views.contains_key(known.uid());
            if known.uid() == object.uid() && tells_more {
                return Ok(known);
            }
            self.forget(&known);
        }
        if object.is::<Crd>() && object.has_body() {
            Arc::make_mut(&mut self.catalog).define(&object)?;
            self.gaps_by_namespace.get_mut().clear();
        }
        self.by_key.insert(key, object.clone());
        // Some APIs show one object in two groups, and it goes only once.
        if !self.by_uid.contains_key(object.uid()) {
            self.by_uid.insert(object.uid().clone(), object.clone());
            for owner in &object.meta.owner_references {
                self.dependents.entry(owner.uid.clone()).or_default().push(object.clone());
            }
        }
        self.views.extend(view.map(|view| (object.uid().clone(), view)));
        Ok(object)
    }

    /// As the cluster will be once these have gone.
    pub fn forget_all(&mut self, is_gone: impl Fn(&Uid) -> bool) {
        let gone: Vec<_> = self.by_key.extract_if(.., |_, object| is_gone(object.uid())).collect();
        gone.iter().for_each(|(_, object)| self.forget(object));
    }

    fn forget(&mut self, object: &Object) {
        self.by_uid.remove(object.uid());
        self.views.remove(object.uid());
        for owner in &object.meta.owner_references {
            let siblings = self.dependents.entry(owner.uid.clone()).or_default();
            siblings.retain(|sibling| sibling.uid() != object.uid());
        }
    }

    /// Every object of a kind in `namespace`, or in the cluster.
    pub fn of(&self, resource: &Resource, namespace: Option<&str>) -> Seen<Vec<&Arc<Object>>> {
        let is_there =
            |object: &&Arc<Object>| namespace.is_none() || object.namespace() == namespace;
        match self.gap(resource, namespace) {
            Some(gap) => Seen::Unknown(gap),
            None => {
                Seen::All(self.seen_of(&resource.group, &resource.kind).filter(is_there).collect())
            }
        }
    }

    /// Why [`Self::of`] is unknown, if it is.
    pub fn gap(&self, resource: &Resource, namespace: Option<&str>) -> Option<Gap> {
        self.gap_in(&Query::new(resource.clone(), namespace).metadata_only())
    }

    /// Like [`Self::gap`], for a kind that may not be installed.
    pub fn gap_in_kind(&self, group: &str, kind: &str, namespace: Option<&str>) -> Option<Gap> {
        match self.catalog.find(group, kind) {
            Some(kind) => self.gap(&kind.resource, namespace),
            None if self.catalog.discovery.is_failing(group) => {
                Some(Gap::in_group(group, namespace))
            }
            None => None,
        }
    }

    /// None if all that `query` asks for has been read, in its detail.
    pub fn gap_in(&self, query: &Query) -> Option<Gap> {
        self.coverage.gap(query)
    }

    /// Where the usual dependents of an owner in `namespace` may hide, and what the survey forgot.
    /// Those of an owner without a namespace may be anywhere.
    pub(super) fn gaps_among_dependents(&self, namespace: Option<&str>) -> Arc<[Gap]> {
        let find = || {
            let kinds =
                self.catalog.lasting().filter(|kind| kind.namespaced || namespace.is_none());
            let gap = |kind| self.gap_in(&owned(kind, namespace));
            let mut gaps = kinds.filter_map(|kind| gap(&kind.resource));
            let forgotten = gaps.find(|gap| gap.cause == Cause::NotRead);
            USUAL_DEPENDENTS.iter().filter_map(gap).chain(forgotten).collect()
        };
        self.gaps_by_namespace.lock().entry(namespace.map(Into::into)).or_insert_with(find).clone()
    }

    /// Every list that failed, in a fixed order. The search for dependents asks for every kind,
    /// and a [cascade](Self::cascade) says which of its gaps matter, so those are left out.
    pub fn gaps(&self) -> Vec<&Gap> {
        let failures = self.coverage.failures();
        let wanted = failures.filter(|(query, _)| query.detail != Detail::OwnedMetadata);
        wanted.map(|(_, gap)| gap).sorted().dedup().collect()
    }

    /// For callers that cannot do with less than they asked for.
    pub fn require_all(&self) -> Result<(), Gap> {
        self.gaps().first().map_or(Ok(()), |gap| Err((*gap).clone()))
    }

    /// States the checks that could not be made.
    pub fn warnings(&self) -> Vec<Notice> {
        let (forbidden, failed): (Vec<_>, Vec<_>) =
            self.gaps().into_iter().partition(|gap| gap.is_forbidden());
        let mut warnings = failed.iter().map(|gap| Notice::new(gap.to_string())).collect_vec();
        if !forbidden.is_empty() {
            let names = text::some_of(forbidden.iter().map(|gap| match gap.namespace {
                Some(_) => gap.objects(),
                None => format!("all {}", gap.resource),
            }));
            warnings
                .push(Notice::new(format!("you may not list {names}, so those were not checked")));
        }
        warnings
    }

    /// All that was read. What is missing from it may exist all the same.
    pub fn objects(&self) -> impl Iterator<Item = &Arc<Object>> + Clone {
        self.by_key.values()
    }

    /// Those objects of a kind that were read. To conclude that there is none, ask [`Self::of`].
    pub fn seen_of(
        &self,
        group: &str,
        kind: &str,
    ) -> impl Iterator<Item = &Arc<Object>> + Clone + use<'_, V> {
        let first = Key::new(group, kind, None, "");
        let past_the_last = Key { kind: format!("{}\0", first.kind), ..first.clone() };
        self.by_key.range(first..past_the_last).map(|(_, object)| object)
    }

    /// [`Self::seen_of`] for a built-in kind.
    pub fn seen<K: k8s_openapi::Resource>(&self) -> impl Iterator<Item = &Arc<Object>> + Clone {
        self.seen_of(K::GROUP, K::KIND)
    }

    pub fn get(&self, key: &Key) -> Option<&Arc<Object>> {
        self.by_key.get(key)
    }

    pub fn by_uid(&self, uid: &Uid) -> Option<&Arc<Object>> {
        self.by_uid.get(uid)
    }

    pub fn view(&self, object: &Object) -> Option<&V> {
        self.views.get(object.uid()).map(Box::as_ref)
    }

    /// See [`Object::is_incidental`].
    pub fn is_incidental(&self, object: &Object) -> bool {
        object.is_incidental(self.catalog.is_openshift())
    }

    /// What names `owner` among its owners. What would go with it is for a [cascade](Self::cascade) to say.
    pub fn dependents(&self, owner: &Uid) -> &[Arc<Object>] {
        self.dependents.get(owner).map_or(&[], Vec::as_slice)
    }

    /// Its [owner](crate::object::Meta::owner), that one's, and so on, as far as they were read.
    pub fn owners_above<'a>(&'a self, object: &'a Object) -> impl Iterator<Item = &'a Arc<Object>> {
        let owner = |object: &Object| self.by_uid(&object.meta.owner()?.uid);
        // Owner references can form a cycle.
        let mut met = HashSet::from([object.uid()]);
        std::iter::successors(owner(object), move |object| owner(object))
            .take_while(move |owner| met.insert(owner.uid()))
    }

    pub fn top<'a>(&'a self, object: &'a Arc<Object>) -> Top<'a> {
        let object = self.owners_above(object).last().unwrap_or(object);
        Top { object, beyond: object.meta.owner() }
    }

    /// Whether an owner of `dependent` would have been read if it still existed, and was not.
    pub fn is_gone(&self, owner: &Owner, dependent: &Object) -> bool {
        self.by_uid(&owner.uid).is_none()
            && self
                .catalog
                .find(owner.group(), &owner.kind)
                .is_some_and(|kind| self.gap(&kind.resource, dependent.namespace()).is_none())
    }
}
