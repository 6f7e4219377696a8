//! Waits until Katib has brought a suggestion service back.

use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use teardown::cluster::{Informer, Query};
use teardown::conditions::SuggestionStatus;
use teardown::error::Notice;
use teardown::object::Object;
use teardown::plan::Effect;
use teardown::run::{Action, Context, Outcome};

pub struct AwaitReady {
    pub suggestion: Arc<Object>,
    pub stall: Notice,
}

impl AwaitReady {
    fn query(&self) -> Query {
        Query::new(self.suggestion.resource.clone(), self.suggestion.namespace())
    }
}

#[async_trait]
impl Action for AwaitReady {
    fn effect(&self) -> Effect {
        Effect::Reads
    }

    fn watches(&self) -> Vec<Query> {
        vec![self.query()]
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let is_settled = |informer: &Informer| {
            let is_ready = |status: SuggestionStatus| status.is_deployment_ready();
            informer
                .current(&self.suggestion)
                .is_none_or(|current| current.status().is_ok_and(is_ready))
        };

        context.until(&self.query(), &self.stall, is_settled).await?;
        let exists = context.informer(&self.query()).await?.current(&self.suggestion).is_some();
        ensure!(exists, "{} has been deleted", self.suggestion);
        Ok(Outcome::Done)
    }
}
