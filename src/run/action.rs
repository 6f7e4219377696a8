//! What every step does when its turn comes.

use std::sync::Arc;

use async_trait::async_trait;

use super::Context;
use super::backup::Saved;
use crate::cluster::Query;
use crate::object::Object;
use crate::plan::rights::Right;

#[async_trait]
pub trait Action: Send + Sync {
    /// Does the work and waits for its effect. It must send nothing real in a
    /// [rehearsal](Context::is_rehearsal), and every wait must end when the run [stops](Context::wait).
    async fn perform(&self, context: &Context) -> anyhow::Result<Outcome>;

    /// Checked before the first change.
    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }

    /// The watches that it will need. They start with the run.
    fn feeds(&self) -> Vec<Query> {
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
    /// Not now, as when a budget refuses an eviction. Only a rule can try again.
    Deferred(String),
}
