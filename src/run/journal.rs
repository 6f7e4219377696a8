//! Facts that a rerun needs after the run has destroyed their evidence, in a small ConfigMap.

use std::marker::PhantomData;

use anyhow::{Context as _, Result, bail};
use async_trait::async_trait;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::ObjectMeta;
use kube::core::params::{DeleteParams, PostParams};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Action, Context, Outcome, Step};
use crate::cluster::{Cluster, Request, Right};
use crate::error::Notice;
use crate::kubectl::Kubectl;
use crate::object::marks::JOURNAL;
use crate::object::{Object, Resource};
use crate::plan::{Effect, Guarded, Lock, Subject, Verb};
use crate::text;

/// What one kind of run writes down. It must hold no secret.
pub trait Facts: Serialize + DeserializeOwned + Send + Sync + 'static {
    const PLUGIN: &'static str;
    /// Raise it, with a migration, when older facts no longer deserialize.
    const VERSION: u32;
}

pub struct Journal<F> {
    namespace: String,
    name: String,
    facts: PhantomData<F>,
}

impl<F> Clone for Journal<F> {
    fn clone(&self) -> Self {
        Self { namespace: self.namespace.clone(), name: self.name.clone(), facts: PhantomData }
    }
}

impl<F: Facts> Journal<F> {
    /// `target` is any text that is the same for a rerun. `namespace` must outlive the run.
    pub fn new(namespace: &str, target: &str) -> Self {
        let name = text::object_name(F::PLUGIN, target);
        Self { namespace: namespace.into(), name, facts: PhantomData }
    }

    /// What an unfinished run left. A user who may not read the journal has written none.
    pub async fn read(&self, cluster: &Cluster) -> Result<Option<F>> {
        match cluster.get(&resource(), Some(&self.namespace), &self.name).await {
            Err(error) if error.is_forbidden() => Ok(None),
            found => found?.as_ref().map(Self::facts_in).transpose(),
        }
    }

    /// Reads a journal that was found by listing [`JOURNAL`].
    pub fn facts_in(object: &Object) -> Result<F> {
        let data = object.parse::<ConfigMap>()?.data.unwrap_or_default();
        if object.meta.label(JOURNAL) != Some(F::PLUGIN) {
            bail!("{object} has the name of our journal, but is not ours");
        }
        if data.get("version") != Some(&F::VERSION.to_string()) {
            bail!(
                Notice::new(format!("another release of this plugin wrote {object}"))
                    .hint("upgrade, and run again")
            );
        }
        let facts = data.get("facts").and_then(|facts| serde_json::from_str(facts).ok());
        let damaged = Notice::new(format!("the journal {object} is damaged"));
        facts.context(damaged.hint(format!("to start afresh: {}", Kubectl::on("delete", object))))
    }

    /// A step that writes `update(what is there)`. A user who may not write gets a warning.
    pub fn write(
        &self,
        reason: impl Into<String>,
        update: impl Fn(Option<F>) -> F + Send + Sync + 'static,
    ) -> Step {
        self.step(Verb::WRITE_JOURNAL, reason.into(), Some(Box::new(update)))
    }

    /// The step that goes last.
    pub fn remove(&self) -> Step {
        self.step(Verb::REMOVE_JOURNAL, "the journal, once all else is done".into(), None)
    }

    fn step(&self, verb: Verb, reason: String, update: Option<Update<F>>) -> Step {
        let subject = Subject::named(&resource(), Some(&self.namespace), &self.name);
        Step::new(verb, subject, reason, Entry { journal: self.clone(), update })
            .under(self.lock())
            .optional(
                "no journal is kept, and a rerun may not be able to finish an interrupted run",
            )
    }

    /// If a journal exists once the lock is ours, another run may have written it since the plan.
    fn lock(&self) -> Lock {
        let absent =
            Guarded { resource: resource(), name: self.name.clone(), version: None, owner: None };
        Lock { namespace: self.namespace.clone(), name: self.name.clone(), guarded: Some(absent) }
    }

    fn storing(&self, facts: &F, current: Option<&Object>) -> Result<Request> {
        let metadata = ObjectMeta {
            name: Some(self.name.clone()),
            labels: Some([(JOURNAL.into(), F::PLUGIN.into())].into()),
            resource_version: current.map(|current| current.meta.resource_version.clone()),
            ..ObjectMeta::default()
        };
        let data = [("version", F::VERSION.to_string()), ("facts", serde_json::to_string(facts)?)];
        let data = Some(data.map(|(key, value)| (key.into(), value)).into());
        let body = serde_json::to_vec(&ConfigMap { metadata, data, ..ConfigMap::default() })?;
        let requests = resource().requests(Some(&self.namespace));
        let params = PostParams::default();
        Ok(match current {
            Some(_) => requests.replace(&self.name, &params, body),
            None => requests.create(&params, body),
        }?)
    }
}

fn removing(journal: &Object) -> Result<Request> {
    let params = journal.pin(DeleteParams::background());
    Ok(resource().requests(journal.namespace()).delete(journal.name(), &params)?)
}

type Update<F> = Box<dyn Fn(Option<F>) -> F + Send + Sync>;

/// Writes the journal, or without an update removes it.
struct Entry<F> {
    journal: Journal<F>,
    update: Option<Update<F>>,
}

#[async_trait]
impl<F: Facts> Action for Entry<F> {
    fn effect(&self) -> Effect {
        Effect::Writes
    }

    fn rights(&self) -> Vec<Right> {
        let right = |verb| Right::new(verb, resource(), Some(&self.journal.namespace));
        let named = ["get", "update", "delete"].map(|verb| right(verb).named(&self.journal.name));
        named.into_iter().chain([right("create")]).collect()
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let Journal { namespace, name, .. } = &self.journal;

        let _slot = context.slot().await?;
        let mut conflicts = 0;
        loop {
            let current = context.cluster().get(&resource(), Some(namespace), name).await?;
            // Also refuses a ConfigMap that is not our journal.
            let facts = current.as_ref().map(Journal::facts_in).transpose()?;
            let request = match (&self.update, &current) {
                (Some(update), _) => self.journal.storing(&update(facts), current.as_ref())?,
                (None, Some(current)) => {
                    context.run.locks.tie_to(current).await;
                    removing(current)?
                }
                (None, None) => break,
            };
            match context.cluster().send(request).await {
                Ok(_) => break,
                Err(error) if error.is_conflict() || (error.is_gone() && current.is_some()) => {
                    context.cluster().pause_after_conflict(&mut conflicts).await?;
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Outcome::Done)
    }
}

fn resource() -> Resource {
    Resource::of::<ConfigMap>()
}
