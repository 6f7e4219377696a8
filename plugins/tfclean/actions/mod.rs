//! What tfclean's steps do beyond the library's actions.

mod handover;
mod logs;
mod recheck;

pub use self::handover::{Handover, until};
pub use self::logs::{LogSource, closed_logs, save_logs};
pub use self::recheck::Recheck;
