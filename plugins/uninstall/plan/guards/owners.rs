//! Owners and their dependents.

use std::collections::HashSet;

use anyhow::Result;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use teardown::inventory::can_collect;
use teardown::object::{Data, Object};

use crate::model::{Origin, is_volume};
use crate::plan::draft::Draft;
use crate::plan::protection::{HOLDS_DATA, claim_on};
use crate::plan::verdict::Verdict;

/// What matched only because it carries its owner's labels shares its owner's fate.
pub fn of_matches(draft: &Draft) -> Result<Vec<Verdict>> {
    let mut verdicts = Vec::new();
    for object in draft.members() {
        if draft.member(object).is_some_and(|member| member.origin == Origin::Matched)
            && !object.meta.is_terminating()
            && let Some(owner) = object.meta.controller()
            && !draft.going.contains(&owner.uid)
            && !draft.inventory.is_gone(owner, object)
        {
            verdicts.push(Verdict::keep(object, format!("{} {} owns it", owner.kind, owner.name)));
        }
    }
    Ok(verdicts)
}

/// An owner stays if it would take along something that must stay. A volume or a Namespace that
/// nobody has a claim on is detached instead.
pub fn of_what_stays(draft: &Draft) -> Result<Vec<Verdict>> {
    let is_claimed = |object: &Object| claim_on(object, draft.add_on).is_some();
    let claimed =
        draft.going.along().chain(draft.going.shared()).filter(|object| is_claimed(object));
    let kept = draft.staying().filter(|staying| staying.is_kept).map(|staying| &staying.object);
    let kept = kept
        .filter(|object| is_claimed(object) || !(is_volume(object) || object.is::<Namespace>()));
    let mut verdicts = Vec::new();
    for dependent in claimed.chain(kept) {
        for owner in draft.going_above(dependent).into_iter().filter(|owner| draft.is_member(owner))
        {
            verdicts.push(Verdict::keep(owner, format!("it would take along {dependent}")));
        }
    }
    Ok(verdicts)
}

/// Spares the Secrets and the data that would go along. Where that makes a member orphan its
/// dependents, the others get deletes of their own.
pub fn dependents(draft: &Draft) -> Result<Vec<Verdict>> {
    let orphaning = draft.orphaning();
    let doomed: HashSet<_> =
        draft.going_of::<Namespace>().map(|namespace| namespace.name()).collect();
    let mut verdicts = Vec::new();
    for owner in draft.going.objects().filter(|owner| draft.is_own(owner)) {
        for dependent in draft.inventory.dependents(owner.uid()) {
            if !can_collect(owner, dependent) || draft.is_member(dependent) {
                continue;
            }
            let can_stay = dependent.namespace().is_none_or(|name| !doomed.contains(name));
            if can_stay && is_users_secret(draft, dependent) {
                verdicts.push(Verdict::spare(
                    dependent,
                    format!("released from {owner}, which would take it along"),
                ));
            } else if can_stay && draft.policy.protects_data_in(dependent) {
                verdicts.push(Verdict::spare(dependent, HOLDS_DATA));
            } else if orphaning.contains(owner.uid()) && draft.goes(dependent) {
                verdicts.push(Verdict::remove(
                    dependent,
                    Origin::Orphaned,
                    format!("owned by {owner}"),
                ));
            }
        }
    }
    Ok(verdicts)
}

/// A Secret that a custom resource owns cannot be made again from any manifest.
pub fn is_users_secret(draft: &Draft, object: &Object) -> bool {
    let mut owners =
        object.meta.owner_references.iter().filter_map(|owner| draft.inventory.by_uid(&owner.uid));
    object.is::<Secret>()
        && !draft.is_member(object)
        && owners.any(|owner| owner.resource.is_custom())
}

/// Operators often make a custom resource the owner of something that Kubernetes will never collect.
pub fn uncollected(draft: &Draft) -> Result<Vec<Verdict>> {
    let mut verdicts = Vec::new();
    for (owner, object) in draft.going.uncollected().iter().filter(|(owner, _)| draft.is_own(owner))
    {
        let takes_others =
            object.resource.is_container() || !draft.inventory.dependents(object.uid()).is_empty();
        verdicts.push(if takes_others || Data::of(object).is_some() {
            Verdict::spare(object, format!("{owner} owns it, but from inside a namespace"))
        } else {
            Verdict::remove(object, Origin::Found, format!("owned by {owner}"))
        });
    }
    Ok(verdicts)
}
