//! What stands in the way of a drain, found before any node is cordoned.

mod budgets;
mod fit;
mod nodes;
mod pods;

use teardown::plan::Plan;

pub use self::budgets::{max_disruptions, overlap};
pub use self::fit::Fit;
pub use self::nodes::{Host, forbidden as forbidden_nodes};
use super::Assessment;

/// Each adds its blockers and warnings to the plan.
pub const ALL: [fn(&Assessment, &mut Plan); 5] =
    [nodes::forbidden, nodes::check, pods::check, budgets::check, fit::check];
