//! Finds the objects that match `-l`, in every kind.

use anyhow::Result;
use k8s_openapi::api::core::v1::Namespace;
use teardown::cluster::{Cluster, Query};
use teardown::object::Object;
use teardown::text;

use super::{Candidate, Origin, Snapshot, World};
use crate::sources::Source;

pub async fn read(cluster: &Cluster, source: &Source, snapshot: &mut Snapshot) -> Result<()> {
    let scope = (!source.scope.all_namespaces).then(|| snapshot.namespace.clone());
    for selector in &source.selectors {
        // Other namespaces are asked too: a second install there shares the cluster-wide objects.
        let kinds = snapshot.catalog.stored().map(|kind| kind.resource.clone());
        let queries = kinds.map(|kind| Query::new(kind, None).labels(selector.clone()));
        let mut matches = World::of(cluster, queries).await?;
        let homes = [snapshot.namespace.clone()].into();
        matches.narrow(cluster, &homes, |kind| snapshot.catalog.is_namespaced(kind)).await?;

        let is_outside = |object: &Object| {
            let home = object.namespace().or(object.is::<Namespace>().then(|| object.name()));
            scope.as_deref().zip(home).is_some_and(|(scope, home)| scope != home)
        };
        let twin =
            matches.all().find(|object| is_outside(object) && crate::model::is_workload(object));
        for object in matches.all().filter(|object| !is_outside(object)) {
            let shared = twin.filter(|_| object.namespace().is_none() && !object.is::<Namespace>());
            snapshot.add(Candidate {
                objection: shared.map(|twin| format!("{twin} matches too, and may need it")),
                ..Candidate::new(object, Origin::Matched, format!("matches {selector}"))
            });
        }
        let outside: Vec<_> = matches.all().filter(|object| is_outside(object)).collect();
        if !outside.is_empty() {
            let message = format!("other namespaces have matches too: {}", text::some_of(outside));
            snapshot.warnings.push(teardown::error::Notice::new(message).hint("-A includes them"));
        }
        snapshot.warnings.extend(matches.warnings());
        snapshot.warnings.extend(snapshot.catalog.discovery.warnings());
    }
    Ok(())
}
