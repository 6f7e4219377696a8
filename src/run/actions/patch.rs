//! The step that edits an object.

use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use serde_json::Value;

use crate::backup::{Saved, Section};
use crate::cluster::Right;
use crate::error::Notice;
use crate::object::Object;
use crate::plan::{Effect, Verb};
use crate::run::{Action, Context, Outcome, Step};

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
}

#[async_trait]
impl Action for Patch {
    fn effect(&self) -> Effect {
        Effect::Writes
    }

    fn rights(&self) -> Vec<Right> {
        vec![Right::on("patch", &self.object).subresource(self.subresource)]
    }

    fn saves(&self) -> Vec<Saved> {
        if self.backed_up { vec![(Section::Edited, self.object.clone())] } else { Vec::new() }
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let _slot = context.slot().await?;

        let mut outcome = Outcome::Done;
        let change = |current: &Arc<Object>| match (self.edit)(current)? {
            Edit::Merge(patch) => Ok(Some(patch)),
            Edit::Unneeded => Ok(None),
            Edit::Spare(reason) => {
                outcome = Outcome::Spared(reason);
                Ok(None)
            }
            Edit::Block(blocker) => bail!(blocker),
        };
        let changed = context.cluster().edited(&self.object, self.subresource, change).await?;
        if let (Some(changed), None) = (changed, self.subresource) {
            context.run.note_edit(changed);
        }
        Ok(outcome)
    }
}
