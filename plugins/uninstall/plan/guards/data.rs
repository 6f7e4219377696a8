//! Claims and volumes.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::core::SelectorExt;
use serde_json::Value;
use teardown::object::{Key, Object};
use teardown::text;

use super::{Draft, Verdicts};
use crate::model::{Origin, is_volume, is_workload, selector_of};

/// The claims that the add-on's StatefulSets made from their templates.
pub fn stateful_claims(draft: &Draft) -> Verdicts {
    let live = draft.members().filter(|member| draft.is_named(member)).map(Arc::as_ref);
    let sets = live.chain(&draft.add_on.absent).filter(|object| object.is::<StatefulSet>());
    // The StatefulSet controller names a claim TEMPLATE-SET-ORDINAL.
    let claims = draft.inventory.seen::<PersistentVolumeClaim>().filter_map(|claim| {
        let (stem, ordinal) = claim.name().rsplit_once('-')?;
        ordinal.parse::<u32>().ok()?;
        Some(((claim.namespace(), stem.to_owned()), claim))
    });
    let (claims, mut verdicts) = (claims.into_group_map(), Verdicts::default());
    for set in sets {
        let (spec, selector) = (set.spec::<Value>().unwrap_or_default(), selector_of(set));
        let templates = spec["volumeClaimTemplates"].as_array().into_iter().flatten();
        let names = templates.filter_map(|template| template["metadata"]["name"].as_str());
        let stems = names.map(|name| (set.namespace(), format!("{name}-{}", set.name())));
        for claim in stems.filter_map(|stem| claims.get(&stem)).flatten() {
            let labels = &claim.meta.labels;
            if labels.is_empty()
                || selector.as_ref().is_some_and(|selector| selector.matches(labels))
            {
                verdicts.remove(claim, Origin::Found, format!("a claim of {set}"));
            }
        }
    }
    verdicts
}

/// Volumes that nothing could mount or delete once the add-on's CSI driver has gone.
pub fn served_volumes(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    let served = draft.inventory.seen::<PersistentVolume>().filter_map(|volume| {
        let (driver, claim, phase) = binding(volume)?;
        let is_free = matches!(phase.as_str(), "Released" | "Available");
        (!is_free && draft.evidence.owns_driver(&driver)).then_some(claim)
    });
    let claims = served.collect_vec();
    if claims.is_empty() || !draft.members().any(|member| is_workload(member)) {
        return verdicts;
    }
    let volumes = text::count(claims.len(), "bound volume");
    let message = format!("its storage driver serves {volumes}: {}", text::some_of(claims));
    if draft.options.delete_data {
        verdicts.warn(message, "");
        verdicts.irreversible = true;
    } else {
        verdicts.block(message, "move or delete them first, or give them up with --delete-data");
    }
    verdicts
}

/// A claim that another pod mounts, or a volume whose claim stays, would never finish going.
pub fn mounted_claims(draft: &Draft) -> Verdicts {
    let volumes = draft.going.objects().filter(|object| is_volume(object));
    let going: HashSet<_> = volumes.map(|volume| Key::of(volume)).collect();
    let (mut verdicts, mut holds) = (Verdicts::default(), Vec::new());
    verdicts.irreversible = draft.options.delete_data && !going.is_empty();
    for (pod, state) in draft.add_on.pods() {
        if !draft.goes(pod) && !state.finished && !pod.meta.is_terminating() {
            let claims = state.summary.uses.iter().filter(|used| going.contains(used));
            holds.extend(claims.map(|claim| format!("{pod} mounts {claim}")));
        }
    }
    for volume in draft.members().filter(|member| member.is::<PersistentVolume>()) {
        if let Some((_, claim, phase)) = binding(volume)
            && phase == "Bound"
            && !going.contains(&claim)
        {
            holds.push(format!("{claim} is bound to {volume}"));
        }
    }
    if !holds.is_empty() {
        let message = format!("others still use the data: {}", text::some_of(holds));
        verdicts.block(message, "remove those first, or leave out --delete-data");
    }
    verdicts
}

/// A volume's CSI driver, its claim and its phase. None if it has no claim.
fn binding(volume: &Object) -> Option<(String, Key, String)> {
    let (spec, status) = volume.spec_and_status::<Value, Value>().ok()?;
    let text = |field: &Value| field.as_str().unwrap_or_default().to_owned();
    let claim = &spec["claimRef"];
    let claim =
        Key::named::<PersistentVolumeClaim>(claim["namespace"].as_str(), claim["name"].as_str()?);
    Some((text(&spec["csi"]["driver"]), claim, text(&status["phase"])))
}
