//! An object's identity, whatever its API version.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Object;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Key {
    pub group: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

impl Key {
    /// An alias of a built-in kind gives the key of the object behind it.
    pub fn new(group: &str, kind: &str, namespace: Option<&str>, name: &str) -> Self {
        let (group, kind) = super::kinds::stored_as(group, kind);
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
        f.write_str(&super::describe(&self.kind, self.namespace.as_deref(), &self.name))
    }
}
