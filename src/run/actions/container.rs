//! A fresh look inside a CRD or a Namespace, just before it goes.

use std::sync::Arc;

use anyhow::{Result, bail};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Namespace;

use crate::backup::Section;
use crate::error::Notice;
use crate::inventory::{Catalog, Inventory, Policy, newcomers};
use crate::object::{Object, Uid};
use crate::run::Context;
use crate::text;

pub(super) type Expected = dyn Fn(&Object) -> bool + Send + Sync;

pub(super) struct Containers {
    pub objects: Vec<Arc<Object>>,
    pub catalog: Arc<Catalog>,
    /// What else may be in them, beside what the step shows.
    pub expected: Option<Arc<Expected>>,
}

impl Containers {
    /// Fails if one holds anything that the plan does not cover. What is new and covered is backed up.
    pub async fn recheck(
        &self,
        context: &Context,
        shown: impl Fn(&Uid) -> bool,
        policy: &Policy,
    ) -> Result<()> {
        for container in &self.objects {
            let mut catalog = Catalog::clone(&self.catalog);
            if container.is::<Namespace>() {
                // CRDs and APIs have gone since the plan was made, and others may have come.
                catalog = catalog.renewed(context.cluster().discover().await?);
            }
            let mut inventory: Inventory = Inventory::new(catalog);
            inventory.read(context.cluster(), inventory.queries_for_contents(container)).await?;
            if let Some(gap) = inventory.gaps().into_iter().find(|gap| !policy.accepts(gap)) {
                bail!(gap.clone());
            }
            let inside =
                inventory.objects().filter(|object| !inventory.is_incidental(object)).collect_vec();
            let is_expected = |uid: &Uid| {
                let object_and_test = inventory.by_uid(uid).zip(self.expected.as_ref());
                shown(uid) || object_and_test.is_some_and(|(object, expected)| expected(object))
            };
            let strangers = newcomers(&inside, is_expected);
            if !strangers.is_empty() {
                let message = format!(
                    "it now holds {}, which the plan does not cover",
                    text::some_of(strangers)
                );
                bail!(Notice::new(message).hint("run again for a new plan"));
            }
            let new = inside
                .into_iter()
                .filter(|object| !shown(object.uid()) && !object.meta.is_terminating());
            let new =
                new.filter_map(|object| Some((Section::of_dependent(object)?, object.clone())));
            context.backup().save(context.cluster(), new.collect()).await?;
        }
        Ok(())
    }
}
