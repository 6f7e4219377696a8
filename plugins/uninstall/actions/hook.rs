//! Runs a Helm hook, and removes it.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use async_trait::async_trait;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use serde_json::Value;
use teardown::Step;
use teardown::cluster::{Query, Right, changes_in};
use teardown::error::Notice;
use teardown::inventory::{Catalog, Inventory, Policy};
use teardown::object::{Key, Object, Resource, marks};
use teardown::plan::{Effect, Subject, Verb};
use teardown::run::actions::{Create, Delete};
use teardown::run::{Action, Context, Outcome};

use super::hook_wait::{SKIP, await_end};
use crate::model::helm::{self, Event, Hook};
use crate::model::manifests::Manifest;

/// Where a hook's object is, or will be.
#[derive(Clone)]
pub struct HookTarget {
    pub key: Key,
    /// None for a kind that an earlier hook has yet to define.
    resource: Option<Resource>,
    /// Differs from that where the manifest uses an alias.
    as_written: Option<Resource>,
    api_version: String,
    policy: Policy,
}

impl HookTarget {
    pub fn new(manifest: &Manifest, catalog: &Catalog, namespace: &str, policy: &Policy) -> Self {
        let (written, located) = (&manifest.key, catalog.locate(&manifest.key, namespace));
        let namespace = written.namespace.clone().or(Some(namespace.into()));
        let (resource, key) = located.unzip();
        let served = catalog.discovery.find(&written.group, &written.kind);
        Self {
            key: key.unwrap_or(Key { namespace, ..written.clone() }),
            resource,
            as_written: served.map(|kind| kind.resource.clone()),
            api_version: manifest.api_version.clone(),
            policy: policy.clone(),
        }
    }

    pub fn subject(&self) -> Subject {
        Subject {
            api_version: self.api_version.clone(),
            namespace: self.key.namespace.clone(),
            ..Subject::new(&self.key.kind, &self.key.name)
        }
    }

    /// `after_failure` are the hooks that go if this one fails.
    pub fn run(&self, hook: &Hook, event: Event, after_failure: Vec<Self>) -> Step {
        let reason = match hook.programs() {
            programs if programs.is_empty() => format!("a {event} hook"),
            programs => format!("a {event} hook: {programs}"),
        };
        let verb = if event == Event::PreDelete {
            Verb("pre-hook", "ran")
        } else {
            Verb("post-hook", "ran")
        };
        let action =
            RunHook { target: self.clone(), manifest: hook.manifest.clone(), after_failure };
        Step::new(verb, self.subject(), reason, action)
    }

    pub fn remove(&self, reason: &str) -> Option<Step> {
        self.is_disposable().then(|| Step::new(Verb::DELETE, self.subject(), reason, self.clone()))
    }

    pub fn is_disposable(&self) -> bool {
        self.resource.as_ref().is_none_or(is_disposable)
    }

    fn needs(&self, verbs: &[&'static str]) -> Vec<Right> {
        let Some(resource) = &self.resource else { return Vec::new() };
        let namespace = self.key.namespace.as_deref();
        verbs.iter().map(|verb| Right::new(verb, resource.clone(), namespace)).collect()
    }

    /// Its resource and namespace as they are now. Hooks define and delete kinds.
    async fn resolve(&self, context: &Context) -> Result<Option<(Resource, Option<&str>)>> {
        let namespace = self.key.namespace.as_deref();
        if let Some(resource) = &self.resource {
            return Ok(Some((resource.clone(), namespace)));
        }
        let discovery = context.cluster().discover().await?;
        let served = discovery.find(&self.key.group, &self.key.kind);
        Ok(served
            .map(|kind| (kind.resource.clone(), if kind.namespaced { namespace } else { None })))
    }

    /// The object that has the hook's name now.
    async fn live(&self, context: &Context) -> Result<Option<Object>> {
        let Some((resource, namespace)) = self.resolve(context).await? else { return Ok(None) };
        Ok(context.cluster().get(&resource, namespace, &self.key.name).await?)
    }

    /// A hook runs code of its own, so what it takes along can be read only now.
    async fn delete(&self, hook: Object, context: &Context) -> Result<Outcome> {
        let (cluster, hook) = (context.cluster(), Arc::new(hook));
        let mut inventory: Inventory = Inventory::new(Catalog::new(cluster.discover().await?));
        inventory.read_cascade(cluster, std::slice::from_ref(&hook)).await?;
        match Delete::new(&hook, &inventory.cascade([&hook]), &self.policy) {
            Ok(delete) => {
                // One that also runs at the install may hold a password from then.
                if hook.meta.annotation(marks::ATTEMPT).is_none() {
                    context.backup().save(cluster, delete.saves()).await?;
                }
                delete.backed_up_in(None).perform(context).await
            }
            Err(objection) => Ok(Outcome::Spared(objection.to_string())),
        }
    }
}

fn is_replaceable(live: &Object) -> bool {
    helm::is_hook(live) && is_disposable(&live.resource) && !marks::is_kept(&live.meta)
}

/// Whether one can be deleted and made again without loss. Helm spares only CRDs.
fn is_disposable(kind: &Resource) -> bool {
    !(kind.is_container() || kind.is::<PersistentVolumeClaim>() || kind.is::<PersistentVolume>())
}

/// Removes the hook.
#[async_trait]
impl Action for HookTarget {
    fn effect(&self) -> Effect {
        Effect::Writes
    }

