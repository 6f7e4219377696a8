//! What garbage collection would take along.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::core::v1::{Namespace, PersistentVolumeClaim, Pod, Secret};
use teardown::object::{Object, Resource};

use super::{claim_on, data, definitions};
use crate::model::{Crd, can_collect, is_container, is_custom, is_volume, stands_for_data};
use crate::planner::{Draft, Going};
use crate::survey::{Candidate, Origin};

/// What matched only because it carries its owner's labels shares its owner's fate.
pub fn fold_dependents(draft: &mut Draft) -> Result<()> {
    let undeclared =
        draft.members().filter(|it| matches!(it.origin, Origin::Matched | Origin::Instance));
    let owned = undeclared.filter(|it| it.object.meta.owner().is_some());
    let owned = owned.cloned().collect_vec();
    owned.iter().for_each(|member| draft.dismiss(&member.object));
    // Owners come before their dependents, so that each is decided when its owner has been.
    let depth = |member: &Candidate| Reverse(draft.owners.descendants(member.object.uid()).len());
    let mut going: HashSet<_> = draft.going().keys().cloned().collect();
    for member in owned.into_iter().sorted_by_cached_key(depth) {
        let object = &member.object;
        let live_owner = object.meta.controller().filter(|owner| {
            let kind = draft.snapshot.catalog.find(owner.group(), &owner.kind);
            let listed =
                kind.is_some_and(|it| draft.world.covers(&it.resource, object.namespace()));
            draft.owners.get(&owner.uid).is_some() || !listed
        });
        let is_leaving = object.meta.is_terminating()
            || object.meta.owner_references.iter().all(|owner| going.contains(&owner.uid));
        match live_owner {
            _ if going.contains(object.uid()) => {}
            Some(owner) if member.origin == Origin::Matched && !is_leaving => {
                draft.keep(object, format!("{} {} owns it", owner.kind, owner.name));
            }
            _ => {
                let family = draft.owners.descendants(object.uid());
                let sole = family
                    .into_iter()
                    .filter(|it| it.meta.owner_references.len() == 1 && can_collect(object, it));
                going.extend(sole.map(|dependent| dependent.uid().clone()));
                draft.add(member);
            }
        }
    }
    Ok(())
}

/// An owner or a CRD stays if it would take along something that must stay.
pub fn keep_owners(draft: &mut Draft) -> Result<()> {
    for owner in draft.members_where(|_| true) {
        let must_stay = |dependent: &&Arc<Object>| {
            claim_on(draft, dependent).is_some()
                || (draft.is_kept(dependent) && !is_volume(dependent))
        };
        if let Some(dependent) = draft.owners.descendants(owner.uid()).into_iter().find(must_stay) {
            draft.keep(&owner, format!("it would take along {dependent}"));
        } else if let Some(unseen) = unseen_dependents(draft, &owner) {
            draft.keep(&owner, format!("it may own {unseen}, which you may not list"));
        }
    }
    for crd in draft.going_where(Object::is::<Crd>) {
        let instances = definitions::instances(draft, &crd)?;
        if let Some(instance) = instances.into_iter().find(|instance| draft.is_kept(instance)) {
            draft.keep(&crd, format!("it would take along {instance}"));
        }
    }
    Ok(())
}

fn unseen_dependents(draft: &Draft, owner: &Object) -> Option<Resource> {
    let precious = [Resource::of::<Secret>(), Resource::of::<PersistentVolumeClaim>()];
    let mut unseen = precious.into_iter().filter(|it| !draft.world.covers(it, owner.namespace()));
    unseen.next().filter(|_| is_custom(&owner.resource))
}

