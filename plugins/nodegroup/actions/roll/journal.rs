//! A roll's record, which it writes again before each change that a rerun must know of.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use parking_lot::Mutex;
use teardown::Step;
use teardown::run::Context;

use crate::actions::MachinesToDelete;
use crate::model::{Record, RollRecord, journal};

pub struct RollJournal {
    record: Record,
    pub roll: Mutex<RollRecord>,
    /// The machines that have been terminated, or are about to be.
    pub terminated: MachinesToDelete,
    /// A user without the rights for a journal has none.
    is_kept: AtomicBool,
}

impl RollJournal {
    pub fn new(record: Record, roll: RollRecord) -> Arc<Self> {
        let terminated = MachinesToDelete::new(record.machines.clone().into());
        Self { record, roll: roll.into(), terminated, is_kept: false.into() }.into()
    }

    /// The plan has the first of these.
    pub fn step(self: &Arc<Self>) -> Step {
        let this = self.clone();
        let reason = "so that a rerun finishes this, and replaces no machine twice";
        journal::of(&self.record.group).write(reason, move |_| {
            this.is_kept.store(true, Relaxed);
            let (machines, roll) = (this.terminated.lock().clone(), Some(this.roll.lock().clone()));
            Record { machines, roll, ..this.record.clone() }
        })
    }

    pub async fn write(self: &Arc<Self>, context: &Context) -> Result<()> {
        if self.is_kept.load(Relaxed) { context.issue_all(vec![self.step()]).await } else { Ok(()) }
    }
}
