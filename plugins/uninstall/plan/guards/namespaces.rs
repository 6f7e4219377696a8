//! A Namespace takes along all that is in it, whether we delete it or the garbage collector does.

use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use teardown::kubectl::Kubectl;
use teardown::object::{Key, Object};
use teardown::text;

use super::owners::is_users_secret;
use super::{Draft, Verdicts};
use crate::model::{Origin, finalizers, helm, is_volume};
use crate::plan::protection::{IS_BUILT_IN, claim_on, is_built_in};

pub fn going(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    for namespace in draft.going_of::<Namespace>() {
        let mut inside = draft.inventory.contents(namespace);
        inside.retain(|object| !draft.inventory.is_incidental(object));
        if let Some(reason) = reason_to_keep(draft, namespace, &inside) {
            verdicts.keep(namespace, reason);
            continue;
        }
        // By the namespace's turn, nothing would be left to remove the finalizer.
        for object in inside.into_iter().filter(|object| !draft.is_own(object)) {
            if finalizers::custom(object).any(|finalizer| draft.evidence.owns_finalizer(finalizer))
            {
                verdicts.remove(object, Origin::Contained, format!("in {namespace}"));
            }
        }
        verdicts.irreversible |= draft.may_empty(namespace);
    }
    verdicts
}

/// Whoever made a namespace of that name again would get the rights that its accounts had.
pub fn bindings(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    let named =
        draft.going_of::<Namespace>().filter(|it| draft.add_on.named.contains(&Key::of(it)));
    for namespace in named {
        let is_inside = |account: &Key| account.namespace.as_deref() == Some(namespace.name());
        let outside = draft
            .profile
            .bindings
            .iter()
            .filter(|(it, _)| it.namespace() != Some(namespace.name()));
        for (object, binding) in outside.filter(|(_, it)| it.accounts().any(|it| is_inside(&it))) {
            if binding.is_only_for(is_inside) && !draft.stays(object) {
                verdicts.remove(
                    object,
                    Origin::Inferred,
                    format!("it is only for accounts in {namespace}"),
                );
            } else {
                verdicts.warn(
                    format!("{object} stays, and names an account in {namespace}"),
                    Kubectl::on("edit", object),
                );
            }
        }
    }
    verdicts
}

fn reason_to_keep(draft: &Draft, namespace: &Object, inside: &[&Arc<Object>]) -> Option<String> {
    if namespace.meta.is_terminating() {
        None
    } else if is_built_in(namespace) {
        Some(IS_BUILT_IN.into())
    } else if draft.options.keep_history && namespace.name() == draft.add_on.namespace {
        Some("it holds the release's history".into())
    } else {
        what_stays(draft, inside)
            .or_else(|| dead_api(draft))
            .or_else(|| strangers(draft, namespace, inside))
    }
}

/// This keeps the namespace whatever `--delete-namespace` says.
fn what_stays(draft: &Draft, inside: &[&Arc<Object>]) -> Option<String> {
    inside.iter().find_map(|object| {
        if draft.policy.protects_data_in(object) && !draft.is_member(object) {
            Some(format!("it holds {object}; --delete-data deletes that"))
        } else if draft.stays(object) || claim_on(object, draft.add_on).is_some() {
            Some(format!("it holds {object}, which stays"))
        } else {
            None
        }
    })
}

/// The namespace controller waits for every API, so one that stays dead stalls the delete.
fn dead_api(draft: &Draft) -> Option<String> {
    let mut failing = draft.inventory.catalog().discovery.failing.iter();
    let (group, version) = failing.find(|api| !draft.profile.dead_apis.contains(api))?;
    Some(format!("the API {group}/{version} does not answer, so it could not be emptied"))
}

fn strangers(draft: &Draft, namespace: &Object, inside: &[&Arc<Object>]) -> Option<String> {
    if draft.may_empty(namespace) {
        return None;
    }
    let is_ours = |object: &Arc<Object>| {
        let is_precious = object.is::<Secret>() || is_volume(object);
        helm::is_record(object)
            || (draft.is_own(object) && !is_users_secret(draft, object))
            || (object.meta.is_terminating() && !finalizers::has_custom(object))
            || (!is_precious && draft.evidence.is_by_product(draft.inventory.top(object).object))
    };
    let mut foreign = inside.iter().filter(|object| !is_ours(object)).collect_vec();
    foreign.sort_by_key(|object| object.meta.owner().is_some());
    let names = text::some_of(
        foreign.iter().map(|object| format!("{} {}", object.resource.kind, object.name())),
    );
    (!names.is_empty()).then(|| format!("it also holds {names}; --delete-namespace deletes it"))
}