    fn rights(&self) -> Vec<Right> {
        self.needs(&["delete"])
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        match self.live(context).await?.filter(is_replaceable) {
            Some(live) => self.delete(live, context).await,
            None => Ok(Outcome::Done),
        }
    }
}

struct RunHook {
    target: HookTarget,
    manifest: Manifest,
    after_failure: Vec<HookTarget>,
}

#[async_trait]
impl Action for RunHook {
    fn effect(&self) -> Effect {
        Effect::Writes
    }

    fn rights(&self) -> Vec<Right> {
        self.target.needs(&["get", "create"])
    }

    fn watches(&self) -> Vec<Query> {
        let namespace = self.target.key.namespace.as_deref();
        let own = self.target.resource.iter().filter(|kind| kind.is::<Job>() || kind.is::<Pod>());
        own.flat_map(|kind| [Query::new(kind.clone(), namespace), Query::of::<Pod>(namespace)])
            .collect()
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let result = self.run(context).await;
        if result.is_err() {
            for hook in &self.after_failure {
                // The hook's own failure is what the user needs to hear of.
                hook.perform(context).await.ok();
            }
        }
        result.map(|()| Outcome::Done)
    }
}

impl RunHook {
    /// A stale one is replaced, as under Helm's default policy `before-hook-creation`.
    async fn run(&self, context: &Context) -> Result<()> {
        match self.target.live(context).await? {
            None => self.create(context).await,
            Some(stale) if is_replaceable(&stale) => {
                if let Outcome::Spared(why) = self.target.delete(stale, context).await? {
                    bail!(
                        Notice::new(format!("the stale hook cannot be replaced: {why}")).hint(SKIP)
                    );
                }
                context.await_effect(self.create(context)).await
            }
            Some(namesake) if namesake.is::<Job>() || namesake.is::<Pod>() => {
                let taken = format!("{namesake} has the hook's name, and is not ours to replace");
                bail!(Notice::new(taken).hint(SKIP))
            }
            Some(_) => Ok(()),
        }
    }

    async fn create(&self, context: &Context) -> Result<()> {
        let (name, watches) = (&self.target.key.name, self.watches());
        let unserved = || Notice::new("the server does not have its kind").hint(SKIP);
        let (kind, namespace) = self.target.resolve(context).await?.with_context(unserved)?;
        // The manifest is written for its own group and version, which need not be the preferred ones.
        let kind = self.target.as_written.as_ref().unwrap_or(&kind);
        let kind = Resource::new(&kind.group, self.manifest.version(), &kind.kind, &kind.plural);
        let mut body = self.manifest.body()?;
        body["metadata"]["namespace"] = Value::from(namespace);
        let create = Create::new(kind, namespace, name, body);
        let [own, pods] = &watches[..] else { return create.create(context).await.map(drop) };
        let (own, pods) = (context.informer(own).await?, context.informer(pods).await?);
        let changes = changes_in(&[own]);
        let hook = create.create(context).await?;
        context.await_effect(await_end(context, &hook, changes, &pods)).await
    }
}
