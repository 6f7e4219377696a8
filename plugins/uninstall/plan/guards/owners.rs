//! Owners and their dependents.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::{Namespace, PersistentVolumeClaim, Pod, Secret};
use teardown::inventory::can_collect;
use teardown::object::{Data, Key, Object};

use super::{Draft, Verdicts};
use crate::model::{Candidate, Origin, is_volume};
use crate::plan::protection::{HOLDS_DATA, claim_on};

/// What matched only because it carries its owner's labels shares its owner's fate.
pub fn of_matches(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    for Candidate { object, origin, .. } in draft.removals() {
        if *origin == Origin::Matched
            && !object.meta.is_terminating()
            && let Some(owner) = object.meta.controller()
            && !draft.going.contains(&owner.uid)
            && !draft.inventory.is_gone(owner, object)
        {
            verdicts.keep(object, format!("{} {} owns it", owner.kind, owner.name));
        }
    }
    verdicts
}

/// An owner stays if it would take along something that must stay. A volume or a Namespace that
/// nobody has a claim on is detached instead.
pub fn of_what_stays(draft: &Draft) -> Verdicts {
    let is_claimed = |object: &Object| claim_on(object, draft.add_on).is_some();
    let claimed =
        draft.going.along().chain(draft.going.shared()).filter(|object| is_claimed(object));
    let kept = draft.staying().filter(|object| {
        let is_detachable = is_volume(object) || object.is::<Namespace>();
        draft.is_kept(object) && (is_claimed(object) || !is_detachable)
    });
    let mut verdicts = Verdicts::default();
    for dependent in claimed.chain(kept) {
        for owner in draft.going_above(dependent).into_iter().filter(|owner| draft.is_member(owner))
        {
            verdicts.keep(owner, format!("it would take along {dependent}"));
        }
    }
    verdicts
}

/// Spares the Secrets and the data that would go along. Where that makes a member orphan its
/// dependents, the others get deletes of their own.
pub fn dependents(draft: &Draft) -> Verdicts {
    let orphaning = draft.orphaning();
    let doomed: HashSet<_> =
        draft.going_of::<Namespace>().map(|namespace| namespace.name()).collect();
    let mut verdicts = Verdicts::default();
    for owner in draft.going.objects().filter(|owner| draft.is_own(owner)) {
        for dependent in draft.inventory.dependents(owner.uid()) {
            if !can_collect(owner, dependent) || draft.is_member(dependent) {
                continue;
            }
            let can_stay = dependent.namespace().is_none_or(|name| !doomed.contains(name));
            if can_stay && is_users_secret(draft, dependent) {
                verdicts
                    .spare(dependent, format!("released from {owner}, which would take it along"));
            } else if can_stay && draft.policy.protects_data_in(dependent) {
                verdicts.spare(dependent, HOLDS_DATA);
            } else if orphaning.contains(owner.uid()) && draft.goes(dependent) {
                verdicts.remove(dependent, Origin::Orphaned, format!("owned by {owner}"));
            }
        }
    }
    verdicts
}

/// A Secret that a custom resource owns cannot be made again from any manifest.
pub fn is_users_secret(draft: &Draft, object: &Object) -> bool {
    let owners =
        object.meta.owner_references.iter().filter_map(|owner| draft.inventory.by_uid(&owner.uid));
    let mut custom = owners.filter(|owner| owner.resource.is_custom());
    object.is::<Secret>()
        && !draft.is_member(object)
        && custom.any(|it| !configures(draft, object, it))
}

/// Whether `secret` only configures the pods of its `owner`, which keep no data that it might be the key to.
fn configures(draft: &Draft, secret: &Object, owner: &Object) -> bool {
    let is_stateless = |user: &Object| {
        let used = draft.profile.pods_of(user).into_iter().flat_map(|pods| &pods.uses);
        let mut claims = used.filter(|used| used.is::<PersistentVolumeClaim>());
        claims.all(|claim| draft.takes(claim))
    };
    let is_owners =
        |user: &Object| draft.inventory.owners_above(user).any(|it| it.uid() == owner.uid());
    let users = draft.profile.users.get(&Key::of(secret)).map_or(&[][..], Vec::as_slice);
    users.iter().any(|user| user.is::<Pod>())
        && users.iter().all(|user| is_owners(user) && is_stateless(user))
}

/// Operators often make a custom resource the owner of something that Kubernetes will never collect.
pub fn uncollected(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    for (owner, object) in draft.going.uncollected().iter().filter(|(owner, _)| draft.is_own(owner))
    {
        let takes_others =
            object.resource.is_container() || !draft.inventory.dependents(object.uid()).is_empty();
        if takes_others || Data::of(object).is_some() {
            verdicts.spare(object, format!("{owner} owns it, but from inside a namespace"));
        } else {
            verdicts.remove(object, Origin::Found, format!("owned by {owner}"));
        }
    }
    verdicts
}
