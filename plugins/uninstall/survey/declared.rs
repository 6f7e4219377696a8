//! Finds the live objects that manifests, a release and a journal name.

use std::collections::HashSet;

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::core::v1::Namespace;
use teardown::cluster::Cluster;
use teardown::error::Notice;
use teardown::text;

use super::by_name::{self, Address};
use super::entry::{Entry, Part};
use super::{Candidate, Origin, Snapshot, misplaced, surroundings};
use crate::args::Options;
use crate::model::{Crd, Key};
use crate::sources::Source;
use crate::sources::helm;
use crate::sources::manifests::Manifest;

pub async fn read(cluster: &Cluster, source: &Source, snapshot: &mut Snapshot) -> Result<()> {
    let release = snapshot.release.clone();
    let mut manifests = source.manifests.iter().map(|it| (it, Part::File)).collect_vec();
    if let Some(release) = &release {
        manifests.extend(release.manifests.iter().map(|it| (it, Part::Template)));
        manifests.extend(release.earlier.iter().map(|it| (it, Part::EarlierTemplate)));
        manifests.extend(release.definitions.iter().map(|it| (it, Part::ChartCrd)));
        manifests.extend(release.hooks.iter().map(|hook| (&hook.manifest, Part::Hook)));
        let unread =
            |cause| Notice::new(format!("cannot read the chart's {cause}, so that is left"));
        snapshot.warnings.extend(release.unreadable_definitions.iter().map(unread));
    }
    let journaled = snapshot.facts.found.iter().map(|found| &found.key);
    let mut keys = manifests.iter().map(|(manifest, _)| &manifest.key).chain(journaled);
    if keys.any(|key| snapshot.catalog.needs_definition(key)) {
        snapshot.read_definitions(cluster).await?;
    }
    let entries = locate(manifests, source, snapshot)?;
    let unreadable = fetch(cluster, &entries, snapshot).await?;
    for entry in entries.iter().filter(|entry| !unreadable.contains(&entry.key)) {
        match snapshot.world.get(&entry.key).cloned() {
            Some(live) => snapshot.candidates.push(entry.candidate(&live)),
            None if entry.part == Part::Hook => {}
            None => {
                snapshot.absent.push(entry.manifest.to_object(entry.resource.clone(), &entry.key)?)
            }
        }
    }
    for found in &snapshot.facts.found {
        let live = snapshot.world.get(&found.key).filter(|live| *live.uid() == found.uid);
        snapshot.candidates.extend(live.map(|it| Candidate::new(it, Origin::Found, &found.reason)));
    }
    report_unreadable(&entries, &unreadable, snapshot);
    misplaced::check(cluster, source, &entries, snapshot).await
}

/// Helm records nothing about a namespace that it created, so only the user can say that it goes.
pub fn add_release_namespace(snapshot: &mut Snapshot, options: &Options) {
    let key = Key::named::<Namespace>(None, &snapshot.namespace);
    let target = snapshot.release.as_ref().map(|release| release.mark().namespace);
    if options.delete_namespace && target.as_ref() == Some(&snapshot.namespace) {
        let candidate = |it| Candidate::new(it, Origin::Found, "the release's namespace");
        snapshot.candidates.extend(snapshot.world.get(&key).map(candidate));
    }
}

