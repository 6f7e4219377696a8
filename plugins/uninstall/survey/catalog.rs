//! Where each kind is served.

use std::collections::BTreeMap;
use std::sync::Arc;

use teardown::cluster::{Discovery, Served};
use teardown::object::{Malformed, Object, Resource};

use crate::model::{Definition, Key, is_custom};

#[derive(Clone)]
pub struct Kind {
    pub resource: Resource,
    pub namespaced: bool,
    /// Its objects can be listed and deleted.
    is_stored: bool,
    /// A custom kind with several versions, which a webhook may have to convert.
    may_convert: bool,
}

impl Kind {
    fn of(served: &Served) -> Self {
        let resource = served.resource.clone();
        // Events expire, and Endpoints go with their Service.
        let is_fleeting = matches!(
            (&*resource.group, &*resource.kind),
            ("" | "events.k8s.io", "Event" | "Endpoints")
        );
        let is_stored = served.allows("list") && served.allows("delete") && !is_fleeting;
        Self { resource, namespaced: served.namespaced, is_stored, may_convert: false }
    }
}

#[derive(Default)]
pub struct Catalog {
    pub discovery: Arc<Discovery>,
    /// By group and kind.
    kinds: BTreeMap<(String, String), Kind>,
}

impl Catalog {
    pub fn new(discovery: Arc<Discovery>) -> Self {
        let mut kinds = BTreeMap::<_, Kind>::new();
        for served in &discovery.served {
            let resource = &served.resource;
            kinds
                .entry((resource.group.clone(), resource.kind.clone()))
                .and_modify(|preferred| preferred.may_convert = is_custom(resource))
                .or_insert_with(|| Kind::of(served));
        }
        Self { discovery, kinds }
    }

    /// CRDs are fresher than discovery, and know the version that needs no conversion.
    pub fn define<'a>(
        &mut self,
        crds: impl Iterator<Item = &'a Arc<Object>>,
    ) -> Result<(), Malformed> {
        for crd in crds {
            let definition = Definition::of(crd)?;
            let name = (definition.group.clone(), definition.kind().to_owned());
            self.kinds.remove(&name);
            if let Some(resource) = definition.resource() {
                let namespaced = definition.is_namespaced();
                let kind = Kind { resource, namespaced, is_stored: true, may_convert: false };
                self.kinds.insert(name, kind);
            }
        }
        Ok(())
    }

    /// Whether only its CRD can tell where to look for an object.
    pub fn needs_definition(&self, written: &Key) -> bool {
        self.find(&written.group, &written.kind).is_none_or(|kind| kind.may_convert)
    }

    pub fn may_have_conversions(&self) -> bool {
        self.kinds.values().any(|kind| kind.may_convert)
    }

    /// In whichever version is served. Kinds that left the `extensions` group are followed.
    pub fn find(&self, group: &str, kind: &str) -> Option<&Kind> {
        let successors =
            if group == "extensions" { &["apps", "networking.k8s.io"][..] } else { &[] };
        let mut groups = [group].into_iter().chain(successors.iter().copied());
        groups.find_map(|group| self.kinds.get(&(group.into(), kind.into())))
    }

    /// The key that an object so written has once it is applied in `namespace`.
    pub fn locate(&self, written: &Key, namespace: &str) -> Option<(Resource, Key)> {
        let Kind { resource, namespaced, .. } = self.find(&written.group, &written.kind)?;
        let namespace = namespaced.then(|| written.namespace.as_deref().unwrap_or(namespace));
        let key = Key::new(&resource.group, &resource.kind, namespace, &written.name);
        Some((resource.clone(), key))
    }

    /// Every kind that holds something to remove.
    pub fn stored(&self) -> impl Iterator<Item = &Kind> + Clone {
        self.kinds.values().filter(|kind| kind.is_stored)
    }

    /// The kinds that a Namespace takes along.
    pub fn namespaced(&self) -> impl Iterator<Item = Resource> {
        self.stored().filter(|kind| kind.namespaced).map(|kind| kind.resource.clone())
    }

    /// Whether a kind that is not served never was. Only Kubernetes' own groups have no dot.
    pub fn is_misspelt(&self, written: &Key) -> bool {
        let differs_in_case = |(group, kind): &(String, String)| {
            *group == written.group && kind.eq_ignore_ascii_case(&written.kind)
        };
        (!written.group.contains('.') && written.kind != "PodSecurityPolicy")
            || self.kinds.keys().any(differs_in_case)
    }

    pub fn is_namespaced(&self, resource: &Resource) -> bool {
        self.find(&resource.group, &resource.kind).is_some_and(|kind| kind.namespaced)
    }
}
