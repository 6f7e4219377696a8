//! Finds the workloads whose hosts need cleaning, and the helpers of an earlier attempt.

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{Node, Pod};
use teardown::cluster::{Cluster, Query};
use teardown::error::Notice;
use teardown::inventory::by_name;
use teardown::object::Key;

use crate::model::cleanup::{CleanupTarget, helper_of, original_of};
use crate::model::recipes::{Component, WorkloadName};
use crate::model::{AddOn, CleanupOptions, Origin};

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
    let workloads = targets.iter().map(|target| &target.workload);
    let keys = workloads.flat_map(|key| [key.clone(), helper_of(key)]).collect_vec();
    let located = keys.iter().filter_map(|key| add_on.locate(key));
    let (fetched, ()) = tokio::try_join!(
        by_name::fetch(cluster, by_name::unread(&add_on.inventory, located)),
        add_on.inventory.read(cluster, queries),
    )?;

    for key in fetched.add_to(&mut add_on.inventory)? {
        let message = format!("you may not read {key}, which node cleanup needs");
        add_on.blockers.push(Notice::new(message));
    }
    for key in &keys {
        if add_on.inventory.get(key).is_some_and(|object| original_of(&object.meta).is_some()) {
            add_on.add(key, Origin::Found, "a cleanup helper of an earlier run");
        } else if targets.iter().any(|target| target.workload == *key) {
            add_on.add(key, Origin::Matched, "named for node cleanup");
        }
    }
    add_on.cleanup_targets = targets;
    Ok(())
}

fn targets(options: &CleanupOptions, add_on: &AddOn) -> Vec<CleanupTarget> {
    let described = |how: Component, is_explicit| CleanupTarget {
        workload: locate(&how.workload, add_on),
        how: Some(how),
        is_explicit,
    };
    let explicit = options.components.iter().map(|how| described(how.clone(), true));
    let of_recipe = add_on.recipe.iter().flat_map(|recipe| recipe.cleanup.components());
    let journaled = add_on.facts.cleanups.iter().map(|progress| progress.workload.clone());
    let resumed =
        journaled.map(|workload| CleanupTarget { workload, how: None, is_explicit: false });
    let all = explicit.chain(of_recipe.map(|how| described(how, false))).chain(resumed);
    all.unique_by(|target| target.workload.clone()).collect()
}

/// Manifests may put it in any namespace. The add-on's own comes first.
fn locate(WorkloadName { resource, name }: &WorkloadName, add_on: &AddOn) -> Key {
    let usual = Key::new(&resource.group, &resource.kind, Some(&add_on.namespace), name);
    let journaled = add_on.facts.cleanups.iter().map(|progress| progress.workload.clone());
    let known = add_on.parts().map(Key::of).chain(journaled);
    let namesakes = known.filter(|key| key.kind == resource.kind && key.name == *name);
    namesakes.max_by_key(|key| *key == usual).unwrap_or(usual)
}
