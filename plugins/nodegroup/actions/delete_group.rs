//! Deletes a whole group through its provider.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use teardown::run::Context;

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
