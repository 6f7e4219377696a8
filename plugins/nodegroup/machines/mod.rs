//! The rules for changing machines that every provider shares, and the steps that follow them.

mod aftermath;
mod change;
mod check;
mod delete;
mod launches;
mod ready;
mod rescue;
mod size;
mod stale;
mod step;
mod terminate;
mod undo;
mod victims;

pub use self::change::{GroupChange, plan_changes};
pub use self::delete::Deletion;
pub use self::size::{SizeRequest, below_minimum};
pub use self::undo::undo;
pub use self::victims::choose;
