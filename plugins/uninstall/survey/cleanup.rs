//! Finds the workloads whose hosts need cleaning, and the helpers of an earlier attempt.

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{Node, Pod};
use teardown::cluster::{Cluster, Query};
use teardown::error::Notice;
use teardown::object::Key;

use super::by_name;
use crate::model::cleanup::{CleanupTarget, helper_of, original_of};
use crate::model::recipes::WorkloadName;
use crate::model::{AddOn, Candidate, CleanupOptions, Origin};

pub async fn read(cluster: &Cluster, options: &CleanupOptions, add_on: &mut AddOn) -> Result<()> {
    let targets = targets(options, add_on);
    let mut queries = Vec::new();
    for namespace in targets.iter().map(|target| target.workload.namespace.as_deref()) {
        queries.extend([
            Query::of::<Pod>(namespace),
            Query::of::<ReplicaSet>(namespace).metadata_only(),
        ]);
    }
    let has_labels = add_on.recipe.as_ref().is_some_and(|recipe| !recipe.node_labels.is_empty());
    if has_labels || !targets.is_empty() || options.skip_unreachable_nodes {
        queries.push(Query::of::<Node>(None));
    }
    let keys = targets
        .iter()
        .flat_map(|target| [target.workload.clone(), helper_of(&target.workload)])
        .collect_vec();
    let located = keys.iter().filter_map(|key| add_on.locate(key));
    let (fetched, ()) = tokio::try_join!(
        by_name::fetch(cluster, by_name::unread(&add_on.inventory, located)),
        add_on.inventory.read(cluster, queries),
    )?;

    for key in fetched.add_to(&mut add_on.inventory)? {
        add_on
            .blockers
            .push(Notice::new(format!("you may not read {key}, which node cleanup needs")));
    }
    for key in &keys {
        let Some(object) = add_on.inventory.get(key) else { continue };
        if original_of(&object.meta).is_some() {
            add_on.candidates.push(Candidate::new(
                object,
                Origin::Found,
                "a cleanup helper of an earlier run",
            ));
        } else if targets.iter().any(|target| target.workload == *key) {
            add_on.candidates.push(Candidate::new(
                object,
                Origin::Matched,
                "named for node cleanup",
            ));
        }
    }
    add_on.cleanup_targets = targets;
    Ok(())
}

fn targets(options: &CleanupOptions, add_on: &AddOn) -> Vec<CleanupTarget> {
    let explicit = options.components.iter().map(|component| (component.clone(), true));
    let of_recipe = add_on.recipe.iter().flat_map(|recipe| recipe.cleanup.components());
    let described = explicit.chain(of_recipe.map(|component| (component, false))).map(
        |(component, is_explicit)| CleanupTarget {
            workload: locate(&component.workload, add_on),
            how: Some(component),
            is_explicit,
        },
    );
    let resumed = add_on.facts.cleanups.iter().map(|progress| CleanupTarget {
        workload: progress.workload.clone(),
        how: None,
        is_explicit: false,
    });
    described.chain(resumed).unique_by(|target| target.workload.clone()).collect()
}

/// Manifests may put it in any namespace. The add-on's own comes first.
fn locate(WorkloadName { resource, name }: &WorkloadName, add_on: &AddOn) -> Key {
    let usual = Key::new(&resource.group, &resource.kind, Some(&add_on.namespace), name);
    let journaled = add_on.facts.cleanups.iter().map(|progress| progress.workload.clone());
    let known = add_on.parts().map(Key::of).chain(journaled);
    let namesakes = known.filter(|key| key.kind == resource.kind && key.name == *name);
    namesakes.max_by_key(|key| *key == usual).unwrap_or(usual)
}
