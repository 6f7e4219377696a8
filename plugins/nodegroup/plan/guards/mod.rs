//! What stands in the way of a drain, found before any node is cordoned.

mod admitters;
mod budgets;
mod finding;
mod fit;
pub mod nodes;
mod pods;

use teardown::Plan;

pub use self::finding::{Code, Finding};
use super::assessment::Assessment;

/// Adds every blocker and warning to the plan.
pub(super) fn check(assessment: &Assessment, plan: &mut Plan) {
    nodes::forbidden(assessment, plan);
    nodes::check(assessment, plan);
    plan.irreversible |= pods::loses_something(assessment);
    for Finding { blocks, notice, .. } in findings(assessment) {
        if blocks { &mut plan.blockers } else { &mut plan.warnings }.push(notice);
    }
}

/// What the pods on the nodes give cause for.
pub(super) fn findings<'a>(assessment: &Assessment<'a>) -> Vec<Finding<'a>> {
    let guards = [pods::objections, pods::effects, budgets::check, fit::check, admitters::check];
    guards.iter().flat_map(|guard| guard(assessment)).collect()
}
