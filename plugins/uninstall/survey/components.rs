//! Finds the workloads whose hosts need cleaning, and the helpers of an earlier attempt.

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{Node, Pod};
use teardown::cluster::{Cluster, Query};
use teardown::error::Notice;

use super::{Candidate, Origin, Snapshot, by_name};
use crate::args::CleanupFlags;
use crate::model::Key;
use crate::node_cleanup::helper;
use crate::recipes::Component;

pub struct Wanted {
    pub key: Key,
    /// None for one that only the journal knows; its helper has the rest.
    pub recipe: Option<Component>,
    /// Named on the command line, so that its absence is a mistake.
    pub is_explicit: bool,
}

pub async fn read(cluster: &Cluster, flags: &CleanupFlags, snapshot: &mut Snapshot) -> Result<()> {
    let wanted = wanted(flags, snapshot);
    let has_labels = snapshot.recipe.as_ref().is_some_and(|recipe| !recipe.node_labels.is_empty());
    let nodes = (has_labels || !wanted.is_empty() || flags.skip_unreachable_nodes)
        .then(|| Query::of::<Node>(None));
    let homes = wanted.iter().map(|it| it.key.namespace.as_deref());
    let pods = homes
        .flat_map(|home| [Query::of::<Pod>(home), Query::of::<ReplicaSet>(home).metadata_only()]);
    let keys = wanted.iter().flat_map(|it| [it.key.clone(), helper::key_for(&it.key)]);
    let (known, unknown): (Vec<_>, Vec<_>) = keys.partition(|it| snapshot.world.get(it).is_some());
    let known = known.iter().filter_map(|key| snapshot.world.get(key).cloned()).collect_vec();
    let unknown = unknown.iter().filter_map(|it| snapshot.catalog.locate(it, &snapshot.namespace));
    let (fetched, ()) = tokio::try_join!(
        by_name::fetch(cluster, unknown.collect()),
        snapshot.world.read(cluster, pods.chain(nodes)),
    )?;
    for object in known.into_iter().chain(fetched.objects) {
        if helper::original_of(&object.meta).is_some() {
            snapshot.add(Candidate::new(
                &object,
                Origin::Found,
                "a cleanup helper of an earlier run",
            ));
        } else if wanted.iter().any(|it| it.key == Key::of(&object)) {
            snapshot.add(Candidate::new(&object, Origin::Matched, "named for node cleanup"));
        } else {
            snapshot.world.insert(object);
        }
    }
    let unread = fetched
        .forbidden
        .iter()
        .map(|key| format!("you may not read {key}, which node cleanup needs"));
    snapshot.blockers.extend(unread.map(Notice::new));
    snapshot.components = wanted;
    Ok(())
}

fn wanted(flags: &CleanupFlags, snapshot: &Snapshot) -> Vec<Wanted> {
    let explicit = flags.components().map(|component| (component, true));
    let of_recipe = snapshot.recipe.iter().flat_map(|recipe| {
        recipe.cleanup.components.iter().cloned().map(|mut component| {
            component.env = recipe.cleanup.env.clone().into_iter().chain(component.env).collect();
            if component.command.is_empty() {
                component.command.clone_from(&recipe.cleanup.command);
            }
            (component, false)
        })
    });
    let journaled = snapshot.facts.cleanups.iter().map(|progress| &progress.workload);
    let described = explicit.chain(of_recipe).map(|(component, is_explicit)| {
        let (resource, name) = (&component.workload.resource, &component.workload.name);
        let at_home = Key::new(&resource.group, &resource.kind, Some(&snapshot.namespace), name);
        // Manifests may put it in any namespace.
        let known = snapshot.parts().map(Key::of).chain(journaled.clone().cloned());
        let namesakes = known.filter(|key| (&key.kind, &key.name) == (&resource.kind, name));
        let key = namesakes.max_by_key(|key| *key == at_home).unwrap_or(at_home);
        Wanted { key, recipe: Some(component), is_explicit }
    });
    let resumed =
        journaled.clone().map(|key| Wanted { key: key.clone(), recipe: None, is_explicit: false });
    described.chain(resumed).unique_by(|wanted| wanted.key.clone()).collect()
}
