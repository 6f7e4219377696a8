//! Brings back what a backup holds, and overwrites nothing. It has the rooms of a plugin:
//!
//! ```text
//! plan → actions → survey → merge, managers, owners
//! ```

mod actions;
mod managers;
mod merge;
mod options;
mod owners;
mod plan;
mod survey;

pub use self::options::{Options, Skip};
pub use self::plan::plan;
pub use self::survey::survey;