/// Operators often make a custom resource the owner of something that Kubernetes will never collect.
pub fn uncollected(draft: &mut Draft) -> Result<()> {
    let going = draft.going();
    for object in draft.world.all().filter(|object| !going.contains_key(object.uid())) {
        let owners = object.meta.owner_references.iter().map(|owner| going.get(&owner.uid));
        let owners: Vec<_> = owners.collect::<Option<_>>().unwrap_or_default();
        let Some(owner) = owners.into_iter().find(|it| !can_collect(it, object)) else { continue };
        let takes_others =
            is_container(&object.resource) || !draft.owners.dependents(object.uid()).is_empty();
        if takes_others || stands_for_data(object) {
            draft.keep(object, format!("{owner} owns it, but from inside a namespace"));
        } else {
            draft.add(Candidate::new(object, Origin::Found, format!("owned by {owner}")));
        }
    }
    Ok(())
}

/// A Secret that a custom resource owns cannot be made again from any manifest.
pub fn is_users_secret(draft: &Draft, object: &Object) -> bool {
    let mut owners = object.meta.owner_references.iter().filter_map(|it| draft.owners.get(&it.uid));
    object.is::<Secret>()
        && !draft.is_member(object)
        && owners.any(|owner| is_custom(&owner.resource))
}

/// A pod's scratch volume, which lives no longer than the pod by design.
pub fn is_ephemeral(object: &Object) -> bool {
    let owner = object.meta.owner().filter(|_| object.is::<PersistentVolumeClaim>());
    owner.is_some_and(|pod| pod.is::<Pod>() && object.name().starts_with(&format!("{}-", pod.name)))
}

/// Releases from their owners the Secrets and the data that would go along.
pub fn rescue(draft: &mut Draft) -> Result<()> {
    let going = draft.going();
    let namespaces = going.values().filter(|object| object.is::<Namespace>());
    let doomed_places: HashSet<_> = namespaces.map(|namespace| namespace.name()).collect();
    for object in draft.world.all() {
        let mut owners = object.meta.owner_references.iter().filter_map(|it| going.get(&it.uid));
        let Some(owner) = owners.find(|owner| can_collect(owner, object)) else { continue };
        if draft.is_member(object)
            || object.namespace().is_some_and(|it| doomed_places.contains(it))
        {
            continue;
        }
        if is_users_secret(draft, object) {
            draft.keep(object, format!("released from {owner}, which would take it along"));
        } else if is_precious_data(draft, object) {
            draft.keep(object, data::HOLDS_DATA);
        } else {
            continue;
        }
        draft.rescued.push(object.clone());
    }
    draft.rescued.clone().iter().for_each(|object| orphan_ancestors(draft, object, &going));
    Ok(())
}

fn is_precious_data(draft: &Draft, object: &Object) -> bool {
    let options = draft.options;
    let is_record = stands_for_data(object) && !is_volume(object);
    let is_given_up = options.delete_data || (is_record && options.delete_custom_resources);
    draft.is_kept(object) || (stands_for_data(object) && !is_ephemeral(object) && !is_given_up)
}

/// A live controller puts back an owner reference that we remove, so the custom resources above
/// `object` are deleted without their dependents. Those then get deletes of their own.
fn orphan_ancestors(draft: &mut Draft, object: &Object, going: &Going) {
    let mut pending = object.meta.owner_references.iter().map(|it| &it.uid).collect_vec();
    let mut seen = HashSet::new();
    while let Some(uid) = pending.pop() {
        let Some(owner) = going.get(uid).filter(|_| seen.insert(uid)) else { continue };
        pending.extend(owner.meta.owner_references.iter().map(|it| &it.uid));
        if !is_custom(&owner.resource) || draft.orphaning.contains_key(uid) {
            continue;
        }
        let dependents = draft.owners.dependents(uid).iter().filter(|dependent| {
            going.contains_key(dependent.uid())
                && !draft.is_member(dependent)
                && !draft.is_kept(dependent)
        });
        let followers = dependents.map(|dependent| (*dependent).clone()).collect_vec();
        for follower in &followers {
            draft.add(Candidate::new(follower, Origin::Found, format!("owned by {owner}")));
        }
        draft.orphaning.insert(uid.clone(), followers);
    }
}
