//! What gives the user its own rights goes last.
//!
//! Once a binding has gone we may not delete its role, and the other way round. So one binding
//! is made the owner of the rest, and the garbage collector does what we no longer may.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use k8s_openapi::api::rbac::v1::{ClusterRoleBinding, RoleBinding};
use teardown::object::{Key, Object, Uid};
use teardown::plan::StepId;

use super::builder::Builder;
use crate::actions::own_rights::{LastDelete, set_owner};
use crate::model::rbac;
use crate::plan::draft::Draft;

/// The bindings that name the user, their roles, its account and token, and their namespaces.
pub fn members(draft: &Draft) -> HashSet<Uid> {
    let Some(user) = &draft.add_on.user else { return HashSet::new() };
    let account = user.username.as_deref().and_then(rbac::account_of);
    let mut keys = account.iter().cloned().collect_vec();
    for object in draft.members() {
        let token_of = object.meta.annotation("kubernetes.io/service-account.name");
        let is_token = |account: &Key| {
            (account.namespace.as_deref(), Some(&*account.name)) == (object.namespace(), token_of)
        };
        if let Some(binding) = rbac::Binding::of(object).filter(|binding| binding.serves(user)) {
            keys.extend([Key::of(object), binding.role]);
        } else if object.is::<Secret>() && account.as_ref().is_some_and(is_token) {
            keys.push(Key::of(object));
        }
    }
    let namespaces = keys.iter().filter_map(|key| key.namespace.as_ref());
    let namespaces = namespaces.map(|name| Key::named::<Namespace>(None, name)).collect_vec();
    let live = keys.iter().chain(&namespaces).filter_map(|key| draft.inventory.get(key));
    live.filter(|object| draft.is_member(object)).map(|member| member.uid().clone()).collect()
}

pub fn add_steps(builder: &mut Builder, mut left: Vec<&Arc<Object>>, mut at: StepId) -> StepId {
    left.sort_by_key(|object| {
        let kinds =
            [Object::is::<ClusterRoleBinding>, Object::is::<Namespace>, Object::is::<RoleBinding>];
        kinds.iter().position(|is| is(object)).unwrap_or(kinds.len())
    });
    while !left.is_empty() {
        let owner = left.remove(0);
        let dependents = left.extract_if(.., |other| can_take(owner, other)).cloned().collect_vec();
        if !owner.is::<Namespace>() {
            for dependent in &dependents {
                at = builder.plan.add(set_owner(dependent, owner).after([at]));
            }
        }
        let draft = builder.draft;
        let cascade = draft.inventory.part_of(&draft.going, [owner].into_iter().chain(&dependents));
        if let Some(delete) = builder.delete(owner, &cascade) {
            let mut firsts = vec![at];
            cascade.objects().for_each(|going| firsts.extend(builder.detach_from(going, &[at])));
            at = builder.plan.add(LastDelete::step(delete, owner, dependents).after(firsts));
        }
    }
    at
}

fn can_take(owner: &Object, other: &Object) -> bool {
    let reach = if owner.is::<Namespace>() { Some(owner.name()) } else { owner.namespace() };
    reach.is_none() || reach == other.namespace()
}
