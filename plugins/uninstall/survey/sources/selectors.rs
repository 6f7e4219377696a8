//! `-l`: the objects that match, in every kind.

use anyhow::Result;
use async_trait::async_trait;
use itertools::Itertools;
use k8s_openapi::api::core::v1::Namespace;
use kube::core::Selector;
use teardown::cluster::{Cluster, Query};
use teardown::error::Notice;
use teardown::inventory::Inventory;
use teardown::object::Object;
use teardown::text;

use super::{Search, Source};
use crate::model::{AddOn, Candidate, Origin, is_workload};

pub struct FromSelectors {
    pub selectors: Vec<Selector>,
    pub all_namespaces: bool,
}

#[async_trait(?Send)]
impl Source for FromSelectors {
    async fn find(&self, search: &Search, add_on: &mut AddOn) -> Result<()> {
        for selector in &self.selectors {
            self.add_matches(search.cluster, selector, add_on).await?;
        }
        add_on.warnings.extend(add_on.inventory.catalog().discovery.warnings());
        Ok(())
    }

    fn label(&self) -> Option<String> {
        self.selectors.first().map(ToString::to_string)
    }

    fn identity(&self) -> Option<String> {
        Some(self.selectors.iter().join(" "))
    }

    fn needs_crds(&self) -> bool {
        true
    }
}

impl FromSelectors {
    async fn add_matches(
        &self,
        cluster: &Cluster,
        selector: &Selector,
        add_on: &mut AddOn,
    ) -> Result<()> {
        // Other namespaces are asked too: a second install there shares the cluster-wide objects.
        let catalog = add_on.inventory.catalog();
        let queries = catalog
            .lasting()
            .map(|kind| Query::new(kind.resource.clone(), None).labels(selector.clone()));
        let mut matches: Inventory = Inventory::new(catalog.clone());
        matches.read(cluster, queries).await?;
        matches.narrow(cluster, &[add_on.namespace.clone()].into()).await?;

        let (inside, outside): (Vec<_>, Vec<_>) = matches.objects().partition(|object| {
            self.all_namespaces || namespace_of(object).is_none_or(|name| name == add_on.namespace)
        });
        let twin = outside.iter().find(|object| is_workload(object));
        for object in inside {
            let live = add_on.inventory.insert(Object::clone(object))?;
            let mut candidate =
                Candidate::new(&live, Origin::Matched, format!("matches {selector}"));
            if namespace_of(object).is_none() {
                candidate.objection =
                    twin.map(|twin| format!("{twin} matches too, and may need it"));
            }
            add_on.candidates.push(candidate);
        }
        if !outside.is_empty() {
            let message = format!("other namespaces have matches too: {}", text::some_of(outside));
            add_on.warnings.push(Notice::new(message).hint("-A includes them"));
        }
        add_on.warnings.extend(matches.warnings());
        Ok(())
    }
}

/// A Namespace counts as being in itself.
fn namespace_of(object: &Object) -> Option<&str> {
    if object.is::<Namespace>() { Some(object.name()) } else { object.namespace() }
}
