//! The deletes after which the caller may have no rights left.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use http::StatusCode;
use serde_json::json;
use teardown::cluster::backoff;
use teardown::error::Notice;
use teardown::object::Object;
use teardown::plan::rights::Right;
use teardown::plan::{Step, Verb};
use teardown::run::actions::{Delete, Edit, Patch};
use teardown::run::backup::Saved;
use teardown::run::{Action, Context, Outcome};

/// Makes `keystone` the one owner of `object`.
pub fn hand_over(object: &Arc<Object>, keystone: &Object) -> Step {
    let resource = &keystone.resource;
    let owner = json!({"apiVersion": resource.api_version(), "kind": resource.kind, "name": keystone.name(), "uid": keystone.uid()});
    let patch = Patch::new(object, move |_| {
        Ok(Edit::Merge(json!({"metadata": {"ownerReferences": [owner]}})))
    });
    patch.step(Verb::PATCH, format!("so that it goes with {keystone}"))
}

/// Waits for as long as the server still answers us.
pub struct LastDelete {
    delete: Delete,
    keystone: Arc<Object>,
    followers: Vec<Arc<Object>>,
}

impl LastDelete {
    pub fn step(keystone: &Arc<Object>, followers: Vec<Arc<Object>>) -> Step {
        let delete = Delete::new(keystone).also_saving(followers.clone()).without_waiting();
        let action = Self { delete, keystone: keystone.clone(), followers };
        Step::new(Verb::DELETE, keystone, "last, as your own rights may rest on it", action)
    }
}

#[async_trait]
impl Action for LastDelete {
    fn rights(&self) -> Vec<Right> {
        self.delete.rights()
    }

    fn takes(&self) -> &[Arc<Object>] {
        &self.followers
    }

    fn saves(&self) -> Vec<Saved> {
        self.delete.saves()
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let outcome = self.delete.perform(context).await?;
        if context.is_rehearsal() || outcome != Outcome::Done {
            return Ok(outcome);
        }
        for object in self.followers.iter().chain([&self.keystone]) {
            context.stalled(vec![Notice::new(format!("{object} has not gone yet"))]);
            for looks in 1.. {
                match context.cluster().refresh(object).await {
                    Ok(None) => break,
                    Ok(Some(_)) => context.sleep(backoff(looks)).await?,
                    Err(error)
                        if error.is_forbidden() || error.has_code(StatusCode::UNAUTHORIZED) =>
                    {
                        let message = format!(
                            "your rights went with {}, so its end was not seen",
                            self.keystone
                        );
                        context.warn(Notice::new(message));
                        return Ok(outcome);
                    }
                    Err(error) => return Err(error.into()),
                }
            }
        }
        Ok(outcome)
    }
}
