//! Stops a group from growing while it is drained for deletion, and lets it again.

use anyhow::Result;
use async_trait::async_trait;
use teardown::plan::Verb;
use teardown::run::Context;

use super::step::{Order, Reviewed};
use crate::groups::Group;
use crate::providers::{Backing, Intent, Machines};

pub async fn stop_launches(group: &Group, backing: &Backing) -> Result<Reviewed> {
    Reviewed::new(group, backing, Intent::StopLaunches, "so that it cannot grow again", Stop).await
}

pub async fn resume_launches(group: &Group, backing: &Backing) -> Result<Reviewed> {
    let what = "an unfinished run stopped its launches";
    Reviewed::new(group, backing, Intent::ResumeLaunches, what, Resume).await
}

struct Stop;

#[async_trait]
impl Order for Stop {
    fn verb(&self) -> Verb {
        Verb("suspend", "suspended")
    }

    async fn give(&self, machines: &dyn Machines, context: &Context) -> Result<()> {
        machines.stop_launches(context).await
    }
}

struct Resume;

#[async_trait]
impl Order for Resume {
    fn verb(&self) -> Verb {
        Verb("resume", "resumed")
    }

    async fn give(&self, machines: &dyn Machines, context: &Context) -> Result<()> {
        machines.resume_launches(context).await
    }
}
