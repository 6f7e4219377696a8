//! One file for each command: its arguments, and the planner or listing behind it.

pub mod delete;
pub mod describe;
pub mod drain;
pub mod list;
pub mod remove_node;
pub mod scale;

use teardown::plan::Plan;

use crate::groups::Groups;
use crate::survey::NodeInventory;

/// A plan with what the survey had to say.
fn start_plan(inventory: &NodeInventory, groups: &Groups) -> Plan {
    let mut plan = Plan::default();
    plan.warnings.clone_from(&inventory.warnings);
    plan.blockers.clone_from(&groups.refusals);
    plan
}
