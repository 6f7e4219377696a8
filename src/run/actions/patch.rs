//! Changes an object as it is now, working the change out again after a conflict.

use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use kube::core::params::{self, PatchParams};
use serde_json::Value;

use crate::cluster::backoff;
use crate::error::Notice;
use crate::object::{Object, Resource};
use crate::plan::rights::Right;
use crate::plan::{Step, Verb};
use crate::run::backup::{Saved, Shelf};
use crate::run::{Action, Context, Outcome};

/// What to do to an object in its current state.
pub enum Edit {
    /// A JSON merge patch. It is sent with the object's UID and version as preconditions.
    Merge(Value),
    /// It is as it should be. A patch that was applied and whose answer got lost ends here.
    Unneeded,
    Spare(String),
    Block(Notice),
}

type Editor = dyn Fn(&Object) -> Result<Edit> + Send + Sync;

pub struct Patch {
    object: Arc<Object>,
    subresource: Option<&'static str>,
    edit: Box<Editor>,
    backed_up: bool,
}

impl Patch {
    /// If the object has gone, there is nothing left to change and the step is done.
    pub fn new(
        object: &Arc<Object>,
        edit: impl Fn(&Object) -> Result<Edit> + Send + Sync + 'static,
    ) -> Self {
        Self { object: object.clone(), subresource: None, edit: Box::new(edit), backed_up: false }
    }

    pub fn subresource(self, subresource: &'static str) -> Self {
        Self { subresource: Some(subresource), ..self }
    }

    /// For an edit that removes something which the user could not work out again.
    pub fn backed_up(self) -> Self {
        Self { backed_up: true, ..self }
    }

    pub fn step(self, verb: Verb, reason: impl Into<String>) -> Step {
        Step::new(verb, &self.object.clone(), reason, self)
    }

    async fn send(
        &self,
        context: &Context,
        current: &Object,
        mut patch: Value,
    ) -> Result<(), crate::cluster::ApiError> {
        patch["metadata"]["uid"] = current.uid().as_str().into();
        patch["metadata"]["resourceVersion"] = current.meta.resource_version.as_str().into();
        let patch = params::Patch::Merge(patch);
        let params = PatchParams { dry_run: context.is_rehearsal(), ..PatchParams::default() };
        let request = |resource: &Resource| {
            let requests = resource.requests(current.namespace());
            match self.subresource {
                Some(subresource) => {
                    requests.patch_subresource(subresource, current.name(), &params, &patch)
                }
                None => requests.patch(current.name(), &params, &patch),
            }
        };
        context.cluster().send_to_object(&current.resource, request).await.map(drop)
    }
}

#[async_trait]
impl Action for Patch {
    fn rights(&self) -> Vec<Right> {
        vec![Right::on("patch", &self.object).subresource(self.subresource)]
    }

    fn saves(&self) -> Vec<Saved> {
        self.backed_up.then(|| (Shelf::Edited, self.object.clone())).into_iter().collect()
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let _slot = context.slot().await?;
        let mut current = self.object.clone();
        for conflicts in 0.. {
            let patch = match (self.edit)(&current)? {
                Edit::Merge(patch) => patch,
                Edit::Unneeded => break,
                Edit::Spare(reason) => return Ok(Outcome::Spared(reason)),
                Edit::Block(blocker) => bail!(blocker),
            };
            let Err(error) = self.send(context, &current, patch).await else { break };
            if conflicts > 2 {
                context.sleep(backoff(conflicts - 2)).await?;
            }
            // A namesake may answer with "uid is immutable" rather than with a conflict.
            match context.cluster().refresh(&current).await {
                Ok(None) => break,
                Ok(Some(fresh)) if error.is_conflict() => current = fresh.into(),
                Err(unread) if error.is_conflict() => return Err(unread.into()),
                _ => return Err(error.into()),
            }
        }
        Ok(Outcome::Done)
    }
}
