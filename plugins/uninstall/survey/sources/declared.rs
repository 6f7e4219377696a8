//! Finds the live objects that manifests name, whether a file or a release holds those.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use teardown::cluster::{Cluster, Query};
use teardown::error::Notice;
use teardown::kubectl::Kubectl;
use teardown::object::{Crd, Key, Object, Resource};
use teardown::text;

use crate::model::manifests::Manifest;
use crate::model::{AddOn, Candidate, Origin, helm};
use crate::survey::by_name::{self, Address};
use crate::survey::{outline, surroundings};

/// A manifest, and what its source says about it.
pub struct Declaration<'a> {
    pub manifest: &'a Manifest,
    pub origin: Origin,
    pub reason: String,
    /// If it cannot be read, that blocks the run. Any other object is then kept.
    pub is_essential: bool,
    /// It should have Helm's label, which makes for a shorter list.
    pub has_helm_label: bool,
    /// Why a live object of its name must stay.
    pub objection: fn(&Manifest, &Object) -> Option<String>,
}

/// A declaration whose kind is served.
pub struct Located<'a> {
    pub declaration: Declaration<'a>,
    pub resource: Resource,
    pub key: Key,
}

impl Located<'_> {
    fn address(&self) -> Address {
        (self.resource.clone(), self.key.clone())
    }

    fn candidate(&self, live: &Arc<Object>) -> Candidate {
        let Declaration { manifest, origin, reason, objection, .. } = &self.declaration;
        Candidate { objection: objection(manifest, live), ..Candidate::new(live, *origin, reason) }
    }
}

/// Leaves out kinds that are no longer served.
pub async fn locate<'a>(
    cluster: &Cluster,
    declarations: Vec<Declaration<'a>>,
    add_on: &mut AddOn,
) -> Result<Vec<Located<'a>>> {
    let keys = declarations.iter().map(|declaration| &declaration.manifest.key);
    outline::define(cluster, &mut add_on.inventory, keys).await?;
    let (mut located, mut unserved, mut down) = (Vec::new(), Vec::new(), Vec::new());
    for declaration in declarations {
        let written = &declaration.manifest.key;
        match add_on.locate(written) {
            Some((resource, key)) => located.push(Located { declaration, resource, key }),
            None if add_on.inventory.catalog().discovery.is_failing(&written.group) => {
                down.push(written)
            }
            None => unserved.push(&written.kind),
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
    Ok(located.into_iter().unique_by(|object| object.key.clone()).collect())
}

/// `also` are read in the same round trip, and do not become candidates.
pub async fn read(
    cluster: &Cluster,
    located: &[Located<'_>],
    also: Vec<Address>,
    add_on: &mut AddOn,
) -> Result<()> {
    let forbidden = fetch(cluster, located, also, add_on).await?;
    let (unreadable, readable): (Vec<_>, Vec<_>) =
        located.iter().partition(|object| forbidden.contains(&object.key));
    for object in readable {
        let Located { declaration, resource, key } = object;
        match add_on.inventory.get(key) {
            Some(live) => add_on.candidates.push(object.candidate(live)),
            None if declaration.origin == Origin::Hook => {}
            None => add_on.absent.push(declaration.manifest.to_object(resource.clone(), key)?),
        }
    }
    let (essential, others) =
        unreadable.into_iter().partition(|object| object.declaration.is_essential);
    add_on.blockers.extend(may_not_read(essential, "which the add-on consists of"));
    add_on.warnings.extend(may_not_read(others, "so that is kept"));
    Ok(())
}

/// Returns the keys of what we may not read.
async fn fetch(
    cluster: &Cluster,
    located: &[Located<'_>],
    mut plain: Vec<Address>,
    add_on: &mut AddOn,
) -> Result<HashSet<Key>> {
    let (mut labelled, mut later) = (Vec::new(), Vec::new());
    for object in located {
        if object.resource.is::<Crd>() {
            // The surroundings have them, unless we may not list them.
            later.push(object.address());
        } else if object.declaration.has_helm_label {
            labelled.push(object.address());
        } else {
            plain.push(object.address());
        }
    }
    let lasting = located.iter().filter(|object| object.declaration.origin != Origin::Hook);
    let kinds =
        lasting.map(|object| Query::new(object.resource.clone(), object.key.namespace.as_deref()));
    let (mut fetched, plain, ()) = tokio::try_join!(
        by_name::fetch_among(
            cluster,
            by_name::unread(&add_on.inventory, labelled),
            helm::only_labelled
        ),
        by_name::fetch(cluster, by_name::unread(&add_on.inventory, plain)),
        surroundings::read_ahead(cluster, kinds.collect(), add_on),
    )?;
    later.append(&mut fetched.unlisted);
    fetched.extend(plain);
    fetched.extend(by_name::fetch(cluster, by_name::unread(&add_on.inventory, later)).await?);
    Ok(fetched.add_to(&mut add_on.inventory)?.into_iter().collect())
}

fn may_not_read(objects: Vec<&Located>, consequence: &str) -> Option<Notice> {
    if objects.is_empty() {
        return None;
    }
    let names = text::some_of(objects.iter().map(|object| &object.key));
    let notice = Notice::new(format!("you may not read {names}, {consequence}"));
    Some(notice.hint("ask a cluster administrator for that right"))
}
