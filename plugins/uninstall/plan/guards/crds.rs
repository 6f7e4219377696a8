//! A CRD takes every instance along, whether we delete it or the garbage collector does.

use std::sync::Arc;

use itertools::Itertools;
use teardown::object::{Crd, Data, Object, marks};
use teardown::text;

use super::{Draft, Verdicts};
use crate::model::Origin;
use crate::plan::protection::claim_on;

pub fn going(draft: &Draft) -> Verdicts {
    let (mut verdicts, mut strangers) = (Verdicts::default(), Vec::new());
    for crd in draft.going_of::<Crd>() {
        let instances = draft.inventory.contents(crd);
        if let Some(reason) = reason_to_keep(draft, &instances) {
            verdicts.keep(crd, reason);
            continue;
        }
        for instance in instances.into_iter().filter(|instance| !draft.is_named(instance)) {
            let is_data = Data::of(instance).is_some();
            if draft.stays(instance) {
                strangers.push(instance);
            } else if !is_data && goes_with_owner(draft, instance) {
                continue;
            } else if !is_data && let Some(author) = draft.evidence.sole_author(instance) {
                verdicts.remove(instance, Origin::Contained, format!("only {author} wrote it"));
            } else if instance.meta.is_terminating() {
                verdicts.remove(instance, Origin::Contained, "it is terminating already");
            } else if draft.options.delete_custom_resources {
                verdicts.remove(instance, Origin::Contained, "--delete-custom-resources");
                verdicts.irreversible = true;
            } else {
                strangers.push(instance);
            }
        }
    }
    if !strangers.is_empty() {
        verdicts.block(
            format!("its CRDs have instances that are not part of it:{}", tally(&strangers)),
            "pass --keep-crds to leave them, or --delete-custom-resources to delete them too",
        );
    }
    verdicts
}

/// By garbage collection, or by a delete that stands in for that.
fn goes_with_owner(draft: &Draft, instance: &Object) -> bool {
    draft.goes_with_owner(instance)
        || draft.member(instance).is_some_and(|member| member.origin == Origin::Orphaned)
}

/// The instances of a CRD that is kept stay too, but for the add-on's own.
pub fn kept(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    for crd in draft.staying().filter(|object| object.is::<Crd>() && draft.is_kept(object)) {
        let is_emptied =
            draft.options.delete_custom_resources && is_only_kept_by_policy(draft, crd);
        let instances = draft.inventory.contents(crd).into_iter();
        for instance in instances.filter(|it| !draft.is_named(it) && !goes_with_owner(draft, it)) {
            if is_emptied {
                verdicts.remove(instance, Origin::Contained, "--delete-custom-resources");
                verdicts.irreversible = true;
            } else {
                verdicts.keep(instance, "its CRD stays");
            }
        }
    }
    verdicts
}

/// Helm's policy keeps the kind, and says nothing of its instances.
pub fn is_only_kept_by_policy(draft: &Draft, crd: &Object) -> bool {
    let mut candidates = draft.add_on.candidates.iter().filter(|it| it.object.uid() == crd.uid());
    candidates.any(|it| it.policy.is_some() && it.objection.is_none())
        && !draft.options.purge
        && claim_on(crd, draft.add_on).is_none()
}

fn reason_to_keep(draft: &Draft, instances: &[&Arc<Object>]) -> Option<String> {
    if draft.options.keep_crds {
        return Some("--keep-crds".into());
    }
    // Another release's instance blocks like anyone's; it keeps the CRD only against the flag.
    let staying = instances.iter().find(|instance| {
        marks::is_kept(&instance.meta)
            || draft.is_kept(instance)
            || (draft.options.delete_custom_resources && claim_on(instance, draft.add_on).is_some())
    });
    staying.map(|instance| format!("it would take along {instance}"))
}

/// A line for each kind: `2 Widgets: 2 in team`.
fn tally(strangers: &[&Arc<Object>]) -> String {
    let kinds = strangers.iter().into_group_map_by(|instance| &instance.resource.kind);
    let lines = kinds.into_iter().sorted_by_key(|(kind, _)| *kind).map(|(kind, instances)| {
        let places =
            instances.iter().map(|instance| instance.namespace()).counts().into_iter().sorted();
        let places = places.map(|(namespace, number)| match namespace {
            Some(namespace) => format!("{number} in {namespace}"),
            None => text::some_of(instances.iter().map(|instance| instance.name())),
        });
        format!("\n{}: {}", text::count(instances.len(), kind), text::some_of(places))
    });
    lines.collect()
}
