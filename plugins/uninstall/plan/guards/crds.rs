//! A CRD takes every instance along, whether we delete it or the garbage collector does.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use teardown::object::{Crd, Data, Object, marks};
use teardown::text;

use crate::model::Origin;
use crate::plan::draft::Draft;
use crate::plan::protection::claim_on;
use crate::plan::verdict::Verdict;

pub fn going(draft: &Draft) -> Result<Vec<Verdict>> {
    let (mut verdicts, mut strangers) = (Vec::new(), Vec::new());
    for crd in draft.going_of::<Crd>() {
        let instances = draft.inventory.contents(crd);
        if let Some(reason) = reason_to_keep(draft, crd, &instances) {
            verdicts.push(Verdict::keep(crd, reason));
            continue;
        }
        for instance in instances.into_iter().filter(|instance| !draft.is_named(instance)) {
            let remove = |reason: &str| Verdict::remove(instance, Origin::Contained, reason);
            let is_data = Data::of(instance).is_some();
            if draft.stays(instance) {
                strangers.push(instance);
            } else if !is_data && goes_with_owner(draft, instance) {
                continue;
            } else if !is_data && let Some(author) = draft.evidence.sole_author(instance) {
                verdicts.push(remove(&format!("only {author} wrote it")));
            } else if instance.meta.is_terminating() {
                verdicts.push(remove("it is terminating already"));
            } else if draft.options.delete_custom_resources {
                verdicts.extend([remove("--delete-custom-resources"), Verdict::Irreversible]);
            } else {
                strangers.push(instance);
            }
        }
    }
    if !strangers.is_empty() {
        verdicts.push(block_on(&strangers));
    }
    Ok(verdicts)
}

/// By garbage collection, or by a delete that stands in for that.
fn goes_with_owner(draft: &Draft, instance: &Object) -> bool {
    draft.goes_with_owner(instance)
        || draft.member(instance).is_some_and(|member| member.origin == Origin::Orphaned)
}

/// The instances of a CRD that is kept stay too, but for the add-on's own.
pub fn kept(draft: &Draft) -> Result<Vec<Verdict>> {
    let crds = draft.staying().filter(|staying| staying.is_kept && staying.object.is::<Crd>());
    let instances = crds.flat_map(|crd| draft.inventory.contents(&crd.object));
    let others =
        instances.filter(|instance| !draft.is_named(instance) && !goes_with_owner(draft, instance));
    Ok(others.map(|instance| Verdict::keep(instance, "its CRD stays")).collect())
}

fn reason_to_keep(draft: &Draft, crd: &Object, instances: &[&Arc<Object>]) -> Option<String> {
    if draft.options.keep_crds {
        return Some("--keep-crds".into());
    }
    let gap =
        draft.inventory.gaps_among_contents(crd).into_iter().find(|gap| !draft.policy.accepts(gap));
    if let Some(gap) = gap
        && !crd.meta.is_terminating()
    {
        return Some(format!(
            "its instances could not be listed; --delete-unseen={} deletes it",
            gap.plural()
        ));
    }
    // Another release's instance blocks like anyone's; it keeps the CRD only against the flag.
    let staying = instances.iter().find(|instance| {
        marks::is_kept(&instance.meta)
            || draft.is_kept(instance)
            || (draft.options.delete_custom_resources && claim_on(instance, draft.add_on).is_some())
    });
    staying.map(|instance| format!("it would take along {instance}"))
}

fn block_on(strangers: &[&Arc<Object>]) -> Verdict {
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
    Verdict::block(
        format!("its CRDs have instances that are not part of it:{}", lines.format("")),
        "pass --keep-crds to leave them, or --delete-custom-resources to delete them too",
    )
}