/// Leaves out kinds that are no longer served.
fn locate<'a>(
    manifests: Vec<(&'a Manifest, Part)>,
    source: &Source,
    snapshot: &mut Snapshot,
) -> Result<Vec<Entry<'a>>> {
    let (mut entries, mut unserved, mut down) = (Vec::new(), Vec::new(), Vec::new());
    for (manifest, part) in manifests {
        let Some((resource, key)) = snapshot.catalog.locate(&manifest.key, &snapshot.namespace)
        else {
            if part == Part::File && snapshot.catalog.is_misspelt(&manifest.key) {
                let (kind, version) = (&manifest.key.kind, &manifest.body["apiVersion"]);
                return Err(manifest
                    .fault(&format!("there is no kind {kind:?} in {version}"))
                    .usage());
            }
            let is_down = snapshot.catalog.discovery.is_failing(&manifest.key.group);
            if is_down { &mut down } else { &mut unserved }.push(&manifest.key);
            continue;
        };
        // As with kubectl: whoever passes -n expects nothing to happen in another namespace.
        if let (Part::File, Some(asked), Some(own)) =
            (part, &source.scope.namespace, &key.namespace)
            && asked != own
        {
            let fault = manifest.fault(&format!("{key} is not in namespace {asked}"));
            return Err(fault.hint("leave out -n").usage());
        }
        entries.push(Entry { manifest, part, resource, key });
    }
    if !down.is_empty() {
        let message = format!("the API for {} does not answer", text::some_of(down));
        let hint = "bring it back, or see: kubectl uninstall doctor";
        snapshot.blockers.push(Notice::new(message).hint(hint));
    }
    if !unserved.is_empty() {
        let kinds = text::some_of(unserved.iter().map(|key| &key.kind).unique());
        let message = format!("the server has no kind {kinds}, so such objects count as gone");
        snapshot.warnings.push(Notice::new(message));
    }
    Ok(entries.into_iter().unique_by(|entry| entry.key.clone()).collect())
}

/// Returns the keys of what we may not read.
async fn fetch(
    cluster: &Cluster,
    entries: &[Entry<'_>],
    snapshot: &mut Snapshot,
) -> Result<HashSet<Key>> {
    let home =
        snapshot.release.as_ref().map(|_| Key::named::<Namespace>(None, &snapshot.namespace));
    let undeclared = snapshot.facts.found.iter().map(|found| &found.key).chain(&home);
    let mut others = undeclared
        .filter_map(|key| snapshot.catalog.locate(key, &snapshot.namespace))
        .collect_vec();
    let (mut templates, mut definitions) = (Vec::new(), Vec::new());
    for entry in entries {
        let group = match entry.part {
            // The surroundings have them, unless we may not list them.
            _ if entry.resource.is::<Crd>() => &mut definitions,
            part if part.is_template() => &mut templates,
            _ => &mut others,
        };
        group.push((entry.resource.clone(), entry.key.clone()));
    }
    let lasting = entries.iter().filter(|entry| entry.part != Part::Hook);
    let presences = lasting.map(|it| (it.resource.clone(), it.key.namespace.clone())).collect();
    let (mut fetched, others, ()) = tokio::try_join!(
        by_name::fetch_among(cluster, unread(templates, snapshot), helm::only_labelled),
        by_name::fetch(cluster, unread(others, snapshot)),
        surroundings::read_ahead(cluster, &presences, snapshot),
    )?;
    definitions.append(&mut fetched.unlisted);
    fetched.extend(others);
    fetched.extend(by_name::fetch(cluster, unread(definitions, snapshot)).await?);
    fetched.objects.into_iter().for_each(|object| snapshot.world.insert(object));
    Ok(fetched.forbidden.into_iter().collect())
}

fn unread(mut wanted: Vec<Address>, snapshot: &Snapshot) -> Vec<Address> {
    wanted.retain(|(resource, key)| !snapshot.world.has_whole(resource, key.namespace.as_deref()));
    wanted
}

fn report_unreadable(entries: &[Entry], unreadable: &HashSet<Key>, snapshot: &mut Snapshot) {
    let (needed, extra): (Vec<_>, Vec<_>) = (entries.iter())
        .filter(|entry| unreadable.contains(&entry.key))
        .partition(|entry| entry.part == Part::File || entry.part.is_template());
    let notice = |entries: Vec<&Entry>, consequence| {
        let names = text::some_of(entries.iter().map(|entry| &entry.key));
        let notice = Notice::new(format!("you may not read {names}, {consequence}"));
        (!entries.is_empty()).then(|| notice.hint("ask a cluster administrator for that right"))
    };
    snapshot.blockers.extend(notice(needed, "which the add-on consists of"));
    snapshot.warnings.extend(notice(extra, "so that is kept"));
}
