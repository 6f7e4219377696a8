//! Warns of what stays and will stop working.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use k8s_openapi::api::storage::v1::StorageClass;
use serde_json::Value;
use teardown::kubectl::Kubectl;
use teardown::object::{Key, Object};
use teardown::text;

use super::{Draft, Verdicts};
use crate::model::{finalizers, is_volume, is_workload};

fn remains(draft: &Draft, object: &Object) -> bool {
    !draft.goes(object) && !object.meta.is_terminating()
}

pub fn finalizers(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    if !draft.going.objects().any(|object| is_workload(object)) {
        return verdicts;
    }
    for (name, mut objects) in finalizers::holding(draft.inventory.objects()) {
        let is_ours = draft.evidence.owns_finalizer(name);
        objects.retain(|object| {
            remains(draft, object) && (is_ours || draft.evidence.owns_kind_of(object))
        });
        let held = text::some_of(objects);
        if !held.is_empty() {
            verdicts.warn(
                format!("nothing will be left to remove the finalizer {name} from {held}"),
                "deleting those will hang; delete them first, while the controller runs",
            );
        }
    }
    verdicts
}

pub fn conversions(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    let mut broken = draft.profile.conversions.clone();
    broken.retain(|(crd, service)| !draft.goes(crd) && draft.evidence.services.contains(service));
    if !broken.is_empty() {
        let crds = text::some_of(broken.iter().map(|(crd, _)| crd));
        let message = format!(
            "{crds} stays and converts through the add-on's webhook: its other versions will fail, \
             and so may the deletion of namespaces"
        );
        let fix = Kubectl::new(["uninstall", "doctor", "--fix"]);
        verdicts.warn(message, format!("afterwards, turn the conversion off: {fix}"));
    }
    verdicts
}

/// Pods, claims and Ingresses that stay and name something of the add-on's.
pub fn users(draft: &Draft) -> Verdicts {
    let candidates = draft.add_on.candidates.iter().map(|candidate| &candidate.object);
    let kept_claims = candidates.filter(|object| is_volume(object) && remains(draft, object));
    let own = draft.going.objects().filter(|object| !is_volume(object)).chain(kept_claims);
    let own: HashSet<_> = own.map(|object| Key::of(object)).collect();
    let users = draft.inventory.objects().filter(|object| remains(draft, object));
    let uses =
        users.flat_map(|user| used_by(draft, user).into_iter().map(move |used| (used, user)));
    let mut verdicts = Verdicts::default();
    for (used, users) in uses.filter(|(used, _)| own.contains(used)).into_group_map() {
        verdicts.warn(format!("the add-on's {used} is still used by {}", text::some_of(users)), "");
    }
    verdicts
}

fn used_by(draft: &Draft, user: &Object) -> BTreeSet<Key> {
    if user.is::<PersistentVolumeClaim>() {
        BTreeSet::from_iter(class::<StorageClass>(user, "storageClassName"))
    } else if user.is::<Ingress>() {
        BTreeSet::from_iter(class::<IngressClass>(user, "ingressClassName"))
    } else if let Some(pod) = draft.inventory.view(user).filter(|pod| !pod.finished) {
        let named = pod.summary.uses.iter().filter_map(|used| draft.inventory.get(used));
        named.flat_map(|object| used_by(draft, object)).chain(pod.summary.uses.clone()).collect()
    } else {
        BTreeSet::new()
    }
}

fn class<K: k8s_openapi::Resource>(object: &Object, field: &str) -> Option<Key> {
    Some(Key::named::<K>(None, object.spec::<Value>().ok()?[field].as_str()?))
}
