//! The step that edits an object. The backup records each edit, so that a restore can revert it.

use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use serde_json::Value;

use crate::backup::{self, Saved, Section};
use crate::cluster::{Patched, Right, Via};
use crate::error::Notice;
use crate::object::Object;
use crate::object::marks::ATTEMPT;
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

    /// Saves the whole object beside the edit, for one that the user could not work out again.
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
        let (cluster, subresource) = (context.cluster(), self.subresource);
        let (mut current, mut conflicts) = (self.object.clone(), 0);
        loop {
            let patch = match (self.edit)(&current)? {
                Edit::Merge(patch) => patch,
                Edit::Unneeded => return Ok(Outcome::Done),
                Edit::Spare(reason) => return Ok(Outcome::Spared(reason)),
                Edit::Block(blocker) => bail!(blocker),
            };
            // What we made ourselves is removed by a restore, not reverted.
            if context.backup().is_enabled() && current.meta.annotation(ATTEMPT).is_none() {
                let edit = backup::Edit::new(&current, &patch, subresource)?;
                let edit = backup::Edit { is_retry: conflicts > 0, ..edit };
                context.backup().save_edit(cluster, &current, edit).await?;
            }
            let via = Via { subresource, manager: None };
            match cluster.try_patch(&current, patch, via, &mut conflicts).await? {
                Patched::Stale(fresh) => current = fresh.into(),
                Patched::Done(changed) => {
                    if let (Some(changed), None) = (changed, subresource) {
                        context.run.note_edit(changed);
                    }
                    return Ok(Outcome::Done);
                }
            }
        }
    }
}
