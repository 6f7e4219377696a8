//! Puts back the [`SavedSetting`] of a deletion that did not go through.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;
use async_trait::async_trait;
use teardown::error::Notice;
use teardown::plan::{Start, Step, StepId, Subject, Verb};
use teardown::run::{Action, Context, Outcome};

use super::step::{self, Order};
use crate::groups::Group;
use crate::providers::{Backing, Machines, SavedSetting};

/// Raised while a deletion has been ordered and is not known to be under way.
#[derive(Clone, Default)]
pub struct Alarm(Arc<AtomicBool>);

impl Alarm {
    pub fn set(&self, raised: bool) {
        self.0.store(raised, Relaxed);
    }
}

pub fn restore(group: &Group, backing: &Backing, saved_setting: &SavedSetting) -> Step {
    let reason = format!("{}, as it was before an unfinished delete", saved_setting.what);
    step::ordering(group, backing, reason, Restore(saved_setting.setting.clone()), Vec::new())
}

/// Issues `restore` if `deletion` ends with the alarm raised, by a failure or by a signal.
pub fn after_failure(deletion: StepId, alarm: Alarm, restore: Step) -> Step {
    let step = Step::new(Verb::WAIT, Subject::default(), "", Rescue { alarm, restore });
    Step { hidden: true, ..step }.after([deletion]).start(Start::OnFailure)
}

/// Another change would take the place of the deletion's record, and so of its casualty.
pub fn blocker(group: &Group) -> Option<Notice> {
    let (what, id) = (&group.saved_setting()?.what, &group.id);
    let why = format!("an unfinished delete may have left {} without {what}", id.name);
    Some(Notice::new(why).hint(id.finish_or_undo()))
}

struct Restore(String);

#[async_trait]
impl Order for Restore {
    fn verb(&self) -> Verb {
        Verb("restore", "restored")
    }

    async fn give(&self, machines: &dyn Machines, context: &Context) -> Result<()> {
        machines.restore(&self.0, context).await
    }
}

struct Rescue {
    alarm: Alarm,
    restore: Step,
}

#[async_trait]
impl Action for Rescue {
    async fn perform(&self, context: &Context) -> Result<Outcome> {
        if self.alarm.0.load(Relaxed) {
            // Its own line in the report tells how it ended.
            _ = context.run_step(self.restore.clone()).await;
        }
        Ok(Outcome::Done)
    }
}
