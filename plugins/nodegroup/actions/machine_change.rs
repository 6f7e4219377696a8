//! The step that has a provider change a group.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use teardown::Step;
use teardown::cluster::Right;
use teardown::error::Notice;
use teardown::plan::{Effect, Verb};
use teardown::run::{Action, Context, Outcome};

use super::{DeleteGroup, Terminate, resize};
use crate::model::{Backing, Machines, Member, Resize};

pub enum MachineChange {
    StopLaunches,
    /// For a drain, which can do without.
    TryToStopLaunches,
    ResumeLaunches,
    Resize(Resize),
    Surge(Vec<Member>, Resize),
    Terminate(Terminate),
    Delete(DeleteGroup),
    /// Puts back a setting that a deletion destroyed before it failed.
    Restore(String),
}

impl MachineChange {
    pub fn step(self, backing: &Backing, reason: String, rights: Vec<Right>) -> Step {
        let (verb, machines) = (self.verb(), backing.machines.clone());
        let call = CallProvider { change: self, machines, rights };
        Step::new(verb, backing.id.subject(), reason, call)
    }

    fn verb(&self) -> Verb {
        match self {
            Self::StopLaunches | Self::TryToStopLaunches => Verb("suspend", "suspended"),
            Self::ResumeLaunches => Verb("resume", "resumed"),
            Self::Resize(Resize { target: None, max: Some(_), min: None }) => Verb("cap", "capped"),
            Self::Resize(_) => Verb("resize", "resized"),
            Self::Surge(..) => Verb("enlarge", "enlarged"),
            Self::Terminate(Terminate { shrink: true, .. }) => Verb("reduce", "reduced"),
            Self::Terminate(_) => Verb("renew", "renewed"),
            Self::Delete(DeleteGroup { wait: true, .. }) => Verb::DELETE,
            Self::Delete(_) => Verb("delete", "deletion started"),
            Self::Restore(_) => Verb("restore", "restored"),
        }
    }
}

struct CallProvider {
    change: MachineChange,
    machines: Arc<dyn Machines>,
    rights: Vec<Right>,
}

#[async_trait]
impl Action for CallProvider {
    fn effect(&self) -> Effect {
        Effect::WritesElsewhere
    }

    fn rights(&self) -> Vec<Right> {
        self.rights.clone()
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let machines = self.machines.as_ref();
        match &self.change {
            MachineChange::StopLaunches => machines.stop_launches(context).await?,
            MachineChange::TryToStopLaunches => {
                if let Err(error) = machines.stop_launches(context).await {
                    let why = format!(
                        "{} may launch nodes during the drain: {error:#}",
                        context.subject()
                    );
                    context.warn(Notice::new(why));
                    return Ok(Outcome::Needless(format!("{error:#}")));
                }
            }
            MachineChange::Surge(old, to) => machines.surge(old, *to, context).await?,
            MachineChange::ResumeLaunches => machines.resume_launches(context).await?,
            MachineChange::Resize(to) => resize::apply(*to, machines, context).await?,
            MachineChange::Terminate(terminate) => terminate.apply(machines, context).await?,
            MachineChange::Delete(delete) => delete.apply(machines, context).await?,
            MachineChange::Restore(setting) => machines.restore(setting, context).await?,
        }
        Ok(Outcome::Done)
    }
}
