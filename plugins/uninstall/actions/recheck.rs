//! A fresh look inside a CRD or a Namespace, just before it goes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use itertools::Itertools;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use teardown::cluster::Query;
use teardown::error::Notice;
use teardown::object::{Object, Owners, Resource, Uid, marks};
use teardown::plan::rights::Right;
use teardown::run::backup::{Saved, Shelf};
use teardown::run::{Action, Context, Outcome};
use teardown::text;

use crate::guards::namespaces::{is_by_product, is_incidental};
use crate::model::{Signature, stands_for_data};
use crate::survey::{Catalog, World};

pub struct Recheck {
    pub container: Arc<Object>,
    /// The kinds that it may hold.
    pub kinds: Vec<Resource>,
    /// What the plan says that the step takes along.
    pub takes: Vec<Arc<Object>>,
    pub expected: Arc<HashSet<Uid>>,
    pub signature: Arc<Signature>,
    pub then: Arc<dyn Action>,
}

impl Recheck {
    async fn look(&self, context: &Context) -> Result<()> {
        let scope = self.container.is::<Namespace>().then(|| self.container.name());
        let kinds =
            if scope.is_some() { self.kinds_now(context).await? } else { self.kinds.clone() };
        let queries = kinds.into_iter().map(|kind| Query::new(kind, scope));
        let world = World::of(context.cluster(), queries).await?.whole()?;
        let owners = Owners::new(world.all());
        let inside = world.all().filter(|it| !is_incidental(it) && !it.meta.is_terminating());
        let (strangers, known): (Vec<_>, Vec<_>) =
            inside.partition(|it| self.is_stranger(it, &owners));
        if !strangers.is_empty() {
            let message =
                format!("it now holds {}, which the plan does not cover", text::some_of(strangers));
            bail!(Notice::new(message).hint("run again for a new plan"));
        }
        let newcomers = known.into_iter().filter(|object| !self.expected.contains(object.uid()));
        context.backup().save(context.cluster(), shelved(newcomers)).await
    }

    /// CRDs and APIs have gone since the plan was made, and others may have come.
    async fn kinds_now(&self, context: &Context) -> Result<Vec<Resource>> {
        let catalog = Catalog::new(context.cluster().discover().await?);
        // The plan knows the versions that need no conversion.
        let mut planned: HashMap<_, _> = self.kinds.iter().map(|it| (it.to_string(), it)).collect();
        let as_planned = |now: Resource| planned.remove(&now.to_string()).cloned().unwrap_or(now);
        Ok(catalog.namespaced().map(as_planned).collect())
    }

    fn is_stranger(&self, object: &Arc<Object>, owners: &Owners) -> bool {
        let is_precious = object.is::<Secret>() || stands_for_data(object);
        let top = owners.top(object);
        let is_ours = |object: &Object| {
            self.expected.contains(object.uid()) || is_by_product(&self.signature, object)
        };
        let follows_ours = is_ours(top.object)
            || top.beyond.is_some_and(|owner| self.expected.contains(&owner.uid));
        marks::is_kept(&object.meta) || !(is_ours(object) || (follows_ours && !is_precious))
    }
}

fn shelved<'a>(objects: impl Iterator<Item = &'a Arc<Object>>) -> Vec<Saved> {
    objects.filter_map(|object| Some((Shelf::of_dependent(object)?, object.clone()))).collect()
}

#[async_trait]
impl Action for Recheck {
    fn rights(&self) -> Vec<Right> {
        self.then.rights()
    }

    fn feeds(&self) -> Vec<Query> {
        self.then.feeds()
    }

    fn takes(&self) -> &[Arc<Object>] {
        &self.takes
    }

    fn saves(&self) -> Vec<Saved> {
        self.then.saves().into_iter().chain(shelved(self.takes.iter())).collect_vec()
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        if !self.container.meta.is_terminating() {
            self.look(context).await?;
        }
        self.then.perform(context).await
    }
}
