//! Claims and volumes.

use std::collections::HashSet;

use itertools::Itertools;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaimSpec, Secret};
use teardown::object::{Key, Resource};
use teardown::text;

use super::{Draft, Verdicts};
use crate::model::{Candidate, Origin, is_volume, is_workload};
use crate::plan::claims::{self, Endangered};

pub fn stateful_claims(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    for (claim, set) in claims::of_templates(draft) {
        verdicts.remove(claim, Origin::Found, format!("a claim of {set}"));
    }
    verdicts
}

/// Their volumes are set to `Retain`, if we can see those.
pub fn operated_claims(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    let gap = draft.inventory.gap(&Resource::of::<PersistentVolume>(), None);
    for Endangered { claim, by, is_certain } in claims::endangered(draft) {
        if !is_certain && !draft.stays(claim) {
            verdicts.spare(claim, format!("it may hold data that {by} looks after"));
        }
        let is_bound =
            claim.spec::<PersistentVolumeClaimSpec>().is_ok_and(|it| it.volume_name.is_some());
        let Some(gap) = gap.as_ref().filter(|_| is_bound) else { continue };
        let risk = format!("{by} may delete {claim}, whose volume cannot be retained, as {gap}");
        if is_certain {
            verdicts.block(
                risk,
                "have an administrator run this, or give the data up with --delete-data",
            );
        } else {
            verdicts.warn(risk, "");
        }
    }
    verdicts
}

/// A Secret that Helm would leave may be the key to a claim's data.
pub fn keys(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    let is_delete_hook =
        |object| draft.add_on.release.as_ref().is_some_and(|it| it.is_delete_hook(object));
    let secrets = draft.removals().filter(|member| member.object.is::<Secret>());
    let left = secrets.filter_map(|Candidate { object, origin, policy, .. }| {
        let is_of_hook = *origin == Origin::Hook && !is_delete_hook(object);
        Some((object, policy.as_deref().or(is_of_hook.then_some("an install hook made it"))?))
    });
    let left = left.collect_vec();
    if let Some(claim) = left.first().and_then(|_| claims::lasting(draft)) {
        left.iter()
            .for_each(|(secret, why)| verdicts.spare(secret, format!("{why}, and {claim} stays")));
    }
    verdicts
}

/// Volumes that nothing could mount or delete once the add-on's CSI driver has gone.
pub fn served_volumes(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    let volumes = draft.profile.volumes.values().flatten();
    let served = volumes.filter(|it| it.is_bound && draft.evidence.owns_driver(&it.driver));
    let claims = served
        .map(|volume| &volume.claim)
        .filter(|claim| !draft.takes(claim))
        .sorted()
        .collect_vec();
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
    for (pod, state) in draft.remaining_pods() {
        let claims = state.summary.uses.iter().filter(|used| going.contains(used));
        holds.extend(claims.map(|claim| format!("{pod} mounts {claim}")));
    }
    for volume in draft.profile.volumes.values().flatten() {
        if volume.is_bound && draft.is_member(volume.object) && !going.contains(&volume.claim) {
            holds.push(format!("{} is bound to {}", volume.claim, volume.object));
        }
    }
    holds.sort();
    if !holds.is_empty() {
        let message = format!("others still use the data: {}", text::some_of(holds));
        verdicts.block(message, "remove those first, or leave out --delete-data");
    }
    verdicts
}
