//! Deletes a whole group through its provider.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use async_trait::async_trait;
use teardown::plan::Step;
use teardown::run::{Action, Context, Outcome};

use crate::model::Machines;
use crate::providers::poll;

pub struct DeleteGroup {
    pub wait: bool,
    /// True while the deletion has been asked for and is not known to be under way.
    pub needs_restore: Arc<AtomicBool>,
}

impl DeleteGroup {
    pub(super) async fn apply(&self, machines: &dyn Machines, context: &Context) -> Result<()> {
        if context.wait(machines.read()).await??.is_some_and(|state| !state.deleting) {
            self.needs_restore.store(true, Relaxed);
            machines.delete(context).await?;
            self.needs_restore.store(false, Relaxed);
        }
        let failed = |_: &anyhow::Error| self.needs_restore.store(true, Relaxed);
        let look = || async { machines.deletion().await.inspect_err(failed) };
        if self.wait { poll(context, look).await } else { Ok(()) }
    }
}

pub struct RestoreIfNeeded {
    pub needs_restore: Arc<AtomicBool>,
    pub restore: Step,
}

#[async_trait]
impl Action for RestoreIfNeeded {
    async fn perform(&self, context: &Context) -> Result<Outcome> {
        if self.needs_restore.load(Relaxed) {
            // Its own line in the report tells how it ended.
            _ = context.run_step(self.restore.clone()).await;
        }
        Ok(Outcome::Done)
    }
}

pub struct Issue(pub Step);

#[async_trait]
impl Action for Issue {
    async fn perform(&self, context: &Context) -> Result<Outcome> {
        if !context.is_rehearsal() {
            context.run_step(self.0.clone()).await?;
        }
        Ok(Outcome::Done)
    }
}
