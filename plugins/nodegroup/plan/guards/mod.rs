//! What stands in the way of a drain, found before any node is cordoned.

mod budgets;
mod fit;
pub mod nodes;
mod pods;

use teardown::Plan;

use super::assessment::Assessment;

/// Each adds its blockers and warnings to the plan.
pub const ALL: [fn(&Assessment, &mut Plan); 5] =
    [nodes::forbidden, nodes::check, pods::check, budgets::check, fit::check];
