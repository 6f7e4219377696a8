//! Reads what has become of the objects in a backup, and of those that they refer to.

use std::collections::HashSet;

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::core::v1::{
    ConfigMap, Namespace, PersistentVolume, PersistentVolumeClaim, Secret,
};
use kube::core::{Expression, Selector};

use super::owners::{references, written_key};
use crate::backup::Contents;
use crate::cluster::{Cluster, Query};
use crate::inventory::{Catalog, Inventory, by_name};
use crate::object::{Key, Object, helm, webhooks};

pub struct Survey {
    pub inventory: Inventory,
    /// What the user may not read.
    pub forbidden: HashSet<Key>,
}

pub async fn survey(cluster: &Cluster, backup: &Contents) -> Result<Survey> {
    let mut inventory = Inventory::new(Catalog::new(cluster.discover().await?));
    let catalog = inventory.catalog();
    let saved = || backup.objects.iter().map(|stored| &stored.object);
    // Two versions of one object would always differ.
    let as_saved = saved().filter_map(|object| {
        Some((catalog.discovery.in_version(&object.resource)?.resource.clone(), Key::of(object)))
    });
    let others = referred_to(backup).into_iter().filter_map(|key| catalog.locate(&key, "default"));
    let addresses = as_saved.chain(others).unique_by(|(_, key)| key.clone()).collect_vec();

    let has_claims = saved().any(Object::is::<PersistentVolumeClaim>);
    let volumes = has_claims.then(|| Query::of::<PersistentVolume>(None));
    let records = saved().filter(|object| helm::is_record(object)).flat_map(release_queries);
    let (fetched, ()) = tokio::try_join!(
        by_name::fetch(cluster, addresses),
        inventory.read(cluster, records.chain(volumes).collect_vec())
    )?;
    let forbidden = fetched.add_to(&mut inventory)?.into_iter().collect();
    Ok(Survey { inventory, forbidden })
}

fn referred_to(backup: &Contents) -> Vec<Key> {
    let mut keys = backup.made.clone();
    for object in backup.objects.iter().map(|stored| &stored.object) {
        let key = Key::of(object);
        keys.extend(object.namespace().map(|name| Key::named::<Namespace>(None, name)));
        keys.extend(object.meta.owner_references.iter().map(|owner| written_key(owner, &key)));
        keys.extend(webhooks::services(object));
        keys.push(key);
    }
    for edit in &backup.edits {
        keys.extend(references(&edit.before).iter().map(|owner| written_key(owner, &edit.key)));
        keys.push(edit.key.clone());
    }
    keys
}

/// Whether its release has been installed again.
fn release_queries(record: &Object) -> [Query; 2] {
    let name = record.meta.label("name").unwrap_or_default();
    let labels = [("owner", "helm"), ("name", name)]
        .map(|(key, value)| Expression::Equal(key.into(), value.into()));
    [Query::of::<Secret>(record.namespace()), Query::of::<ConfigMap>(record.namespace())]
        .map(|query| query.labels(Selector::from_iter(labels.clone())))
}
