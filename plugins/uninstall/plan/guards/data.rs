//! Claims and volumes.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{
    PersistentVolume, PersistentVolumeClaim, PersistentVolumeSpec, PersistentVolumeStatus,
};
use kube::core::SelectorExt;
use serde_json::Value;
use teardown::object::{Key, Object};
use teardown::text;

use crate::model::{Origin, is_volume, is_workload, selector_of};
use crate::plan::draft::Draft;
use crate::plan::verdict::Verdict;

/// The claims that the add-on's StatefulSets made from their templates.
pub fn stateful_claims(draft: &Draft) -> Result<Vec<Verdict>> {
    let named = draft.members().filter(|member| draft.is_named(member)).map(Arc::as_ref);
    let sets = named
        .chain(&draft.add_on.absent)
        .filter(|object| object.is::<StatefulSet>() && object.has_body());
    // The StatefulSet controller names a claim TEMPLATE-SET-ORDINAL.
    let claims = draft.inventory.seen::<PersistentVolumeClaim>().filter_map(|claim| {
        let (stem, ordinal) = claim.name().rsplit_once('-')?;
        ordinal.parse::<u32>().ok()?;
        Some(((claim.namespace(), stem.to_owned()), claim))
    });
    let (claims, mut verdicts) = (claims.into_group_map(), Vec::new());
    for set in sets {
        let (spec, selector) = (set.spec::<Value>()?, selector_of(set));
        let templates = spec["volumeClaimTemplates"].as_array().into_iter().flatten();
        let names = templates.filter_map(|template| template["metadata"]["name"].as_str());
        let stems = names.map(|name| (set.namespace(), format!("{name}-{}", set.name())));
        for claim in stems.filter_map(|stem| claims.get(&stem)).flatten() {
            let labels = &claim.meta.labels;
            if labels.is_empty()
                || selector.as_ref().is_some_and(|selector| selector.matches(labels))
            {
                verdicts.push(Verdict::remove(claim, Origin::Found, format!("a claim of {set}")));
            }
        }
    }
    Ok(verdicts)
}

/// Volumes that nothing could mount or delete once the add-on's CSI driver has gone.
pub fn served_volumes(draft: &Draft) -> Result<Vec<Verdict>> {
    if !draft.members().any(|member| is_workload(member)) {
        return Ok(Vec::new());
    }
    let mut claims = Vec::new();
    for volume in draft.inventory.seen::<PersistentVolume>().filter(|volume| volume.has_body()) {
        let (spec, phase) = spec_and_phase(volume)?;
        let is_served =
            spec.csi.as_ref().is_some_and(|csi| draft.evidence.owns_driver(&csi.driver));
        if is_served && !matches!(phase.as_str(), "Released" | "Available") {
            claims.extend(claim_of(&spec));
        }
    }
    let volumes = text::count(claims.len(), "bound volume");
    let message = format!("its storage driver serves {volumes}: {}", text::some_of(&claims));
    Ok(if claims.is_empty() {
        Vec::new()
    } else if draft.options.delete_data {
        vec![Verdict::warn(message, ""), Verdict::Irreversible]
    } else {
        vec![Verdict::block(
            message,
            "move or delete them first, or give them up with --delete-data",
        )]
    })
}

/// A claim that another pod mounts, or a volume whose claim stays, would never finish going.
pub fn mounted_claims(draft: &Draft) -> Result<Vec<Verdict>> {
    let going: HashSet<_> = draft
        .going
        .objects()
        .filter(|object| is_volume(object))
        .map(|volume| Key::of(volume))
        .collect();
    let (mut verdicts, mut holds) = (Vec::new(), Vec::new());
    if draft.options.delete_data && !going.is_empty() {
        verdicts.push(Verdict::Irreversible);
    }
    for (pod, state) in draft.add_on.pods() {
        if !draft.goes(pod) && !state.finished && !pod.meta.is_terminating() {
            let claims = state.summary.uses.iter().filter(|used| going.contains(used));
            holds.extend(claims.map(|claim| format!("{pod} mounts {claim}")));
        }
    }
    for volume in draft.members().filter(|member| member.is::<PersistentVolume>()) {
        let (spec, phase) = spec_and_phase(volume)?;
        if phase == "Bound"
            && let Some(claim) = claim_of(&spec)
            && !going.contains(&claim)
        {
            holds.push(format!("{claim} is bound to {volume}"));
        }
    }
    if !holds.is_empty() {
        let message = format!("others still use the data: {}", text::some_of(holds));
        verdicts.push(Verdict::block(message, "remove those first, or leave out --delete-data"));
    }
    Ok(verdicts)
}

fn spec_and_phase(volume: &Object) -> Result<(PersistentVolumeSpec, String)> {
    let (spec, status) = volume.spec_and_status::<_, PersistentVolumeStatus>()?;
    Ok((spec, status.phase.unwrap_or_default()))
}

fn claim_of(volume: &PersistentVolumeSpec) -> Option<Key> {
    let claim = volume.claim_ref.as_ref()?;
    Some(Key::named::<PersistentVolumeClaim>(claim.namespace.as_deref(), claim.name.as_ref()?))
}
