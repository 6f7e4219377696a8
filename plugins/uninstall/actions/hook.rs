//! Runs a Helm hook, and removes it.

use anyhow::{Context as _, Result};
use async_trait::async_trait;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;
use teardown::cluster::Query;
use teardown::cluster::changes_in;
use teardown::error::Notice;
use teardown::object::{Object, Resource, marks};
use teardown::plan::rights::Right;
use teardown::plan::{Step, Subject, Verb};
use teardown::run::actions::{Create, Delete};
use teardown::run::{Action, Context, Outcome};

use super::hook_wait::{SKIP, await_end};
use crate::model::{Key, is_disposable};
use crate::sources::helm::{self, Event, Hook};
use crate::sources::manifests::Manifest;
use crate::survey::Catalog;

/// Where a hook's object is, or will be.
#[derive(Clone)]
pub struct HookTarget {
    pub key: Key,
    /// None for a kind that an earlier hook has yet to define.
    resource: Option<Resource>,
    api_version: String,
}

impl HookTarget {
    pub fn new(manifest: &Manifest, catalog: &Catalog, namespace: &str) -> Self {
        let api_version = manifest.body["apiVersion"].as_str().unwrap_or_default().into();
        match catalog.locate(&manifest.key, namespace) {
            Some((resource, key)) => Self { key, resource: Some(resource), api_version },
            None => {
                let namespace = manifest.key.namespace.clone().or(Some(namespace.into()));
                Self { key: Key { namespace, ..manifest.key.clone() }, resource: None, api_version }
            }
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
        let reason = match hook.command() {
            command if command.is_empty() => format!("a {event} hook"),
            command => format!("a {event} hook: {command}"),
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
        let step = || Step::new(Verb::DELETE, self.subject(), reason, self.clone());
        self.resource.as_ref().is_none_or(is_disposable).then(step)
    }

    fn needs(&self, verbs: &[&'static str]) -> Vec<Right> {
        let right =
            |verb, it: &Resource| Right::new(verb, it.clone(), self.key.namespace.as_deref());
        self.resource.iter().flat_map(|it| verbs.iter().map(|verb| right(*verb, it))).collect()
    }

    /// Its resource and namespace as they are now. Hooks define and delete kinds.
    async fn resolve(&self, context: &Context) -> Result<Option<(Resource, Option<&str>)>> {
        let namespace = self.key.namespace.as_deref();
        if let Some(resource) = &self.resource {
            return Ok(Some((resource.clone(), namespace)));
        }
        let discovery = context.cluster().discover().await?;
        let served = discovery.find(&self.key.group, &self.key.kind);
        Ok(served.map(|it| (it.resource.clone(), namespace.filter(|_| it.namespaced))))
    }

    /// Deletes the hook's object. Returns a namesake that is not ours to delete.
    async fn clear(&self, context: &Context) -> Result<Option<Object>> {
        let Some((resource, namespace)) = self.resolve(context).await? else { return Ok(None) };
        match context.cluster().get(&resource, namespace, &self.key.name).await? {
            Some(live)
                if helm::is_hook(&live)
                    && is_disposable(&resource)
                    && !marks::is_kept(&live.meta) =>
            {
                Delete::new(&live.into()).shelf(None).perform(context).await.map(|_| None)
            }
            other => Ok(other),
        }
    }
}

/// Removes the hook.
#[async_trait]
impl Action for HookTarget {
    fn rights(&self) -> Vec<Right> {
        self.needs(&["delete"])
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        self.clear(context).await.map(|_| Outcome::Done)
    }
}

struct RunHook {
    target: HookTarget,
    manifest: Manifest,
    after_failure: Vec<HookTarget>,
}

#[async_trait]
impl Action for RunHook {
    fn rights(&self) -> Vec<Right> {
        self.target.needs(&["get", "create"])
    }

    fn feeds(&self) -> Vec<Query> {
        let namespace = self.target.key.namespace.as_deref();
        let own = self.target.resource.iter().filter(|kind| kind.is::<Job>() || kind.is::<Pod>());
        own.flat_map(|kind| [Query::new(kind.clone(), namespace), Query::of::<Pod>(namespace)])
            .collect()
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let result = self.run(context).await;
        for hook in self.after_failure.iter().filter(|_| result.is_err()) {
            // The hook's own failure is what the user needs to hear of.
            hook.clear(context).await.ok();
        }
        result.map(|()| Outcome::Done)
    }
}

impl RunHook {
    async fn run(&self, context: &Context) -> Result<()> {
        let (name, feeds) = (&self.target.key.name, self.feeds());
        if let Some(namesake) = self.target.clear(context).await? {
            let taken =
                Notice::new(format!("{namesake} has the hook's name, and is not ours to replace"));
            return if feeds.is_empty() { Ok(()) } else { Err(taken.hint(SKIP).into()) };
        }
        let unserved = || Notice::new("the server does not have its kind").hint(SKIP);
        let (kind, namespace) = self.target.resolve(context).await?.with_context(unserved)?;
        // The manifest is written for its own version, which need not be the preferred one.
        let kind = Resource::new(&kind.group, self.manifest.version(), &kind.kind, &kind.plural);
        let mut body = self.manifest.body.clone();
        body["metadata"]["namespace"] = Value::from(namespace);
        if context.is_rehearsal() && context.cluster().get(&kind, namespace, name).await?.is_some()
        {
            return Ok(());
        }
        let create = Create::new(kind, namespace, name, body);
        let ([own, pods], false) = (&feeds[..], context.is_rehearsal()) else {
            return create.create(context).await.map(drop);
        };
        let (own, pods) = (context.feed(own).await?, context.feed(pods).await?);
        let changes = changes_in(&[own]);
        await_end(context, &create.create(context).await?, changes, &pods).await
    }
}
