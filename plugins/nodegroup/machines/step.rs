//! A step that gives a provider an order.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use async_trait::async_trait;
use itertools::Itertools;
use teardown::error::Notice;
use teardown::plan::rights::Right;
use teardown::plan::{Plan, Step, Verb};
use teardown::run::{Action, Context, Outcome};

use crate::groups::Group;
use crate::providers::{Backing, GroupState, Intent, Machines, SavedSetting};

#[async_trait]
pub trait Order: Send + Sync + 'static {
    fn verb(&self) -> Verb;
    async fn give(&self, machines: &dyn Machines, context: &Context) -> Result<()>;
}

/// An order with its provider's review.
pub struct Reviewed {
    step: Step,
    pub saved_setting: Option<SavedSetting>,
    blockers: Vec<Notice>,
    warnings: Vec<Notice>,
}

impl Reviewed {
    pub async fn new(
        group: &Group,
        backing: &Backing,
        intent: Intent<'_>,
        what: &str,
        order: impl Order,
    ) -> Result<Self> {
        let review = backing.machines.review(intent).await?;
        let reason = [what, &review.how].into_iter().filter(|part| !part.is_empty()).join("; ");
        Ok(Self {
            step: ordering(group, backing, reason, order, review.rights),
            saved_setting: review.saved_setting,
            blockers: review.blockers,
            warnings: review.warnings,
        })
    }

    /// Adds the provider's notices to the plan. The caller adds the step.
    pub fn heed(self, plan: &mut Plan) -> Step {
        block(plan, self.blockers);
        plan.warnings.extend(self.warnings);
        self.step
    }
}

pub fn ordering(
    group: &Group,
    backing: &Backing,
    reason: String,
    order: impl Order,
    rights: Vec<Right>,
) -> Step {
    let (verb, machines) = (order.verb(), backing.machines.clone());
    Step::new(verb, group.subject(), reason, Ordered { order, machines, rights })
}

/// Several groups or steps may meet the same obstacle.
pub fn block(plan: &mut Plan, blockers: impl IntoIterator<Item = Notice>) {
    plan.blockers = plan.blockers.drain(..).chain(blockers).unique().collect();
}

/// The state on which a verdict is judged again, just before the order.
pub async fn current(machines: &dyn Machines, context: &Context) -> Result<GroupState> {
    context.wait(machines.read()).await??.context("the group no longer exists")
}

struct Ordered<O> {
    order: O,
    machines: Arc<dyn Machines>,
    rights: Vec<Right>,
}

#[async_trait]
impl<O: Order> Action for Ordered<O> {
    fn rights(&self) -> Vec<Right> {
        self.rights.clone()
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        if context.is_rehearsal() {
            context.warn(Notice::new("providers have no dry run, so their calls were not tried"));
        } else {
            self.order.give(self.machines.as_ref(), context).await?;
        }
        Ok(Outcome::Done)
    }
}
