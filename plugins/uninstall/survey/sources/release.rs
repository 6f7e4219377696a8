//! `helm/NAME`.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use itertools::Itertools;
use teardown::error::Notice;
use teardown::object::Key;
use teardown::text;

use super::{Search, Source, declared, see_list};
use crate::model::helm::{self, Release, ReleaseName};
use crate::model::{AddOn, Candidate, Origin};
use crate::survey::{outline, read_named, remains};

pub struct FromRelease {
    pub name: String,
    pub must_exist: bool,
    /// Without a record, what still has its marks is the add-on.
    pub seeks_remains: bool,
}

#[async_trait(?Send)]
impl Source for FromRelease {
    async fn find(&self, search: &Search, add_on: &mut AddOn) -> Result<()> {
        let Some(release) = self.open(search).await?.map(Arc::new) else {
            if self.seeks_remains {
                self.add_remains(search, add_on).await?;
            }
            if self.must_exist && add_on.journals.is_empty() && add_on.candidates.is_empty() {
                bail!(self.not_found(search, &add_on.namespace));
            }
            return Ok(());
        };
        add_on.release = Some(release.clone());
        for cause in &release.unreadable_definitions {
            let message = format!("cannot read the chart's {cause}, so that is left");
            add_on.warnings.push(Notice::new(message));
        }
        let located = declared::locate(search.cluster, &release.manifests, add_on).await?;
        declared::read(search.cluster, &located, add_on).await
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
            search.history.require_all()?;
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

    async fn add_remains(&self, search: &Search<'_>, add_on: &mut AddOn) -> Result<()> {
        let release = ReleaseName { name: self.name.clone(), namespace: add_on.namespace.clone() };
        let marked =
            remains::marked(search.cluster, add_on.inventory.catalog(), &release.namespace).await?;
        let own = marked.objects().filter(|it| remains::release_of(it).as_ref() == Some(&release));
        let keys = own.map(|object| Key::of(object)).collect_vec();
        outline::define(search.cluster, &mut add_on.inventory, &keys).await?;
        read_named(search.cluster, add_on, &keys).await?;
        let live = keys.iter().filter_map(|key| add_on.inventory.get(key));
        add_on.candidates.extend(live.map(|live| Candidate {
            policy: helm::live_policy(live),
            ..Candidate::new(live, Origin::Declared, "left by the release")
        }));
        Ok(())
    }

    /// With the likeliest slip.
    fn not_found(&self, search: &Search, namespace: &str) -> Notice {
        let name = &self.name;
        let newest = helm::newest(search.records.objects());
        let known = newest.iter().map(|record| ReleaseName::of_record(record)).collect_vec();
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
