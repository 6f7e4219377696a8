//! Finds the live objects that manifests name, whether a file or a release holds those.

use std::collections::HashSet;

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::core::v1::Namespace;
use teardown::cluster::{Cluster, Query};
use teardown::error::Notice;
use teardown::inventory::by_name::{fetch, fetch_among, unread};
use teardown::kubectl::Kubectl;
use teardown::object::{Crd, Key, Resource};
use teardown::text;

use crate::model::manifests::{Manifest, Part};
use crate::model::{AddOn, Candidate, Origin, helm};
use crate::survey::{outline, surroundings};

/// A manifest whose kind is served, and where its object would be.
pub struct Declared<'a> {
    pub manifest: &'a Manifest,
    pub resource: Resource,
    pub key: Key,
}

/// Leaves out kinds that are no longer served.
pub async fn locate<'a>(
    cluster: &Cluster,
    manifests: &'a [Manifest],
    add_on: &mut AddOn,
) -> Result<Vec<Declared<'a>>> {
    let keys = manifests.iter().map(|manifest| &manifest.key);
    outline::define(cluster, &mut add_on.inventory, keys).await?;
    let discovery = add_on.inventory.catalog().discovery.clone();
    let (mut located, mut unserved, mut down) = (Vec::new(), Vec::new(), Vec::new());
    for manifest in manifests {
        match add_on.locate(&manifest.key) {
            Some((resource, key)) => located.push(Declared { manifest, resource, key }),
            None if discovery.is_failing(&manifest.key.group) => down.push(&manifest.key),
            None => unserved.push(&manifest.key.kind),
        }
    }
    if !down.is_empty() {
        let message = format!("the API for {} does not answer", text::some_of(down));
        let hint = format!("bring it back, or see: {}", Kubectl::new(["uninstall", "doctor"]));
        add_on.blockers.push(Notice::new(message).hint(hint));
    }
    if !unserved.is_empty() {
        let kinds = text::some_of(unserved.into_iter().unique());
        let message = format!("the server has no kind {kinds}, so such objects count as gone");
        add_on.warnings.push(Notice::new(message));
    }
    Ok(located.into_iter().unique_by(|declared| declared.key.clone()).collect())
}

pub async fn read(cluster: &Cluster, all: &[Declared<'_>], add_on: &mut AddOn) -> Result<()> {
    let forbidden = fetch_all(cluster, all, add_on).await?;
    let (mut needed, mut extra) = (Vec::new(), Vec::new());
    for Declared { manifest, resource, key } in all {
        let (origin, reason) = match manifest.part {
            Part::File => (Origin::Declared, format!("in {}", manifest.file_name())),
            Part::Template => (Origin::Declared, "in the release".into()),
            // Marking the release as uninstalling erases the sign that a rollback failed.
            Part::EarlierTemplate => (Origin::Found, "in an earlier revision".into()),
            Part::ChartCrd => (Origin::Declared, "in the chart's crds/".into()),
            Part::Hook => (Origin::Hook, "left by a hook".into()),
        };
        if forbidden.contains(key) {
            let is_extra = matches!(manifest.part, Part::ChartCrd | Part::Hook);
            if is_extra { extra.push(key) } else { needed.push(key) }
        } else if let Some(live) = add_on.inventory.get(key) {
            let (objection, policy) =
                (helm::objection(manifest, live), helm::policy(manifest, live));
            add_on.candidates.push(Candidate {
                objection,
                policy,
                ..Candidate::new(live, origin, reason)
            });
        } else if manifest.part != Part::Hook {
            add_on.absent.push(manifest.to_object(resource.clone(), key)?);
        }
    }
    add_on.blockers.extend(may_not_read(&needed, "which the add-on consists of"));
    add_on.warnings.extend(may_not_read(&extra, "so that is kept"));
    Ok(())
}

/// Returns the keys of what we may not read.
async fn fetch_all(
    cluster: &Cluster,
    all: &[Declared<'_>],
    add_on: &mut AddOn,
) -> Result<HashSet<Key>> {
    let (mut labelled, mut plain, mut later) = (Vec::new(), Vec::new(), Vec::new());
    if add_on.release.is_some() {
        plain.extend(add_on.locate(&Key::named::<Namespace>(None, &add_on.namespace)));
    }
    for Declared { manifest, resource, key } in all {
        let group = match manifest.part {
            // The surroundings have them, unless we may not list them.
            _ if resource.is::<Crd>() => &mut later,
            Part::Template | Part::EarlierTemplate => &mut labelled,
            _ => &mut plain,
        };
        group.push((resource.clone(), key.clone()));
    }
    let lasting = all.iter().filter(|declared| declared.manifest.part != Part::Hook);
    let kinds = lasting.map(|one| Query::new(one.resource.clone(), one.key.namespace.as_deref()));
    let (mut fetched, plain, ()) = tokio::try_join!(
        fetch_among(cluster, unread(&add_on.inventory, labelled), helm::only_labelled),
        fetch(cluster, unread(&add_on.inventory, plain)),
        surroundings::read_ahead(cluster, kinds.collect(), add_on),
    )?;
    later.append(&mut fetched.unlisted);
    fetched.extend(plain);
    fetched.extend(fetch(cluster, unread(&add_on.inventory, later)).await?);
    Ok(fetched.add_to(&mut add_on.inventory)?.into_iter().collect())
}

fn may_not_read(keys: &[&Key], consequence: &str) -> Option<Notice> {
    let notice = Notice::new(format!("you may not read {}, {consequence}", text::some_of(keys)));
    (!keys.is_empty()).then(|| notice.hint("ask a cluster administrator for that right"))
}
