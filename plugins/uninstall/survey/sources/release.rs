//! `helm/NAME`.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use itertools::Itertools;
use k8s_openapi::api::core::v1::Namespace;
use teardown::error::Notice;
use teardown::object::{Key, Object, Resource};
use teardown::text;

use super::declared::{self, Declaration};
use super::{Search, Source, see_list};
use crate::model::helm::{self, Release, ReleaseName};
use crate::model::manifests::Manifest;
use crate::model::{AddOn, Origin, authors};
use crate::survey::records;

pub struct FromRelease {
    pub name: String,
    pub must_exist: bool,
}

#[async_trait(?Send)]
impl Source for FromRelease {
    async fn find(&self, search: &Search, add_on: &mut AddOn) -> Result<()> {
        let Some(release) = self.open(search).await?.map(Arc::new) else {
            if self.must_exist && add_on.journals.is_empty() {
                bail!(self.not_found(search, &add_on.namespace));
            }
            return Ok(());
        };
        add_on.release = Some(release.clone());
        for cause in &release.unreadable_definitions {
            add_on
                .warnings
                .push(Notice::new(format!("cannot read the chart's {cause}, so that is left")));
        }
        let located = declared::locate(search.cluster, declarations(&release), add_on).await?;
        let namespace =
            (Resource::of::<Namespace>(), Key::named::<Namespace>(None, &add_on.namespace));
        declared::read(search.cluster, &located, vec![namespace], add_on).await
    }
}

impl FromRelease {
    /// Reads the records that say what is installed. The current ones nearly always are those.
    async fn open(&self, search: &Search<'_>) -> Result<Option<Release>> {
        let records = search.history.objects().filter(|record| {
            helm::is_record(record) && ReleaseName::of_record(record).name == self.name
        });
        let mut history =
            records.cloned().sorted_by_key(|record| helm::revision(record)).collect_vec();
        // One driver's records are enough; none at all must not pass for "no such release".
        if history.is_empty() {
            records::require_all(&search.history)?;
        }
        for index in helm::in_force(&history) {
            let record = &history[index];
            history[index] = match search.records.get(&Key::of(record)) {
                Some(whole) if whole.meta.resource_version == record.meta.resource_version => {
                    whole.clone()
                }
                _ => {
                    let whole = search.cluster.refresh(record).await?;
                    whole.with_context(|| format!("{record} went while it was being read"))?.into()
                }
            };
        }
        Release::of(history)
    }

    /// With the likeliest slip.
    fn not_found(&self, search: &Search, namespace: &str) -> Notice {
        let name = &self.name;
        let known = helm::newest(search.records.objects())
            .into_iter()
            .map(|record| ReleaseName::of_record(record))
            .collect_vec();
        let here = known.iter().filter(|release| release.namespace == namespace);
        let hint = if let Some(elsewhere) = known.iter().find(|release| release.name == *name) {
            format!("there is one in namespace {0}: pass -n {0}", elsewhere.namespace)
        } else if let Some(nearest) = text::nearest(name, here.map(|release| &*release.name)) {
            format!("did you mean {nearest}?")
        } else {
            see_list()
        };
        Notice::new(format!("there is no Helm release {name} in namespace {namespace}")).hint(hint)
    }
}

fn declarations(release: &Release) -> Vec<Declaration<'_>> {
    let template = |manifest, origin, reason: &str| Declaration {
        manifest,
        origin,
        reason: reason.into(),
        is_essential: true,
        has_helm_label: true,
        objection: against_template,
    };
    let extra = |manifest, origin, reason, objection| Declaration {
        is_essential: false,
        has_helm_label: false,
        objection,
        ..template(manifest, origin, reason)
    };
    let current = release
        .manifests
        .iter()
        .map(|manifest| template(manifest, Origin::Declared, "in the release"));
    // Marking the release as uninstalling erases the sign that a rollback failed.
    let earlier = release
        .earlier
        .iter()
        .map(|manifest| template(manifest, Origin::Found, "in an earlier revision"));
    let crds = release
        .definitions
        .iter()
        .map(|manifest| extra(manifest, Origin::Declared, "in the chart's crds/", against_crd));
    let hooks = release
        .hooks
        .iter()
        .map(|hook| extra(&hook.manifest, Origin::Hook, "left by a hook", against_hook));
    current.chain(earlier).chain(crds).chain(hooks).collect()
}

fn against_template(manifest: &Manifest, live: &Object) -> Option<String> {
    // Helm has marked what it applies only since 3.2.
    let is_helms = ReleaseName::marked_on(&live.meta).is_some() || authors::include_helm(live);
    objection(manifest, live, is_helms, "it is not the one that Helm made")
}

fn against_crd(manifest: &Manifest, live: &Object) -> Option<String> {
    objection(manifest, live, authors::began_with_helm(live), "it was not installed by Helm")
}

fn against_hook(manifest: &Manifest, live: &Object) -> Option<String> {
    objection(manifest, live, helm::is_hook(live), "it only shares the name of a hook")
}

fn objection(manifest: &Manifest, live: &Object, is_helms: bool, doubt: &str) -> Option<String> {
    let policy = helm::keep_policy(|key| manifest.helm_annotation(key))
        .or_else(|| helm::keep_policy(|key| live.meta.annotation(key)));
    if is_helms { policy } else { policy.or(Some(doubt.into())) }
}
