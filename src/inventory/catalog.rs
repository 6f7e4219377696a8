//! Where each kind is served.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::cluster::{Discovery, Served};
use crate::object::{Definition, Key, Malformed, Object, Resource, stored_as};

#[derive(Clone)]
pub struct StoredKind {
    pub resource: Resource,
    pub namespaced: bool,
    /// A custom kind with several versions, which a webhook may have to convert.
    pub may_convert: bool,
    /// Its objects can be listed and deleted, and last.
    is_lasting: bool,
}

impl StoredKind {
    fn of(served: &Served) -> Self {
        let resource = served.resource.clone();
        // Events expire, and Endpoints go with their Service.
        let is_fleeting = matches!(
            (&*resource.group, &*resource.kind),
            ("" | "events.k8s.io", "Event" | "Endpoints")
        );
        let is_lasting = served.allows("list") && served.allows("delete") && !is_fleeting;
        Self { resource, namespaced: served.namespaced, is_lasting, may_convert: false }
    }
}

#[derive(Clone, Default)]
pub struct Catalog {
    pub discovery: Arc<Discovery>,
    /// By group and kind. An alias has no entry of its own.
    kinds: BTreeMap<(String, String), StoredKind>,
    /// By the name of the CRD, as its schema makes it slow to parse again.
    definitions: BTreeMap<String, Definition>,
    is_openshift: bool,
}

impl Catalog {
    pub fn new(discovery: Arc<Discovery>) -> Self {
        let mut kinds = BTreeMap::<_, StoredKind>::new();
        for served in &discovery.served {
            let (group, kind) = (&*served.resource.group, &*served.resource.kind);
            if stored_as(group, kind) == (group, kind) {
                kinds
                    .entry((group.into(), kind.into()))
                    .and_modify(|preferred| preferred.may_convert = served.resource.is_custom())
                    .or_insert_with(|| StoredKind::of(served));
            }
        }
        let is_openshift =
            discovery.served.iter().any(|served| served.resource.group.ends_with(".openshift.io"));
        Self { discovery, kinds, definitions: BTreeMap::new(), is_openshift }
    }

    /// A CRD is fresher than discovery, and knows the version that needs no conversion.
    pub(super) fn define(&mut self, crd: &Object) -> Result<(), Malformed> {
        let definition = Definition::of(crd)?;
        let (group, kind) = (&*definition.group, definition.kind());
        self.kinds.remove(&(group.into(), kind.into()));
        if let Some(resource) = definition.resource()
            && stored_as(group, kind) == (group, kind)
        {
            let namespaced = definition.is_namespaced();
            let stored = StoredKind { resource, namespaced, is_lasting: true, may_convert: false };
            self.kinds.insert((group.into(), kind.into()), stored);
        }
        self.definitions.insert(crd.name().into(), definition);
        Ok(())
    }

    /// None if only the CRD's metadata has been read.
    pub fn definition(&self, crd: &Object) -> Option<Definition> {
        self.definitions.get(crd.name()).cloned().or_else(|| Definition::of(crd).ok())
    }

    /// The kinds that are served now. Those that still are keep the version that was chosen here.
    pub(crate) fn renewed(&self, discovery: Arc<Discovery>) -> Self {
        let mut renewed = Self::new(discovery);
        for (name, kind) in &mut renewed.kinds {
            if let Some(known) = self.kinds.get(name) {
                kind.clone_from(known);
            }
        }
        renewed
    }

    pub fn is_openshift(&self) -> bool {
        self.is_openshift
    }

    /// In whichever version is served. An alias leads to the kind behind it.
    pub fn find(&self, group: &str, kind: &str) -> Option<&StoredKind> {
        let (group, kind) = stored_as(group, kind);
        self.kinds.get(&(group.into(), kind.into()))
    }

    /// The key that an object so written has once it is applied in `namespace`.
    pub fn locate(&self, written: &Key, namespace: &str) -> Option<(Resource, Key)> {
        let StoredKind { resource, namespaced, .. } = self.find(&written.group, &written.kind)?;
        let namespace =
            if *namespaced { written.namespace.as_deref().or(Some(namespace)) } else { None };
        let key = Key::new(&resource.group, &resource.kind, namespace, &written.name);
        Some((resource.clone(), key))
    }

    pub fn kinds(&self) -> impl Iterator<Item = &StoredKind> + Clone {
        self.kinds.values()
    }

    /// Every kind that holds something to remove.
    pub fn lasting(&self) -> impl Iterator<Item = &StoredKind> + Clone {
        self.kinds().filter(|kind| kind.is_lasting)
    }

    /// The kinds that a Namespace takes along.
    pub fn namespaced(&self) -> impl Iterator<Item = &Resource> + Clone {
        self.lasting().filter(|kind| kind.namespaced).map(|kind| &kind.resource)
    }

    pub fn is_namespaced(&self, resource: &Resource) -> bool {
        self.find(&resource.group, &resource.kind).is_some_and(|kind| kind.namespaced)
    }
}
