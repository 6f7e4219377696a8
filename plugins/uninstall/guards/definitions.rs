//! A CRD takes every instance along, whether we delete it or the garbage collector does.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use teardown::object::Object;
use teardown::text;

use super::claim_on;
use crate::model::{Crd, Definition, stands_for_data};
use crate::planner::Draft;
use crate::survey::{Candidate, Origin};

pub fn check(draft: &mut Draft) -> Result<()> {
    let (mut judged, mut strangers) = (HashSet::new(), Vec::new());
    // An instance that goes may own further CRDs.
    loop {
        let mut crds = draft.going_where(Object::is::<Crd>);
        crds.retain(|crd| judged.insert(crd.uid().clone()));
        if crds.is_empty() {
            break;
        }
        let mut undecided = Vec::new();
        for crd in &crds {
            match reason_to_keep(draft, crd)? {
                Some(reason) => draft.keep(crd, reason),
                None => {
                    draft.signature.learn(crd);
                    undecided.extend(instances(draft, crd)?);
                }
            }
        }
        strangers.extend(add_instances(draft, undecided));
    }
    block_on(draft, &strangers);
    keep_instances_of_kept(draft)
}

/// Returns those that nothing allows us to delete.
fn add_instances<'a>(
    draft: &mut Draft,
    mut undecided: Vec<&'a Arc<Object>>,
) -> Vec<&'a Arc<Object>> {
    undecided.retain(|instance| !draft.is_member(instance));
    for instance in undecided.iter().filter(|instance| !stands_for_data(instance)) {
        if let Some(author) = draft.signature.sole_author(instance) {
            draft.add(Candidate::new(
                instance,
                Origin::Instance,
                format!("only {author} wrote it"),
            ));
        }
    }
    let going = draft.going();
    undecided.retain(|it| !going.contains_key(it.uid()) || stands_for_data(it));
    let mut strangers = Vec::new();
    for instance in undecided {
        if instance.meta.is_terminating() {
            draft.add(Candidate::new(instance, Origin::Instance, "it is terminating already"));
        } else if draft.options.delete_custom_resources {
            draft.irreversible = true;
            draft.add(Candidate::new(instance, Origin::Instance, "--delete-custom-resources"));
        } else {
            strangers.push(instance);
        }
    }
    strangers
}

pub fn instances<'a>(draft: &Draft<'a>, crd: &Object) -> Result<Vec<&'a Arc<Object>>> {
    let definition = Definition::of(crd)?;
    Ok(draft.world.of_kind(&definition.group, definition.kind()).collect())
}

fn reason_to_keep(draft: &Draft, crd: &Object) -> Result<Option<String>> {
    let listed = Definition::of(crd)?.resource().is_some_and(|it| draft.world.covers(&it, None));
    // Another release's instance blocks like anyone's; it keeps the CRD only against the flag.
    let protects = |instance: &&Arc<Object>| {
        teardown::object::marks::is_kept(&instance.meta)
            || draft.is_kept(instance)
            || (draft.options.delete_custom_resources && claim_on(draft, instance).is_some())
    };
    Ok(if draft.options.keep_crds {
        Some("--keep-crds".into())
    } else if !listed && !crd.meta.is_terminating() {
        Some("its instances could not be listed".into())
    } else {
        instances(draft, crd)?
            .into_iter()
            .find(protects)
            .map(|it| format!("it would take along {it}"))
    })
}

fn block_on(draft: &mut Draft, strangers: &[&Arc<Object>]) {
    if strangers.is_empty() {
        return;
    }
    let kinds = strangers.iter().into_group_map_by(|instance| &instance.resource.kind);
    let lines = kinds.into_iter().sorted_by_key(|(kind, _)| *kind).map(|(kind, instances)| {
        let places = instances.iter().map(|it| it.namespace()).counts().into_iter().sorted();
        let places = places.map(|(namespace, number)| match namespace {
            Some(namespace) => format!("{number} in {namespace}"),
            None => text::some_of(instances.iter().map(|instance| instance.name())),
        });
        format!("\n{}: {}", text::count(instances.len(), kind), text::some_of(places))
    });
    draft.block(
        format!("its CRDs have instances that are not part of it:{}", lines.format("")),
        "pass --keep-crds to leave them, or --delete-custom-resources to delete them too",
    );
}

fn keep_instances_of_kept(draft: &mut Draft) -> Result<()> {
    let going = draft.going();
    for crd in draft.kept().filter(|object| object.is::<Crd>()).cloned().collect_vec() {
        for instance in instances(draft, &crd)? {
            if !going.contains_key(instance.uid()) {
                draft.keep(instance, "its CRD stays");
            }
        }
    }
    Ok(())
}
