//! What gives the caller its own rights goes last.
//!
//! Once a binding has gone we may not delete its role, and the other way round. So one binding
//! is made the owner of the rest, and the garbage collector does what we no longer may.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use k8s_openapi::api::rbac::v1::{ClusterRoleBinding, RoleBinding};
use teardown::object::{Object, Uid};
use teardown::plan::StepId;

use super::Draft;
use super::removal::Builder;
use crate::actions::{LastDelete, hand_over};
use crate::model::{Key, rbac};
use crate::survey::Candidate;

/// The bindings that name the caller, their roles, its account and token, and their namespaces.
pub fn members(draft: &Draft) -> HashSet<Uid> {
    let Some(caller) = &draft.snapshot.caller else { return HashSet::new() };
    let account = caller.username.as_deref().and_then(rbac::account_of);
    let mut keys = account.iter().cloned().collect_vec();
    for object in draft.members().map(|member| &member.object) {
        let token_of = object.meta.annotation("kubernetes.io/service-account.name");
        let is_token =
            |it: &Key| (it.namespace.as_deref(), Some(&*it.name)) == (object.namespace(), token_of);
        if let Some(binding) = rbac::Binding::of(object).filter(|binding| binding.serves(caller)) {
            keys.extend([Key::of(object), binding.role]);
        } else if object.is::<Secret>() && account.as_ref().is_some_and(is_token) {
            keys.push(Key::of(object));
        }
    }
    let namespaces = keys.iter().filter_map(|key| key.namespace.as_ref());
    let namespaces = namespaces.map(|name| Key::named::<Namespace>(None, name)).collect_vec();
    let members = keys.iter().chain(&namespaces).filter_map(|key| draft.member(key));
    members.map(|member| member.object.uid().clone()).collect()
}

pub fn add_steps(builder: &mut Builder, members: &[&Candidate], mut at: StepId) -> Result<()> {
    let rank = |object: &&Arc<Object>| {
        let kinds =
            [Object::is::<ClusterRoleBinding>, Object::is::<Namespace>, Object::is::<RoleBinding>];
        kinds.iter().position(|is| is(object)).unwrap_or(kinds.len())
    };
    let mut left = members.iter().map(|member| &member.object).sorted_by_key(rank).collect_vec();
    while !left.is_empty() {
        let keystone = left.remove(0);
        let (followers, others): (Vec<_>, _) =
            left.into_iter().partition(|it| can_take(keystone, it));
        left = others;
        for follower in followers.iter().filter(|_| !keystone.is::<Namespace>()) {
            let step = builder.rechecked(follower, hand_over(follower, keystone))?;
            at = builder.plan.add(step.after([at]));
        }
        let step = LastDelete::step(keystone, followers.into_iter().cloned().collect());
        let step = builder.rechecked(keystone, step)?;
        at = builder.plan.add(step.after([at]));
    }
    Ok(())
}

fn can_take(keystone: &Object, other: &Object) -> bool {
    let reach =
        if keystone.is::<Namespace>() { Some(keystone.name()) } else { keystone.namespace() };
    reach.is_none() || reach == other.namespace()
}
