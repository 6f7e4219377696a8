//! A CRD takes every instance along, whoever made it.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use teardown::object::Object;
use teardown::text;

use super::claim_on;
use crate::model::{Crd, Definition, authors, stands_for_data};
use crate::planner::Draft;
use crate::sources::helm::ReleaseName;
use crate::survey::{Candidate, Origin};

pub fn check(draft: &mut Draft) -> Result<()> {
    for crd in draft.members_where(Object::is::<Crd>) {
        if let Some(reason) = reason_to_keep(draft, &crd)? {
            draft.keep(&crd, reason);
        }
    }
    let mut undecided = Vec::new();
    for crd in draft.members_where(Object::is::<Crd>) {
        undecided.extend(instances(draft, &crd)?.into_iter().filter(|it| !draft.is_member(it)));
    }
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
    add_foreign(draft, &undecided);
    keep_instances_of_kept(draft)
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

fn add_foreign(draft: &mut Draft, instances: &[&Arc<Object>]) {
    let (leaving, foreign): (Vec<_>, Vec<_>) =
        instances.iter().copied().partition(|instance| instance.meta.is_terminating());
    for instance in leaving {
        draft.add(Candidate::new(instance, Origin::Instance, "it is terminating already"));
    }
    if foreign.is_empty() {
        return;
    }
    if draft.options.delete_custom_resources {
        draft.irreversible = true;
        for instance in foreign {
            draft.add(Candidate::new(instance, Origin::Instance, "--delete-custom-resources"));
        }
        return;
    }
    let kinds = foreign.iter().into_group_map_by(|instance| &instance.resource.kind);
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

/// Helm installs a subchart's `crds/` and records nothing about them, so there is only suspicion.
pub fn of_subcharts(draft: &mut Draft) -> Result<()> {
    let latest = draft.snapshot.release.as_ref().map(|release| &release.latest);
    let with_subcharts = latest.filter(|record| record.has_subcharts());
    let Some(installed) = with_subcharts.and_then(|it| it.first_deployed()) else { return Ok(()) };
    for crd in draft.world.every::<Crd>() {
        let lead = crd.meta.creation_timestamp.map(|made| installed.duration_since(made).as_secs());
        if lead.is_some_and(|seconds| (-5..60).contains(&seconds))
            && !draft.is_member(crd)
            && ReleaseName::marked_on(&crd.meta).is_none()
            && authors::include_helm(crd)
        {
            draft.keep(crd, "probably a subchart's, which Helm does not record");
        }
    }
    Ok(())
}
