//! What keeps two runs from doing one job at once.

use k8s_openapi::api::coordination::v1::Lease;

use crate::cluster::Right;
use crate::object::{Object, Owner, Resource};
use crate::text;

/// A Lease that a run holds from before its first write until its end.
#[derive(Clone, Debug, PartialEq)]
pub struct Lock {
    pub namespace: String,
    pub name: String,
    pub(crate) guarded: Option<Guarded>,
}

/// An object that another run would have changed. If it is not as the plan saw it, the plan is made again.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Guarded {
    pub resource: Resource,
    pub name: String,
    /// None if the plan takes it to be absent.
    pub version: Option<String>,
    /// It owns the Lease, so that a run that is killed at the very end leaves none behind.
    pub owner: Option<Owner>,
}

impl Lock {
    /// `target` is any text that is the same for two runs of one job.
    pub fn new(plugin: &str, namespace: &str, target: &str) -> Self {
        Self { namespace: namespace.into(), name: text::object_name(plugin, target), guarded: None }
    }

    /// `object` is in the lock's namespace, and outlasts the work that needs the lock.
    pub fn guarding(self, object: &Object) -> Self {
        let guarded = Guarded {
            resource: object.resource.clone(),
            name: object.name().into(),
            version: Some(object.meta.resource_version.clone()),
            owner: Some(Owner::to(object)),
        };
        Self { guarded: Some(guarded), ..self }
    }

    pub(super) fn rights(&self) -> impl Iterator<Item = Right> {
        let right = |verb| Right::new(verb, Resource::of::<Lease>(), Some(&self.namespace));
        let named = ["get", "patch", "delete"].map(|verb| right(verb).named(&self.name));
        [right("create")].into_iter().chain(named)
    }
}
