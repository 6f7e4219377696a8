//! Has a controller remove what it would only make again if we deleted it.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use itertools::Itertools;
use teardown::cluster::{Feed, Query};
use teardown::error::Notice;
use teardown::object::Object;
use teardown::plan::rights::Right;
use teardown::run::actions::{AwaitGone, Patch};
use teardown::run::{Action, Context, EXPLAIN_EVERY, Outcome};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::recheck::{Recheck, marked};
use crate::snapshot::Tree;

/// A patch, and then a wait for what the controller removes because of it.
pub struct Handover {
    patch: Patch,
    rechecks: Vec<Recheck>,
    removed: Vec<(Arc<Object>, AwaitGone)>,
    /// Those, and their dependents.
    takes: Vec<Arc<Object>>,
    /// What to say while the controller does nothing.
    stall: Notice,
}

impl Handover {
    pub fn new<'a>(
        patch: Patch,
        removed: &[&'a Arc<Object>],
        tree: &Tree<'a>,
        mut rechecks: Vec<Recheck>,
        stall: Notice,
    ) -> Self {
        let (mut waits, mut takes) = (Vec::new(), Vec::new());
        for &root in removed {
            let family = tree.family(root).cloned().collect_vec();
            let gone = AwaitGone::new(root)
                .taking(family.iter().skip(1).cloned())
                .watching_all_namespaces(tree.snapshot.is_everywhere());
            rechecks.extend(family.iter().cloned().map(|member| {
                let query = gone.query(&member.resource);
                Recheck::new(query, move |feed| marked(&*feed.current(&member)?))
            }));
            takes.extend(family);
            waits.push((root.clone(), gone));
        }
        Self { patch, rechecks, removed: waits, takes, stall }
    }
}

#[async_trait]
impl Action for Handover {
    fn rights(&self) -> Vec<Right> {
        self.patch.rights()
    }

    fn feeds(&self) -> Vec<Query> {
        let awaited = self.removed.iter().flat_map(|(_, gone)| gone.feeds());
        awaited.chain(self.rechecks.iter().map(|recheck| recheck.query.clone())).collect()
    }

    fn takes(&self) -> &[Arc<Object>] {
        &self.takes
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        for recheck in &self.rechecks {
            if let Some(reason) = recheck.objection(context).await? {
                return Ok(Outcome::Spared(reason));
            }
        }
        let patched = self.patch.perform(context).await?;
        if patched != Outcome::Done {
            return Ok(patched);
        }
        for (object, gone) in &self.removed {
            let is_going =
                |feed: &Feed| feed.current(object).is_none_or(|it| it.meta.is_terminating());
            until(context, &gone.query(&object.resource), &self.stall, is_going).await?;
            gone.perform(context).await?;
        }
        Ok(Outcome::Done)
    }
}

/// Waits until `holds`. `stall` explains a wait that lasts.
pub async fn until(
    context: &Context,
    query: &Query,
    stall: &Notice,
    holds: impl Fn(&Feed) -> bool,
) -> Result<()> {
    if context.is_rehearsal() {
        return Ok(());
    }
    let (feed, changed) = (context.feed(query).await?, Arc::new(Notify::new()));
    let waiter = Arc::downgrade(&changed);
    feed.subscribe(move |_| waiter.upgrade().inspect(|changed| changed.notify_one()).is_some());
    while !holds(&feed) {
        context.stalled(vec![feed.trouble().unwrap_or_else(|| stall.clone())]);
        context.wait(timeout(EXPLAIN_EVERY, changed.notified())).await?.ok();
    }
    Ok(())
}
