//! What every step does when its turn comes.

use std::sync::Arc;

use async_trait::async_trait;

use super::Context;
use crate::backup::Saved;
use crate::cluster::{Query, Right};
use crate::object::Object;
use crate::plan::{self, Describe, Effect, Subject, Verb, Work};

pub type Plan = plan::Plan<Arc<dyn Action>>;
pub type Step = plan::Step<Arc<dyn Action>>;

impl Step {
    /// The verb and the subject identify a step, so no two steps of a run should share both.
    pub fn new(
        verb: Verb,
        subject: impl Into<Subject>,
        reason: impl Into<String>,
        action: impl Action + 'static,
    ) -> Self {
        Self::doing(verb, subject.into(), reason.into(), Work::Action(Arc::new(action)))
    }

    pub(crate) fn saves(&self) -> Vec<Saved> {
        self.action().map(|action| action.saves()).unwrap_or_default()
    }
}

impl Describe for Arc<dyn Action> {
    fn effect(&self) -> Effect {
        Action::effect(&**self)
    }

    fn rights(&self) -> Vec<Right> {
        let watches = self.watches();
        Action::rights(&**self).into_iter().chain(watches.iter().map(Right::to_follow)).collect()
    }

    fn takes(&self) -> &[Arc<Object>] {
        Action::takes(&**self)
    }
}

#[async_trait]
pub trait Action: Send + Sync {
    fn effect(&self) -> Effect;

    /// Does the work and [awaits its effect](Context::await_effect). Every wait must end when the
    /// run [stops](Context::wait).
    async fn perform(&self, context: &Context) -> anyhow::Result<Outcome>;

    /// Checked before the first change.
    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }

    /// The watches that it will need. They start with the run.
    fn watches(&self) -> Vec<Query> {
        Vec::new()
    }

    /// What goes along with its subject.
    fn takes(&self) -> &[Arc<Object>] {
        &[]
    }

    /// Backed up before the first change.
    fn saves(&self) -> Vec<Saved> {
        Vec::new()
    }
}

/// How a step ended, short of failing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// A guard, judging again, said to leave it. The rest of its item is left too.
    Spared(String),
    /// It turned out to be needless, and what waits for it goes on.
    Needless(String),
    /// Not now, as when a budget refuses an eviction. Only a rule can try again.
    Deferred(String),
}
