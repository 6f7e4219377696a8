//! Cleans the hosts of what an add-on's agents left there. For each component, side by side:
//!
//! ```text
//! make its helper, parked → delete it → await its pods → run the helper → remove the helper
//! ```
//!
//! The helper and the journal hold all that a rerun needs, whenever the run ends.

pub mod actions;
mod component;
pub mod helper;
mod hosts;
pub mod operator;
mod placement;
mod rule;
#[cfg(test)]
mod tests;

pub use self::component::{Agents, Component};
pub use self::rule::{CleanupRule, Limits};
