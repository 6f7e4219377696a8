//! The deletes after which the user may have no rights left.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use http::StatusCode;
use serde_json::json;
use teardown::Step;
use teardown::backup::Saved;
use teardown::cluster::{Right, backoff};
use teardown::error::Notice;
use teardown::object::{Object, Owner};
use teardown::plan::{Effect, Verb};
use teardown::run::actions::{Delete, Edit, Patch};
use teardown::run::{Action, Context, Outcome};

/// Makes `owner` the one owner of `object`.
pub fn set_owner(object: &Arc<Object>, owner: &Object) -> Step {
    let reference = Owner::to(owner);
    let patch = Patch::new(object, move |_| {
        Ok(Edit::Merge(json!({"metadata": {"ownerReferences": [reference]}})))
    });
    patch.step(Verb::PATCH, format!("so that it goes with {owner}"))
}

/// Waits for as long as the server still answers us.
pub struct LastDelete {
    delete: Delete,
    owner: Arc<Object>,
    dependents: Vec<Arc<Object>>,
}

impl LastDelete {
    pub fn step(delete: Delete, owner: &Arc<Object>, dependents: Vec<Arc<Object>>) -> Step {
        let delete = delete
            .also_taking(dependents.clone())
            .also_saving(dependents.clone())
            .without_waiting();
        let action = Self { delete, owner: owner.clone(), dependents };
        Step::new(Verb::DELETE, owner, "last, as your own rights may rest on it", action)
    }
}

#[async_trait]
impl Action for LastDelete {
    fn effect(&self) -> Effect {
        Effect::Writes
    }

    fn rights(&self) -> Vec<Right> {
        self.delete.rights()
    }

    fn takes(&self) -> &[Arc<Object>] {
        self.delete.takes()
    }

    fn saves(&self) -> Vec<Saved> {
        self.delete.saves()
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let outcome = self.delete.perform(context).await?;
        if outcome == Outcome::Done {
            context.await_effect(self.wait(context)).await?;
        }
        Ok(outcome)
    }
}

impl LastDelete {
    async fn wait(&self, context: &Context) -> Result<()> {
        for object in self.dependents.iter().chain([&self.owner]) {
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
                            self.owner
                        );
                        context.warn(Notice::new(message));
                        return Ok(());
                    }
                    Err(error) => return Err(error.into()),
                }
            }
        }
        Ok(())
    }
}
