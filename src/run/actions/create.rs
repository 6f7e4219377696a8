//! Creates an object once, even when the answer gets lost.

use anyhow::Result;
use async_trait::async_trait;
use kube::core::params::PostParams;
use serde_json::Value;

use crate::cluster::{Right, backoff};
use crate::object::marks::ATTEMPT;
use crate::object::{Object, Resource};
use crate::plan::{Effect, Subject, Verb};
use crate::run::{Action, Context, Outcome, Step};

pub struct Create {
    resource: Resource,
    namespace: Option<String>,
    name: String,
    manifest: Value,
}

impl Create {
    pub fn new(resource: Resource, namespace: Option<&str>, name: &str, manifest: Value) -> Self {
        Self { resource, namespace: namespace.map(Into::into), name: name.into(), manifest }
    }

    pub fn step(self, reason: impl Into<String>) -> Step {
        Step::new(
            Verb::CREATE,
            Subject::named(&self.resource, self.namespace.as_deref(), &self.name),
            reason,
            self,
        )
    }

    /// Returns the new object. One of that name that this step did not make is an error.
    pub async fn create(&self, context: &Context) -> Result<Object> {
        let (cluster, namespace) = (context.cluster(), self.namespace.as_deref());
        let attempt = format!("{:016x}", fastrand::u64(..));
        let mut manifest = self.manifest.clone();
        manifest["metadata"]["name"] = self.name.as_str().into();
        manifest["metadata"]["annotations"][ATTEMPT] = attempt.as_str().into();
        let params = PostParams::default();
        let request =
            self.resource.requests(namespace).create(&params, serde_json::to_vec(&manifest)?)?;

        let _slot = context.slot().await?;
        let mut failures = 0;
        loop {
            let error = match cluster.send_once(request.clone()).await {
                Ok(body) => return Ok(Object::from_slice(self.resource.clone(), &body)?),
                Err(error) if error.may_have_applied() || (error.is_conflict() && failures > 0) => {
                    error
                }
                Err(error) => return Err(error.into()),
            };
            failures += 1;
            match cluster.get(&self.resource, namespace, &self.name).await? {
                Some(made) if made.meta.annotation(ATTEMPT) == Some(&attempt) => return Ok(made),
                _ if failures > 6 || error.is_conflict() => return Err(error.into()),
                _ => context.sleep(backoff(failures)).await?,
            }
        }
    }
}

#[async_trait]
impl Action for Create {
    fn effect(&self) -> Effect {
        Effect::Writes
    }

    fn rights(&self) -> Vec<Right> {
        vec![Right::new("create", self.resource.clone(), self.namespace.as_deref())]
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        self.create(context).await.map(|_| Outcome::Done)
    }
}
