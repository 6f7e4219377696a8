//! Which claims are the add-on's, and which its operators or its hooks might delete.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::core::SelectorExt;
use serde_json::Value;
use teardown::object::{Key, Object, Resource};

use super::draft::Draft;
use super::hook_rights;
use crate::model::selector_of;

/// Each claim that one of the add-on's StatefulSets made from its templates, with that set.
pub fn of_templates<'a>(draft: &'a Draft) -> Vec<(&'a Arc<Object>, &'a Object)> {
    let live = draft.going_of::<StatefulSet>().filter(|set| draft.is_own(set)).map(Arc::as_ref);
    let sets = live.chain(draft.add_on.absent.iter().filter(|object| object.is::<StatefulSet>()));
    // The StatefulSet controller names a claim TEMPLATE-SET-ORDINAL.
    let claims = draft.inventory.seen::<PersistentVolumeClaim>().filter_map(|claim| {
        let (stem, ordinal) = claim.name().rsplit_once('-')?;
        ordinal.parse::<u32>().ok()?;
        Some(((claim.namespace(), stem.to_owned()), claim))
    });
    let (claims, mut found) = (claims.into_group_map(), Vec::new());
    for set in sets {
        let (spec, selector) = (set.spec::<Value>().unwrap_or_default(), selector_of(set));
        let templates = spec["volumeClaimTemplates"].as_array().into_iter().flatten();
        let names = templates.filter_map(|template| template["metadata"]["name"].as_str());
        let stems = names.map(|name| (set.namespace(), format!("{name}-{}", set.name())));
        let fitting = stems.filter_map(|stem| claims.get(&stem)).flatten().filter(|claim| {
            let labels = &claim.meta.labels;
            labels.is_empty() || selector.as_ref().is_some_and(|selector| selector.matches(labels))
        });
        found.extend(fitting.map(|claim| (*claim, set)));
    }
    found
}

/// A claim that stays although the add-on has used it. Its Secrets may be the keys to that.
pub fn lasting(draft: &Draft) -> Option<Key> {
    let pods = draft.going.objects().filter_map(|object| draft.profile.pods_of(object));
    let mounted =
        pods.flat_map(|pods| &pods.uses).filter(|used| used.is::<PersistentVolumeClaim>());
    let mut mounted = mounted.filter(|used| !draft.takes(used));
    let mut staying = draft.staying().filter(|object| object.is::<PersistentVolumeClaim>());
    staying.next().map(|claim| Key::of(claim)).or_else(|| mounted.next().cloned())
}

pub struct Endangered<'a> {
    pub claim: &'a Arc<Object>,
    /// What might delete it, as the subject of a sentence.
    pub by: String,
    /// Owner references lead to it, and not just a likeness of names.
    pub is_certain: bool,
}

/// The claims that are to stay, and that something which the run sets off might delete.
pub fn endangered<'a>(draft: &'a Draft) -> Vec<Endangered<'a>> {
    let claims = draft
        .inventory
        .seen::<PersistentVolumeClaim>()
        .filter(|it| draft.remains(it))
        .collect_vec();
    if draft.options.delete_data || claims.is_empty() {
        return Vec::new();
    }
    let of_templates = of_templates(draft);
    let operated = |(claim, below): (&'a Arc<Object>, &'a Object)| {
        let resource = draft.going_above(below).into_iter().find(|it| it.resource.is_custom())?;
        Some(Endangered { claim, by: format!("the operator of {resource}"), is_certain: true })
    };
    let linked = of_templates.iter().copied().chain(claims.iter().map(|claim| (*claim, &***claim)));
    let mut found = linked.filter_map(operated).collect_vec();

    let accounted: HashSet<_> = of_templates.iter().map(|(claim, _)| claim.uid()).collect();
    for resource in draft.going.objects().filter(|it| it.resource.is_custom()) {
        let mut like = claims
            .iter()
            .filter(|it| !accounted.contains(it.uid()) && is_named_after(it, resource))
            .peekable();
        if like.peek().is_some() && asks_for_storage(resource) {
            let by = format!("the operator of {resource}");
            found.extend(like.map(|claim| Endangered { claim, by: by.clone(), is_certain: false }));
        }
    }
    let staying = claims.iter().filter(|claim| draft.stays(claim)).collect_vec();
    if !staying.is_empty()
        && let Some(hook) =
            hook_rights::able_to_delete(draft, &[Resource::of::<PersistentVolumeClaim>()]).first()
    {
        let by = format!("the delete hook {}", hook.manifest.key);
        found.extend(staying.into_iter().map(|claim| Endangered {
            claim,
            by: by.clone(),
            is_certain: false,
        }));
    }
    found.into_iter().unique_by(|it| it.claim.uid()).collect()
}

fn is_named_after(claim: &Object, resource: &Object) -> bool {
    let name = resource.name();
    claim.namespace() == resource.namespace()
        && (format!("-{}-", claim.name()).contains(&format!("-{name}-"))
            || claim.meta.labels.values().any(|value| value == name))
}

/// A ServiceMonitor has its app's name too.
fn asks_for_storage(resource: &Object) -> bool {
    let spec = resource.spec::<Value>().map(|spec| spec.to_string().to_lowercase());
    spec.is_ok_and(|spec| {
        ["volume", "storage", "persist", "pvc"].iter().any(|it| spec.contains(it))
    })
}
