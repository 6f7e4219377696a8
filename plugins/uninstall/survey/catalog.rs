//! Where each kind is served.

use std::collections::HashMap;
use std::sync::Arc;

use teardown::cluster::Discovery;
use teardown::object::{Malformed, Object, Resource};

use crate::model::{Definition, Key, finalizers};

#[derive(Clone)]
pub struct Kind {
    pub resource: Resource,
    pub namespaced: bool,
}

#[derive(Default)]
pub struct Catalog {
    pub discovery: Arc<Discovery>,
    /// By group and kind. Fresher than discovery, and they know the storage version.
    definitions: HashMap<(String, String), Definition>,
}

impl Catalog {
    pub fn new<'a>(
        discovery: Arc<Discovery>,
        crds: impl Iterator<Item = &'a Arc<Object>>,
    ) -> Result<Self, Malformed> {
        let named = |it: Definition| ((it.group.clone(), it.kind().to_owned()), it);
        let definitions =
            crds.map(|crd| Definition::of(crd).map(named)).collect::<Result<_, _>>()?;
        Ok(Self { discovery, definitions })
    }

    /// In whichever version is served. Kinds that left the `extensions` group are followed.
    pub fn find(&self, group: &str, kind: &str) -> Option<Kind> {
        if let Some(definition) = self.definitions.get(&(group.into(), kind.into())) {
            let namespaced = definition.is_namespaced();
            return Some(Kind { resource: definition.resource()?, namespaced });
        }
        let successors =
            if group == "extensions" { &["apps", "networking.k8s.io"][..] } else { &[] };
        let mut groups = [group].into_iter().chain(successors.iter().copied());
        let served = groups.find_map(|group| self.discovery.find(group, kind))?;
        Some(Kind { resource: served.resource.clone(), namespaced: served.namespaced })
    }

    /// The key that an object so written has once it is applied in `namespace`.
    pub fn locate(&self, written: &Key, namespace: &str) -> Option<(Resource, Key)> {
        let Kind { resource, namespaced } = self.find(&written.group, &written.kind)?;
        let namespace = namespaced.then(|| written.namespace.as_deref().unwrap_or(namespace));
        let key = Key::new(&resource.group, &resource.kind, namespace, &written.name);
        Some((resource, key))
    }

    /// Every kind that holds something to remove. Events expire, and Endpoints go with their Service.
    pub fn stored(&self) -> Vec<Kind> {
        let served = self.discovery.kinds().filter(|it| it.allows("list") && it.allows("delete"));
        let names = served
            .map(|served| (served.resource.group.as_str(), served.resource.kind.as_str()))
            .filter(|name| !matches!(name, ("" | "events.k8s.io", "Event" | "Endpoints")))
            .chain(self.definitions.keys().map(|(group, kind)| (group.as_str(), kind.as_str())));
        let names = itertools::Itertools::unique(names);
        names.filter_map(|(group, kind)| self.find(group, kind)).collect()
    }

    /// Whether a kind that is not served never was. Only Kubernetes' own groups have no dot.
    pub fn is_misspelt(&self, written: &Key) -> bool {
        let mut siblings =
            self.discovery.served.iter().filter(|it| it.resource.group == written.group);
        let differs_in_case =
            |kind: &str| kind != written.kind && kind.eq_ignore_ascii_case(&written.kind);
        (!written.group.contains('.') && written.kind != "PodSecurityPolicy")
            || siblings.any(|served| differs_in_case(&served.resource.kind))
    }

    pub fn is_namespaced(&self, resource: &Resource) -> bool {
        self.find(&resource.group, &resource.kind).is_some_and(|kind| kind.namespaced)
    }

    /// Goes by the group's name too, for users who may not list CRDs.
    pub fn is_custom(&self, resource: &Resource) -> bool {
        self.definitions.contains_key(&(resource.group.clone(), resource.kind.clone()))
            || (resource.group.contains('.') && !finalizers::is_within(&resource.group, "k8s.io"))
    }
}
