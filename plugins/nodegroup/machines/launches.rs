//! Stops a group from growing while it is drained for deletion, and lets it again.

use anyhow::Result;
use async_trait::async_trait;
use teardown::plan::{Plan, Step, Verb};
use teardown::run::Context;

use super::step::{Order, Reviewed};
use crate::groups::Group;
use crate::providers::{Backing, Intent, Machines};

pub async fn stop_launches(group: &Group, backing: &Backing) -> Result<Reviewed> {
    Reviewed::new(
        group,
        backing,
        Intent::StopLaunches,
        "so that it cannot grow again",
        Launches::Stop,
    )
    .await
}

/// For `drain --undo`.
pub async fn resume_launches(plan: &mut Plan, group: &Group, backing: &Backing) -> Result<Step> {
    let what = "an unfinished delete stopped its launches";
    Ok(Reviewed::new(group, backing, Intent::ResumeLaunches, what, Launches::Resume)
        .await?
        .heed(plan))
}

enum Launches {
    Stop,
    Resume,
}

#[async_trait]
impl Order for Launches {
    fn verb(&self) -> Verb {
        match self {
            Self::Stop => Verb("freeze", "frozen"),
            Self::Resume => Verb("unfreeze", "unfrozen"),
        }
    }

    async fn give(&self, machines: &dyn Machines, context: &Context) -> Result<()> {
        match self {
            Self::Stop => machines.stop_launches(context).await,
            Self::Resume => machines.resume_launches(context).await,
        }
    }
}
