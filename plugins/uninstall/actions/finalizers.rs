//! `--remove-finalizers`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use itertools::Itertools;
use serde_json::json;
use teardown::Step;
use teardown::cluster::{Query, Right};
use teardown::error::Notice;
use teardown::object::Object;
use teardown::plan::{Effect, Verb};
use teardown::run::actions::{Edit, Patch};
use teardown::run::{Action, Context, Outcome};
use tokio::time::Instant;

use super::wait;

/// How long a controller that may be alive gets to do its cleanup.
const GRACE: Duration = Duration::from_secs(10);

/// Waits until the object is terminating, as a controller would otherwise add its finalizer again.
pub struct RemoveFinalizers {
    object: Arc<Object>,
    patch: Patch,
    grace: Duration,
}

impl RemoveFinalizers {
    pub fn step(object: &Arc<Object>, names: Vec<String>, may_have_controller: bool) -> Step {
        let is_patient = may_have_controller && !object.meta.is_terminating();
        let condition = if is_patient { ", if it is still held after 10s" } else { "" };
        let reason = format!("from the finalizer {}{condition}", names.join(", "));
        let patch = Patch::new(object, move |current| {
            let all = &current.meta.finalizers;
            let staying = all.iter().filter(|name| !names.contains(name)).collect_vec();
            let patch = json!({"metadata": {"finalizers": staying}});
            Ok(if staying.len() < all.len() { Edit::Merge(patch) } else { Edit::Unneeded })
        });
        let grace = if is_patient { GRACE } else { Duration::ZERO };
        Step::new(
            Verb("free", "freed"),
            object,
            reason,
            Self { object: object.clone(), patch, grace },
        )
    }

    fn query(&self) -> Query {
        Query::new(self.object.resource.clone(), self.object.namespace()).metadata_only()
    }
}

#[async_trait]
impl Action for RemoveFinalizers {
    fn effect(&self) -> Effect {
        Effect::Writes
    }

    fn rights(&self) -> Vec<Right> {
        self.patch.rights()
    }

    fn watches(&self) -> Vec<Query> {
        vec![self.query()]
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let (query, object) = (self.query(), &self.object);
        wait::until_terminating(context, &query, object).await?;
        let deadline = Instant::now() + self.grace;
        let stall = Notice::new(format!("{object} is left to its controller for a moment"));
        wait::until(context, &query, object, stall, |_| Instant::now() >= deadline).await?;
        self.patch.perform(context).await
    }
}
