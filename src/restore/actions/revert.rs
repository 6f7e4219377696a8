//! Takes our edits back out of an object that stayed.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Value, json};

use crate::backup::Edit;
use crate::cluster::{Patched, Right, Via};
use crate::object::{Malformed, Object};
use crate::plan::Effect;
use crate::restore::managers::{self, RESTORING};
use crate::restore::merge;
use crate::restore::owners::{REFERENCES, Successors, references};
use crate::run::{Action, Context, Outcome};

/// The edits to one object, or to one subresource of it.
pub struct Reversal {
    /// Oldest first.
    pub edits: Vec<Edit>,
    /// It has the values that the edits withhold.
    pub saved: Option<Value>,
}

impl Reversal {
    pub const CLASH: &str = "what was edited has been changed again since";

    /// `object` without the edits. None if that would overwrite someone's change. `before` gives
    /// what an edit is to be reverted to.
    fn apply(&self, object: &Value, before: impl Fn(&Edit) -> Value) -> Option<Value> {
        let (mut value, mut was_retried) = (object.clone(), false);
        for edit in self.edits.iter().rev() {
            let is_doubtful = std::mem::replace(&mut was_retried, edit.is_retry);
            let reverted = match merge::revert(&before(edit), &edit.after, &value) {
                None if is_doubtful => continue,
                reverted => reverted?,
            };
            if std::mem::replace(&mut value, reverted) != value {
                for field in &edit.withheld {
                    value[field] = self.saved.as_ref()?[field].clone();
                }
            }
        }
        let controllers = references(&value).iter().filter(|owner| owner.controller).count();
        (controllers <= 1).then_some(value)
    }

    /// The same, with the owners' old UIDs.
    pub fn as_before(&self, object: &Object) -> Result<Object, Malformed> {
        let value = object.to_value()?;
        let reverted = self.apply(&value, |edit| edit.before.clone()).unwrap_or(value);
        Object::from_value(object.resource.clone(), &reverted)
    }

    /// The merge patch for `live`, which is empty if there is nothing left to revert.
    pub fn patch(
        &self,
        live: &Object,
        successors: &Successors,
    ) -> Result<Option<Value>, Malformed> {
        let relink = |edit: &Edit| {
            let (staying, mut before) = (references(&edit.after), edit.before.clone());
            let owners = references(&before).into_iter().flat_map(|owner| {
                if staying.contains(&owner) { vec![owner] } else { successors.relink(&[owner]) }
            });
            if let Some(list) = before.pointer_mut(REFERENCES) {
                *list = json!(owners.collect::<Vec<_>>());
            }
            before
        };
        let now = live.to_value()?;
        Ok(self.apply(&now, relink).map(|reverted| merge::patch(&now, &reverted)))
    }

    fn subresource(&self) -> Option<&'static str> {
        self.edits.iter().any(|edit| edit.is_of_status).then_some("status")
    }
}

pub struct Revert {
    pub live: Arc<Object>,
    pub reversal: Reversal,
    pub successors: Successors,
}

#[async_trait]
impl Action for Revert {
    fn effect(&self) -> Effect {
        Effect::Writes
    }

    fn rights(&self) -> Vec<Right> {
        vec![Right::on("patch", &self.live).subresource(self.reversal.subresource())]
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let _slot = context.slot().await?;
        let (cluster, subresource) = (context.cluster(), self.reversal.subresource());
        let via = Via { subresource, manager: subresource.is_none().then_some(RESTORING) };
        let (mut live, mut conflicts) = (Object::clone(&self.live), 0);
        loop {
            let Some(patch) = self.reversal.patch(&live, &self.successors)? else {
                return Ok(Outcome::Needless(Reversal::CLASH.into()));
            };
            let is_reverted = patch == json!({});
            let Some(patch) = (if is_reverted { self.handing_back(&live) } else { Some(patch) })
            else {
                return Ok(Outcome::Done);
            };
            live = match cluster.try_patch(&live, patch, via, &mut conflicts).await? {
                Patched::Done(None) => return Ok(Outcome::Needless("it has gone".into())),
                Patched::Done(Some(patched)) => {
                    let rest = self
                        .handing_back(&patched)
                        .filter(|_| !is_reverted && !context.is_dry_run());
                    if let Some(rest) = rest {
                        cluster.patch(&patched, rest, via).await?;
                    }
                    return Ok(Outcome::Done);
                }
                Patched::Stale(fresh) => fresh,
            };
        }
    }
}

impl Revert {
    fn handing_back(&self, live: &Object) -> Option<Value> {
        let saved = self.reversal.edits.first().filter(|_| managers::is_being_restored(live))?;
        managers::handing_back(live, self.successors.rename(saved.managers.clone()))
    }
}
