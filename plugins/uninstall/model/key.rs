//! How a source names an object.

use std::fmt;

use serde::{Deserialize, Serialize};
use teardown::object::{self, Object};

/// An object's identity, whatever its API version.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Key {
    pub group: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

impl Key {
    pub fn new(group: &str, kind: &str, namespace: Option<&str>, name: &str) -> Self {
        let namespace = namespace.map(Into::into);
        Self { group: group.into(), kind: kind.into(), namespace, name: name.into() }
    }

    pub fn named<K: k8s_openapi::Resource>(namespace: Option<&str>, name: &str) -> Self {
        Self::new(K::GROUP, K::KIND, namespace, name)
    }

    pub fn of(object: &Object) -> Self {
        Self::new(&object.resource.group, &object.resource.kind, object.namespace(), object.name())
    }

    pub fn is<K: k8s_openapi::Resource>(&self) -> bool {
        self.kind == K::KIND && self.group == K::GROUP
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&object::describe(&self.kind, self.namespace.as_deref(), &self.name))
    }
}
