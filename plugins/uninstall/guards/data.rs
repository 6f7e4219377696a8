//! Volumes stay unless `--delete-data` is given.

use std::collections::HashSet;

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, PersistentVolumeSpec};
use kube::core::SelectorExt;
use serde_json::Value;
use teardown::object::Object;
use teardown::text;

use crate::model::{Key, is_volume, is_workload, selector_of};
use crate::planner::Draft;
use crate::survey::{Candidate, Origin};

pub const HOLDS_DATA: &str = "it holds data; --delete-data deletes it";

pub fn protection(draft: &Draft, object: &Object) -> Option<String> {
    (is_volume(object) && !draft.options.delete_data).then(|| HOLDS_DATA.into())
}

/// The claims that the add-on's StatefulSets made from their templates.
pub fn stateful_claims(draft: &mut Draft) -> Result<()> {
    let live = draft.members_where(Object::is::<StatefulSet>);
    let absent = draft.snapshot.absent.iter().filter(|object| object.is::<StatefulSet>());
    // A claim is named TEMPLATE-SET-ORDINAL.
    let claims = draft.world.every::<PersistentVolumeClaim>().filter_map(|claim| {
        let (stem, ordinal) = claim.name().rsplit_once('-')?;
        ordinal.parse::<u32>().is_ok().then(|| ((claim.namespace(), stem.to_owned()), claim))
    });
    let claims = claims.into_group_map();
    for set in live.iter().map(|set| &**set).chain(absent) {
        let (spec, selector) = (set.spec::<Value>()?, selector_of(set));
        let templates = spec["volumeClaimTemplates"].as_array().into_iter().flatten();
        let names = templates.filter_map(|template| template["metadata"]["name"].as_str());
        let stems = names.map(|name| (set.namespace(), format!("{name}-{}", set.name())));
        for claim in stems.filter_map(|stem| claims.get(&stem)).flatten() {
            let labels = &claim.meta.labels;
            if labels.is_empty() || selector.as_ref().is_some_and(|it| it.matches(labels)) {
                draft.add(Candidate::new(claim, Origin::Found, format!("a claim of {set}")));
            }
        }
    }
    Ok(())
}

/// Volumes that nothing could mount or delete once the add-on's CSI driver has gone.
pub fn served_volumes(draft: &mut Draft) -> Result<()> {
    if draft.members_where(is_workload).is_empty() {
        return Ok(());
    }
    let mut claims = Vec::new();
    for volume in draft.world.every::<PersistentVolume>().filter(|volume| volume.has_body()) {
        let spec: PersistentVolumeSpec = volume.spec()?;
        let is_served = spec.csi.as_ref().is_some_and(|it| draft.signature.owns_driver(&it.driver));
        let is_free =
            matches!(volume.status::<Value>()?["phase"].as_str(), Some("Released" | "Available"));
        claims.extend(claim_of(&spec).filter(|_| is_served && !is_free));
    }
    if !claims.is_empty() {
        let volumes = text::count(claims.len(), "bound volume");
        let message = format!("its storage driver serves {volumes}: {}", text::some_of(claims));
        if draft.options.delete_data {
            draft.irreversible = true;
            draft.warn(message, "");
        } else {
            draft.block(message, "move or delete them first, or give them up with --delete-data");
        }
    }
    Ok(())
}

/// A claim that another pod mounts, or a volume whose claim stays, would never finish going.
pub fn mounted_claims(draft: &mut Draft) -> Result<()> {
    let going = draft.going();
    let volumes = going.values().filter(|object| is_volume(object)).collect_vec();
    let keys: HashSet<_> = volumes.iter().map(|volume| Key::of(volume)).collect();
    draft.irreversible |= draft.options.delete_data && !volumes.is_empty();
    let others = draft.world.pods().filter(|(pod, _)| !going.contains_key(pod.uid()));
    let mounts = others
        .filter(|(pod, state)| !state.finished && !pod.meta.is_terminating())
        .flat_map(|(pod, state)| {
            let claims = state.footprint.uses.iter().filter(|used| keys.contains(used));
            claims.map(move |claim| format!("{pod} mounts {claim}"))
        });
    let mut holds = mounts.collect_vec();
    for volume in draft.members_where(Object::is::<PersistentVolume>) {
        let is_bound = volume.status::<Value>()?["phase"] == "Bound";
        let claim = claim_of(&volume.spec()?).filter(|claim| is_bound && !keys.contains(claim));
        holds.extend(claim.map(|claim| format!("{claim} is bound to {volume}")));
    }
    if !holds.is_empty() {
        let message = format!("others still use the data: {}", text::some_of(holds));
        draft.block(message, "remove those first, or leave out --delete-data");
    }
    Ok(())
}

fn claim_of(volume: &PersistentVolumeSpec) -> Option<Key> {
    let claim = volume.claim_ref.as_ref()?;
    Some(Key::named::<PersistentVolumeClaim>(claim.namespace.as_deref(), claim.name.as_ref()?))
}
