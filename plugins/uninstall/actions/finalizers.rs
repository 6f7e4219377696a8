//! Removes finalizers: for `--remove-finalizers`, and where they would destroy what is to stay.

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
use teardown::run::actions::{Delete, Edit, Patch, Verdict};
use teardown::run::{Action, Context, Outcome};
use tokio::time::Instant;

use super::wait;
use crate::model::recipes::Deployer;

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
        let patch = patch(object, names);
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

fn patch(object: &Arc<Object>, names: Vec<String>) -> Patch {
    Patch::new(object, move |current| {
        let all = &current.meta.finalizers;
        let staying = all.iter().filter(|name| !names.contains(name)).collect_vec();
        let patch = json!({"metadata": {"finalizers": staying}});
        Ok(if staying.len() < all.len() { Edit::Merge(patch) } else { Edit::Unneeded })
    })
}

/// Takes them off before the delete, so that no controller sees the object go.
pub fn disarm(object: &Arc<Object>, names: Vec<String>) -> Step {
    let reason =
        format!("from the finalizer {}, so that what it has deployed stays", names.join(", "));
    patch(object, names).step(Verb("free", "freed"), reason)
}

/// A delete is sent for one version of the object, so none can slip in after this look.
pub fn only_if_disarmed(delete: Delete, deployers: Vec<Deployer>) -> Delete {
    delete.guard(Vec::new(), move |current, _| {
        let mut names = current.meta.finalizers.iter();
        Ok(match names.find(|name| deployers.iter().any(|deployer| deployer.prunes(name))) {
            Some(name) => Verdict::Block(
                Notice::new(format!("it has the finalizer {name} again, so a controller still runs, and would delete what it has deployed"))
                    .hint("stop that controller, or make it a part of the add-on"),
            ),
            None => Verdict::Proceed,
        })
    })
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
