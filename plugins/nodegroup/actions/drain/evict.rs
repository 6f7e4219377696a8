//! Evicts exactly one pod. The drain watches it go.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use http::StatusCode;
use kube::core::params::DeleteParams;
use kube::core::subresource::EvictParams;
use teardown::Step;
use teardown::cluster::{ApiError, Request, Right, backoff};
use teardown::object::Object;
use teardown::plan::{Effect, Verb};
use teardown::run::actions::Delete;
use teardown::run::{Action, Context, Outcome};

use crate::model::{DrainOptions, Pod};

/// Enough to outlast an etcd election.
const TRIES: u32 = 7;

/// Only an eviction pauses first: a delete is charged to no budget.
pub fn step(pod: &Pod, options: &DrainOptions, pause: Duration, reason: &str) -> Step {
    let grace_seconds = options.grace_seconds_for(pod);
    if options.disable_eviction {
        let delete = Delete::unsurveyed(&pod.object).grace_seconds(grace_seconds);
        return delete.backed_up_in(None).ignoring_keep_mark().without_waiting().step(reason);
    }
    let evict = Evict { pod: pod.object.clone(), grace_seconds, pause };
    Step::new(Verb("evict", "evicted"), &pod.object, reason, evict)
}

struct Evict {
    pod: Arc<Object>,
    grace_seconds: Option<u32>,
    pause: Duration,
}

impl Evict {
    fn request(&self) -> Result<Request, ApiError> {
        let grace_period_seconds = self.grace_seconds;
        let delete = DeleteParams { grace_period_seconds, ..DeleteParams::background() };
        let params =
            EvictParams { delete_options: Some(self.pod.pin(delete)), ..Default::default() };
        Ok(self.pod.resource.requests(self.pod.namespace()).evict(self.pod.name(), &params)?)
    }
}

#[async_trait]
impl Action for Evict {
    fn effect(&self) -> Effect {
        Effect::Writes
    }

    fn rights(&self) -> Vec<Right> {
        let pods = Right::new("create", self.pod.resource.clone(), self.pod.namespace());
        vec![pods.subresource(Some("eviction"))]
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        if !self.pause.is_zero() {
            context.sleep(self.pause).await?;
        }
        let _slot = context.slot().await?;
        let mut tries = 0;
        loop {
            let error = match context.cluster().send_once(self.request()?).await {
                Err(error) if !error.is_gone() || error.is_denial() => error,
                _ => return Ok(Outcome::Done),
            };
            if means_not_now(&error) {
                return Ok(Outcome::Deferred(error.to_string()));
            }
            if !error.is_conflict() && !error.may_have_applied() {
                return Err(error.into());
            }
            // Sent again blindly, it could hit a namesake and use up the budget for two minutes.
            tries += 1;
            context.sleep(backoff(tries)).await?;
            let current = context.cluster().refresh(&self.pod).await?;
            if current.is_none_or(|pod| pod.meta.is_terminating()) {
                return Ok(Outcome::Done);
            }
            if tries == TRIES {
                return Err(error.into());
            }
        }
    }
}

/// A budget or a webhook asks us to come back, or the namespace is taking the pod along anyway.
fn means_not_now(error: &ApiError) -> bool {
    let is_budget = error
        .refusal()
        .is_some_and(|refusal| refusal.details.kind.as_deref() == Some("poddisruptionbudget"));
    error.has_code(StatusCode::TOO_MANY_REQUESTS)
        || error.is_denial()
        || error.is_namespace_terminating()
        || (error.is_forbidden() && is_budget)
}
