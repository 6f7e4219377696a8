//! The part of a CRD that says where its instances are.

use serde::Deserialize;

use super::{Malformed, Object, Resource};

pub type Crd =
    k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

#[derive(Clone, Default, Deserialize)]
pub struct Definition {
    pub group: String,
    names: Names,
    scope: String,
    versions: Vec<Version>,
}

#[derive(Clone, Default, Deserialize)]
struct Names {
    kind: String,
    plural: String,
}

#[derive(Clone, Deserialize)]
struct Version {
    name: String,
    served: bool,
    storage: bool,
}

impl Definition {
    pub fn of(crd: &Object) -> Result<Self, Malformed> {
        crd.spec()
    }

    pub fn kind(&self) -> &str {
        &self.names.kind
    }

    pub fn is_namespaced(&self) -> bool {
        self.scope == "Namespaced"
    }

    /// One for each version that is served.
    pub fn resources(&self) -> Vec<Resource> {
        self.versions
            .iter()
            .filter(|version| version.served)
            .map(|version| self.in_version(version))
            .collect()
    }

    fn in_version(&self, version: &Version) -> Resource {
        Resource::new(&self.group, &version.name, self.kind(), &self.names.plural)
    }

    /// The storage version where it is served: that one needs no conversion webhook.
    pub fn resource(&self) -> Option<Resource> {
        let served = self.versions.iter().filter(|version| version.served);
        Some(self.in_version(served.max_by_key(|version| version.storage)?))
    }
}
