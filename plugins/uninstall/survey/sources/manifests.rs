//! `-f` and `-k`.

use anyhow::{Result, bail};
use async_trait::async_trait;
use itertools::Itertools;
use teardown::cluster::{Cluster, Query};
use teardown::error::Notice;
use teardown::inventory::Catalog;
use teardown::object::Key;

use super::declared::{self, Declared};
use super::{Search, Source};
use crate::model::manifests::Manifest;
use crate::model::{AddOn, Inventory};

pub struct FromManifests {
    pub manifests: Vec<Manifest>,
    /// From `-n`.
    pub namespace: Option<String>,
}

#[async_trait(?Send)]
impl Source for FromManifests {
    async fn find(&self, search: &Search, add_on: &mut AddOn) -> Result<()> {
        let located = declared::locate(search.cluster, &self.manifests, add_on).await?;
        self.manifests.iter().try_for_each(|manifest| self.check(manifest, add_on))?;
        declared::read(search.cluster, &located, add_on).await?;
        self.check_namespace(search.cluster, &located, add_on).await
    }

    fn label(&self) -> Option<String> {
        Some(self.manifests.first()?.file_name().into())
    }

    /// The same wherever the files are.
    fn identity(&self) -> Option<String> {
        let mut checksum = flate2::Crc::new();
        for key in self.manifests.iter().map(|manifest| &manifest.key).sorted().dedup() {
            checksum.update(key.to_string().as_bytes());
        }
        Some(format!("{:08x}", checksum.sum()))
    }
}

impl FromManifests {
    fn check(&self, manifest: &Manifest, add_on: &AddOn) -> Result<()> {
        let Manifest { key: Key { kind, .. }, api_version, .. } = manifest;
        let located = add_on.locate(&manifest.key);
        if located.is_none() && is_misspelt(&manifest.key, add_on.inventory.catalog()) {
            return Err(manifest
                .fault(&format!("there is no kind {kind:?} in {api_version:?}"))
                .usage());
        }
        // As with kubectl: whoever passes -n expects nothing to happen in another namespace.
        if let (Some((_, key)), Some(asked)) = (located, &self.namespace)
            && key.namespace.as_ref().is_some_and(|own| own != asked)
        {
            let fault = manifest.fault(&format!("{key} is not in namespace {asked}"));
            return Err(fault.hint("leave out -n").usage());
        }
        Ok(())
    }

    /// With `-n` forgotten, only the cluster-wide half of a working install would go. A rerun finds
    /// the namespace empty too, so it takes a namesake elsewhere to stop the run.
    async fn check_namespace(
        &self,
        cluster: &Cluster,
        located: &[Declared<'_>],
        add_on: &mut AddOn,
    ) -> Result<()> {
        let defaulted = located.iter().filter(|object| {
            object.manifest.key.namespace.is_none() && object.key.namespace.is_some()
        });
        let defaulted = defaulted.collect_vec();
        let workload =
            defaulted.iter().find(|object| !object.resource.controlled_kinds().is_empty());
        let Some(sample) = workload.or(defaulted.first()) else { return Ok(()) };
        if defaulted.iter().any(|object| add_on.inventory.get(&object.key).is_some()) {
            return Ok(());
        }
        let here = &add_on.namespace;
        let absence = format!("none of the objects that name no namespace is in {here}");
        if self.namespace.is_none() && !add_on.candidates.is_empty() {
            let query = Query::new(sample.resource.clone(), None).metadata_only();
            let namesakes =
                Inventory::listing(cluster, [query.field("metadata.name", &sample.key.name)])
                    .await?;
            if let Some(namesake) = namesakes.objects().next() {
                let there = namesake.namespace().unwrap_or_default();
                let hint = format!("pass -n {there}; if that is something else, pass -n {here}");
                bail!(Notice::new(format!("{absence}, but there is {namesake}")).hint(hint));
            }
        }
        add_on.warnings.push(Notice::new(absence).hint("if they were applied elsewhere, pass -n"));
        Ok(())
    }
}

/// Whether a kind that is not served never was. Only Kubernetes' own groups have no dot.
fn is_misspelt(written: &Key, catalog: &Catalog) -> bool {
    let mut served = catalog.kinds().map(|kind| &kind.resource);
    (!written.group.contains('.') && written.kind != "PodSecurityPolicy")
        || served.any(|kind| {
            kind.group == written.group && kind.kind.eq_ignore_ascii_case(&written.kind)
        })
}
