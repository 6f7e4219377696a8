//! What tfclean's steps do beyond the library's actions.

mod handover;
mod index;
mod logs;
mod recheck;

pub use self::handover::{Cue, Handover};
pub use self::index::Index;
pub use self::logs::{LogSource, closed_logs, save_logs};
pub use self::recheck::Recheck;
