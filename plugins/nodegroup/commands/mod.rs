//! One file for each command: its arguments, and the planner or listing behind it.

pub mod describe;
pub mod drain;
pub mod list;
