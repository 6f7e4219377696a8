//! Has a controller remove what it would only make again if we deleted it.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use teardown::cluster::Right;
use teardown::cluster::{Informer, Query};
use teardown::error::Notice;
use teardown::object::Object;
use teardown::plan::Effect;
use teardown::run::actions::{AwaitGone, Edit, Patch};
use teardown::run::{Action, Context, Outcome};

use super::recheck::{Recheck, marked};
use crate::model::TrainingInventory;

/// The change that a controller reacts to.
pub struct RemovalPatch {
    pub object: Arc<Object>,
    pub subresource: Option<&'static str>,
    pub edit: fn(&Object) -> Result<Edit>,
    /// What to say while the controller does nothing.
    pub stall: Notice,
}

/// A patch, and then a wait for what the controller removes because of it.
pub struct DelegatedRemoval {
    patch: RemovalPatch,
    rechecks: Vec<Recheck>,
    removed: Vec<(Arc<Object>, AwaitGone)>,
    /// Those, and their dependents.
    takes: Vec<Arc<Object>>,
}

impl DelegatedRemoval {
    pub fn new(
        patch: RemovalPatch,
        removed: &[&Arc<Object>],
        inventory: &TrainingInventory,
        mut rechecks: Vec<Recheck>,
    ) -> Self {
        let (mut waits, mut takes) = (Vec::new(), Vec::new());
        for &root in removed {
            let cascade = inventory.all.cascade([root]);
            let gone = AwaitGone::new(root)
                .taking(&cascade)
                .watching_all_namespaces(inventory.is_everywhere());
            rechecks.extend(cascade.objects().cloned().map(|member| {
                let query = gone.query(&member.resource);
                Recheck::new(query, move |informer| marked(&*informer.current(&member)?))
            }));
            takes.extend(cascade.objects().cloned());
            waits.push((root.clone(), gone));
        }
        Self { patch, rechecks, removed: waits, takes }
    }

    /// The rechecks are part of the edit, so they are made once the patch has its turn to write.
    async fn rechecked_patch(&self, context: &Context) -> Result<Patch> {
        let mut rechecks = Vec::new();
        for recheck in &self.rechecks {
            rechecks.push((recheck.clone(), context.informer(&recheck.query).await?));
        }
        let edit = self.patch.edit;
        let patch = Patch::new(&self.patch.object, move |current| {
            for (recheck, informer) in &rechecks {
                if let Some(reason) = recheck.objection(informer)? {
                    return Ok(Edit::Spare(reason));
                }
            }
            edit(current)
        });
        Ok(self.patch.subresource.into_iter().fold(patch, Patch::subresource))
    }
}

#[async_trait]
impl Action for DelegatedRemoval {
    fn effect(&self) -> Effect {
        Effect::Writes
    }

    fn rights(&self) -> Vec<Right> {
        vec![Right::on("patch", &self.patch.object).subresource(self.patch.subresource)]
    }

    fn watches(&self) -> Vec<Query> {
        let awaited = self.removed.iter().flat_map(|(_, gone)| gone.watches());
        awaited.chain(self.rechecks.iter().map(|recheck| recheck.query.clone())).collect()
    }

    fn takes(&self) -> &[Arc<Object>] {
        &self.takes
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let patched = self.rechecked_patch(context).await?.perform(context).await?;
        if patched != Outcome::Done {
            return Ok(patched);
        }
        for (object, gone) in &self.removed {
            let is_going = |informer: &Informer| {
                informer.current(object).is_none_or(|now| now.meta.is_terminating())
            };
            context.until(&gone.query(&object.resource), &self.patch.stall, is_going).await?;
            gone.perform(context).await?;
        }
        Ok(Outcome::Done)
    }
}
