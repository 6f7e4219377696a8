//! Warns of what stays and will stop working.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use k8s_openapi::api::storage::v1::StorageClass;
use serde_json::Value;
use teardown::object::Object;
use teardown::text;

use crate::model::{Crd, Key, callers, is_volume, is_workload};
use crate::planner::Draft;

pub fn finalizers(draft: &mut Draft) -> Result<()> {
    let going = draft.going();
    if !going.values().any(|object| is_workload(object)) {
        return Ok(());
    }
    let staying = draft.world.all().filter(|object| !going.contains_key(object.uid()));
    let holds = staying.filter(|it| !it.meta.is_terminating()).flat_map(|object| {
        let is_ours =
            |name: &&str| draft.signature.owns_finalizer(name) || draft.is_of_own_kind(object);
        let names = crate::model::finalizers::custom(object).filter(is_ours).collect_vec();
        names.into_iter().map(move |name| (name, object))
    });
    for (name, objects) in holds.into_group_map().into_iter().sorted_by_key(|(name, _)| *name) {
        draft.warn(
            format!(
                "nothing will be left to remove the finalizer {name} from {}",
                text::some_of(objects)
            ),
            "deleting those will hang; delete them first, while the controller runs",
        );
    }
    Ok(())
}

pub fn conversions(draft: &mut Draft) -> Result<()> {
    if draft.signature.services.is_empty() {
        return Ok(());
    }
    let mut broken = Vec::new();
    for crd in draft.world.every::<Crd>().filter(|crd| !draft.is_member(crd)) {
        let mut backends = callers::backends(crd)?.into_iter().flatten();
        broken.extend(backends.any(|it| draft.signature.services.contains(&it)).then_some(crd));
    }
    if !broken.is_empty() {
        draft.warn(
            format!(
                "{} stays and converts through the add-on's webhook: its other versions will fail, \
                 and so may the deletion of namespaces",
                text::some_of(broken)
            ),
            "afterwards, kubectl uninstall doctor --fix turns the conversion off",
        );
    }
    Ok(())
}

/// Pods, claims and Ingresses that stay and name something of the add-on's.
pub fn users(draft: &mut Draft) -> Result<()> {
    let (going, world) = (draft.going(), draft.world);
    let stays =
        |object: &&Arc<Object>| !going.contains_key(object.uid()) && !object.meta.is_terminating();
    let class = |object: &Object, field: &str| {
        object.spec::<Value>().ok()?[field].as_str().map(str::to_owned)
    };
    let storage_class =
        |claim: &Object| Some(Key::named::<StorageClass>(None, &class(claim, "storageClassName")?));
    let mut uses = Vec::new();
    for (pod, state) in world.pods().filter(|(pod, state)| stays(pod) && !state.finished) {
        let claims = state.footprint.uses.iter().filter(|it| it.is::<PersistentVolumeClaim>());
        let classes = claims.filter_map(|claim| storage_class(world.get(claim)?));
        uses.extend(
            state.footprint.uses.iter().cloned().chain(classes).unique().map(|used| (used, pod)),
        );
    }
    let claims = world.every::<PersistentVolumeClaim>().filter(stays);
    uses.extend(claims.filter_map(|claim| Some((storage_class(claim)?, claim))));
    uses.extend(world.every::<Ingress>().filter(stays).filter_map(|ingress| {
        Some((Key::named::<IngressClass>(None, &class(ingress, "ingressClassName")?), ingress))
    }));

    let kept_claims = draft
        .snapshot
        .candidates
        .iter()
        .map(|it| &it.object)
        .filter(|it| is_volume(it) && stays(it));
    let own: HashSet<_> = going
        .values()
        .filter(|it| !is_volume(it))
        .chain(kept_claims)
        .map(|it| Key::of(it))
        .collect();
    let uses = uses.into_iter().filter(|(used, _)| own.contains(used)).into_group_map();
    for (used, users) in uses.into_iter().sorted_by(|a, b| a.0.cmp(&b.0)) {
        draft.warn(format!("the add-on's {used} is still used by {}", text::some_of(users)), "");
    }
    Ok(())
}
