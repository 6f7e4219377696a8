//! The planners. Each is a function of what was read and of plain options, and does no I/O.

mod assessment;
pub mod change;
pub mod check;
mod cost;
pub mod delete;
pub mod drain;
mod fit;
pub mod guards;
pub mod launches;
mod machines;
mod overview;
pub mod remove_node;
pub mod replace;
pub mod roll;
pub mod scale;
pub mod select;
pub mod size;
pub mod undo;
mod victims;

use teardown::plan::{Start, StepId};
use teardown::{Plan, Step};

use crate::model::NodeInventory;

/// A plan with what the survey had to say.
pub fn start(inventory: &NodeInventory) -> Plan {
    let mut plan = Plan::default();
    plan.warnings.clone_from(&inventory.warnings);
    plan.blockers.clone_from(&inventory.groups.refusals);
    plan
}

/// Adds a step that issues others, with those that it probably will.
fn issuing(plan: &mut Plan, step: Step, forecast: impl IntoIterator<Item = Step>) -> StepId {
    let issuer = plan.add(step);
    for step in forecast {
        plan.add(step.start(Start::ByRule(issuer)));
    }
    issuer
}
