//! A provider's own steps after a deletion.

use anyhow::Result;
use async_trait::async_trait;
use teardown::plan::{Plan, Start, Step, StepId, Subject, Verb};
use teardown::run::{Action, Context, Outcome};

/// Returns what to wait for. A step that judges again and spares its subject has still done its
/// job, so that must not keep the journal from being removed.
pub fn add(plan: &mut Plan, step: Step, deletions: &[StepId]) -> StepId {
    let issuer = Step::new(Verb::WAIT, Subject::default(), "", Issue(step.clone()));
    let issuer =
        plan.add(Step { hidden: true, ..issuer }.after(deletions.to_vec()).start(step.start));
    plan.add(step.start(Start::ByRule(issuer)));
    issuer
}

struct Issue(Step);

#[async_trait]
impl Action for Issue {
    async fn perform(&self, context: &Context) -> Result<Outcome> {
        if !context.is_rehearsal() {
            context.run_step(self.0.clone()).await?;
        }
        Ok(Outcome::Done)
    }
}
