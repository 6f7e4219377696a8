//! Has a controller remove what it would only make again if we deleted it.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use itertools::Itertools;
use teardown::cluster::{Feed, Query};
use teardown::error::Notice;
use teardown::object::Object;
use teardown::plan::rights::Right;
use teardown::run::actions::{AwaitGone, Edit, Patch};
use teardown::run::{Action, Context, Outcome};

use super::recheck::{Recheck, marked};
use crate::snapshot::Tree;

/// The change that a controller reacts to.
pub struct Cue {
    pub object: Arc<Object>,
    pub subresource: Option<&'static str>,
    pub edit: fn(&Object) -> Result<Edit>,
    /// What to say while the controller does nothing.
    pub stall: Notice,
}

/// A patch, and then a wait for what the controller removes because of it.
pub struct Handover {
    cue: Cue,
    rechecks: Vec<Recheck>,
    removed: Vec<(Arc<Object>, AwaitGone)>,
    /// Those, and their dependents.
    takes: Vec<Arc<Object>>,
}

impl Handover {
    pub fn new<'a>(
        cue: Cue,
        removed: &[&'a Arc<Object>],
        tree: &Tree<'a>,
        mut rechecks: Vec<Recheck>,
    ) -> Self {
        let (mut waits, mut takes) = (Vec::new(), Vec::new());
        for &root in removed {
            let gone = tree.await_gone(root);
            let family = tree.family(root).cloned().collect_vec();
            rechecks.extend(family.iter().cloned().map(|member| {
                let query = gone.query(&member.resource);
                Recheck::new(query, move |feed| marked(&*feed.current(&member)?))
            }));
            takes.extend(family);
            waits.push((root.clone(), gone));
        }
        Self { cue, rechecks, removed: waits, takes }
    }

    /// The rechecks are part of the edit, so they are made once the patch has its turn to write.
    async fn patch(&self, context: &Context) -> Result<Patch> {
        let mut rechecks = Vec::new();
        for recheck in &self.rechecks {
            rechecks.push((recheck.clone(), context.feed(&recheck.query).await?));
        }
        let edit = self.cue.edit;
        let patch = Patch::new(&self.cue.object, move |current| {
            for (recheck, feed) in &rechecks {
                if let Some(reason) = recheck.objection(feed)? {
                    return Ok(Edit::Spare(reason));
                }
            }
            edit(current)
        });
        Ok(self.cue.subresource.into_iter().fold(patch, Patch::subresource))
    }
}

#[async_trait]
impl Action for Handover {
    fn rights(&self) -> Vec<Right> {
        vec![Right::on("patch", &self.cue.object).subresource(self.cue.subresource)]
    }

    fn feeds(&self) -> Vec<Query> {
        let awaited = self.removed.iter().flat_map(|(_, gone)| gone.feeds());
        awaited.chain(self.rechecks.iter().map(|recheck| recheck.query.clone())).collect()
    }

    fn takes(&self) -> &[Arc<Object>] {
        &self.takes
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let patched = self.patch(context).await?.perform(context).await?;
        if patched != Outcome::Done {
            return Ok(patched);
        }
        for (object, gone) in &self.removed {
            let is_going =
                |feed: &Feed| feed.current(object).is_none_or(|it| it.meta.is_terminating());
            context.until(&gone.query(&object.resource), &self.cue.stall, is_going).await?;
            gone.perform(context).await?;
        }
        Ok(Outcome::Done)
    }
}
