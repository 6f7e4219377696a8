//! Objects that make the API server call a Service: webhooks, APIServices and converting CRDs.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kube::core::Expression;
use teardown::cluster::Query;
pub use teardown::object::webhooks::{backend_of_entry, backends, entries, is_webhook, references};
use teardown::object::{Crd, Key, Object};

use super::Inventory;

/// Lists those that break the cluster if they outlive their Service.
pub fn queries() -> [Query; 3] {
    // The API server makes one for each group that it serves itself.
    let local = ["true", "onstart"].map(String::from).into();
    let not_local = Expression::NotIn("kube-aggregator.kubernetes.io/automanaged".into(), local);
    [
        Query::of::<ValidatingWebhookConfiguration>(None),
        Query::of::<MutatingWebhookConfiguration>(None),
        Query::of::<APIService>(None).labels(not_local),
    ]
}

/// Those that were read in full, which the API server's own APIServices are not.
pub fn among(inventory: &Inventory) -> impl Iterator<Item = &Arc<Object>> {
    let configurations = inventory
        .seen::<MutatingWebhookConfiguration>()
        .chain(inventory.seen::<ValidatingWebhookConfiguration>());
    configurations.chain(inventory.seen::<APIService>()).filter(|webhook| webhook.has_body())
}

/// The CRDs that convert through a Service, each with that.
pub fn conversions(inventory: &Inventory) -> impl Iterator<Item = (&Arc<Object>, Key)> {
    inventory.seen::<Crd>().filter_map(|crd| Some((crd, backends(crd).pop()??)))
}

/// Those of `services` that it calls.
pub fn calls(object: &Object, services: &BTreeSet<Key>) -> Vec<Key> {
    backends(object).into_iter().flatten().filter(|service| services.contains(service)).collect()
}

pub fn calls_only(object: &Object, services: &BTreeSet<Key>) -> bool {
    calls(object, services).len() == backends(object).len()
}
