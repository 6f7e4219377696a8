//! A Namespace takes along all that is in it, whether we delete it or the garbage collector does.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use teardown::object::Object;
use teardown::run::journal;
use teardown::text;

use super::{cascade, claim_on, system};
use crate::model::{Key, Signature, callers, finalizers, is_volume, stands_for_data};
use crate::planner::{Draft, Going};
use crate::sources::helm;
use crate::survey::{Candidate, Origin};

pub fn check(draft: &mut Draft) -> Result<()> {
    let going = draft.going();
    let namespaces = draft.going_where(Object::is::<Namespace>);
    let notable = draft.world.all().filter(|object| !is_incidental(object));
    let mut by_namespace = notable.into_group_map_by(|object| object.namespace());
    for namespace in &namespaces {
        let inside = by_namespace.remove(&Some(namespace.name())).unwrap_or_default();
        let objection = (!namespace.meta.is_terminating()).then(|| {
            system::protection(draft, namespace)
                .or_else(|| hold(draft, namespace, &inside))
                .or_else(|| blind_spot(draft, namespace))
                .or_else(|| strangers(draft, &inside, &going))
        });
        match objection.flatten() {
            Some(reason) => draft.keep(namespace, reason),
            None => take_contents(draft, namespace, inside, &going),
        }
    }
    let home = draft.world.get(&Key::named::<Namespace>(None, &draft.snapshot.namespace));
    let home = home.filter(|it| draft.snapshot.release.is_some() && !draft.is_member(it));
    if let Some(home) = home.filter(|home| was_made_by_helm(home)) {
        draft.keep(home, "it is not part of the release; --delete-namespace deletes it");
    }
    Ok(())
}

/// `--create-namespace` labels it with its own name.
fn was_made_by_helm(namespace: &Object) -> bool {
    namespace.meta.label("name") == Some(namespace.name())
}

/// What Kubernetes or we put there, and nobody would miss.
pub fn is_incidental(object: &Object) -> bool {
    let is_token = object.meta.annotation("kubernetes.io/service-account.name").is_some();
    !teardown::object::marks::is_kept(&object.meta)
        && (system::is_in_every_namespace(object)
            || (object.is::<Secret>() && is_token)
            || (object.is::<ConfigMap>() && object.meta.label(journal::LABEL).is_some()))
}

/// Made by the add-on's controllers, and nothing that a backup could not bring back.
pub fn is_by_product(signature: &Signature, object: &Object) -> bool {
    !object.is::<Secret>() && !stands_for_data(object) && signature.sole_author(object).is_some()
}

/// What keeps the namespace whatever `--delete-namespace` says.
fn hold(draft: &Draft, namespace: &Object, inside: &[&Arc<Object>]) -> Option<String> {
    if draft.options.keep_history && namespace.name() == draft.snapshot.namespace {
        return Some("it holds the release's history".into());
    }
    inside.iter().find_map(|object| {
        if is_volume(object) && !cascade::is_ephemeral(object) && !draft.options.delete_data {
            return Some(format!("it holds {object}; --delete-data deletes that"));
        }
        let stays = draft.is_kept(object) || claim_on(draft, object).is_some();
        stays.then(|| format!("it holds {object}, which stays"))
    })
}

fn blind_spot(draft: &Draft, namespace: &Object) -> Option<String> {
    let catalog = &draft.snapshot.catalog;
    // The namespace controller waits for every API, so a dead one also stalls the delete.
    let stays_dead = |(group, version): &&(String, String)| {
        let key = Key::named::<APIService>(None, &format!("{version}.{group}"));
        let backends = draft.world.get(&key).and_then(|it| callers::backends(it).ok());
        let mut backends = backends.into_iter().flatten().flatten();
        let is_ours = |service: Key| draft.snapshot.parts().any(|part| Key::of(part) == service);
        draft.member(&key).is_none() && !backends.any(is_ours)
    };
    if let Some((group, version)) = catalog.discovery.failing.iter().find(stays_dead) {
        return Some(format!(
            "the API {group}/{version} does not answer, so it could not be emptied"
        ));
    }
    let unseen =
        catalog.namespaced().find(|kind| !draft.world.covers(kind, Some(namespace.name())))?;
    Some(format!("its {unseen} could not be listed"))
}

fn strangers(draft: &Draft, inside: &[&Arc<Object>], going: &Going) -> Option<String> {
    let is_ours = |object: &Arc<Object>| {
        let top = draft.owners.top(object).object;
        helm::is_record(object)
            || (going.contains_key(object.uid()) && !cascade::is_users_secret(draft, object))
            || (object.meta.is_terminating() && finalizers::custom(object).next().is_none())
            || (is_by_product(&draft.signature, top)
                && !object.is::<Secret>()
                && !is_volume(object))
    };
    let foreign =
        inside.iter().filter(|object| !draft.options.delete_namespace && !is_ours(object));
    let foreign = foreign.sorted_by_key(|object| object.meta.owner().is_some());
    let names = text::some_of(foreign.map(|it| format!("{} {}", it.resource.kind, it.name())));
    (!names.is_empty()).then(|| format!("it also holds {names}; --delete-namespace deletes it"))
}

fn take_contents(draft: &mut Draft, namespace: &Object, inside: Vec<&Arc<Object>>, going: &Going) {
    let mut contents = Vec::new();
    for object in
        inside.into_iter().filter(|it| !going.contains_key(it.uid()) && !helm::is_record(it))
    {
        // By the namespace's turn, nothing would be left to remove the finalizer.
        if finalizers::custom(object).any(|finalizer| draft.signature.owns_finalizer(finalizer)) {
            draft.add(Candidate::new(object, Origin::Instance, format!("in {namespace}")));
        } else {
            contents.push(object.clone());
        }
    }
    draft.irreversible |= draft.options.delete_namespace;
    draft.empty_out(namespace, contents);
}
