//! Waits for the garbage collector to take what has lost its owner.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use teardown::cluster::Query;
use teardown::object::Object;
use teardown::plan::Effect;
use teardown::run::actions::AwaitGone;
use teardown::run::{Action, Context, Outcome};

use super::recheck::Recheck;

pub struct AwaitCollected {
    /// Objects if the owner turns out to exist.
    pub recheck: Recheck,
    pub gone: AwaitGone,
}

#[async_trait]
impl Action for AwaitCollected {
    fn effect(&self) -> Effect {
        Effect::Reads
    }

    fn watches(&self) -> Vec<Query> {
        self.gone.watches().into_iter().chain([self.recheck.query.clone()]).collect()
    }

    fn takes(&self) -> &[Arc<Object>] {
        self.gone.takes()
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let owners = context.informer(&self.recheck.query).await?;
        match self.recheck.objection(&owners)? {
            Some(reason) => Ok(Outcome::Spared(reason)),
            None => self.gone.perform(context).await,
        }
    }
}
