//! Warns of what stays and will stop working.

use std::collections::HashMap;

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use k8s_openapi::api::storage::v1::StorageClass;
use serde_json::Value;
use teardown::kubectl::Kubectl;
use teardown::object::{Key, Object};
use teardown::text;

use crate::model::{finalizers, is_volume, is_workload};
use crate::plan::draft::Draft;
use crate::plan::verdict::Verdict;

fn remains(draft: &Draft, object: &Object) -> bool {
    !draft.goes(object) && !object.meta.is_terminating()
}

pub fn finalizers(draft: &Draft) -> Result<Vec<Verdict>> {
    if !draft.going.objects().any(|object| is_workload(object)) {
        return Ok(Vec::new());
    }
    let holds = draft
        .inventory
        .objects()
        .flat_map(|object| finalizers::custom(object).map(move |name| (name, object)));
    let holds = holds.filter(|(name, object)| {
        remains(draft, object)
            && (draft.evidence.owns_finalizer(name) || draft.evidence.owns_kind_of(object))
    });
    let warnings = holds.into_group_map().into_iter().map(|(name, objects)| {
        Verdict::warn(
            format!(
                "nothing will be left to remove the finalizer {name} from {}",
                text::some_of(objects)
            ),
            "deleting those will hang; delete them first, while the controller runs",
        )
    });
    Ok(warnings.collect())
}

pub fn conversions(draft: &Draft) -> Result<Vec<Verdict>> {
    let conversions = draft.profile.conversions.iter();
    let broken = conversions
        .filter(|(crd, service)| !draft.goes(crd) && draft.evidence.services.contains(service));
    let broken = text::some_of(broken.map(|(crd, _)| crd));
    if broken.is_empty() {
        return Ok(Vec::new());
    }
    Ok(vec![Verdict::warn(
        format!(
            "{broken} stays and converts through the add-on's webhook: its other versions will fail, \
             and so may the deletion of namespaces"
        ),
        format!(
            "afterwards, turn the conversion off: {}",
            Kubectl::new(["uninstall", "doctor", "--fix"])
        ),
    )])
}

/// Pods, claims and Ingresses that stay and name something of the add-on's.
pub fn users(draft: &Draft) -> Result<Vec<Verdict>> {
    let inventory = draft.inventory;
    let candidates = draft.add_on.candidates.iter().map(|candidate| &candidate.object);
    let kept_claims = candidates.filter(|object| is_volume(object) && remains(draft, object));
    let own = draft.going.objects().filter(|object| !is_volume(object)).chain(kept_claims);
    let mut users: HashMap<_, _> = own.map(|object| (Key::of(object), Vec::new())).collect();
    let mut note = |used: &Key, user| {
        if let Some(users) = users.get_mut(used) {
            users.push(user);
        }
    };
    let claims = inventory.seen::<PersistentVolumeClaim>();
    let classes: HashMap<_, _> = claims
        .clone()
        .filter_map(|claim| {
            Some((Key::of(claim), class::<StorageClass>(claim, "storageClassName")?))
        })
        .collect();
    for (pod, state) in
        draft.add_on.pods().filter(|(pod, state)| remains(draft, pod) && !state.finished)
    {
        for used in
            state.summary.uses.iter().flat_map(|used| [Some(used), classes.get(used)]).flatten()
        {
            note(used, pod);
        }
    }
    for claim in claims.filter(|claim| remains(draft, claim)) {
        if let Some(class) = classes.get(&Key::of(claim)) {
            note(class, claim);
        }
    }
    for ingress in inventory.seen::<Ingress>().filter(|ingress| remains(draft, ingress)) {
        if let Some(class) = class::<IngressClass>(ingress, "ingressClassName") {
            note(&class, ingress);
        }
    }
    let used = users.into_iter().filter(|(_, users)| !users.is_empty());
    let warnings = used.map(|(used, users)| {
        let users = text::some_of(users.into_iter().unique_by(|user| user.uid()));
        Verdict::warn(format!("the add-on's {used} is still used by {users}"), "")
    });
    Ok(warnings.collect())
}

fn class<K: k8s_openapi::Resource>(object: &Object, field: &str) -> Option<Key> {
    Some(Key::named::<K>(None, object.spec::<Value>().ok()?[field].as_str()?))
}
