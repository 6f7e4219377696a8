//! What the teardown plugins share. Data moves one way:
//!
//! ```text
//! arguments → survey (reads) → inventory → plan (pure) → show, ask → run (writes, waits) → report
//! ```
//!
//! A plugin supplies the survey and the planner; [`cli`] drives the rest. Only [`cluster`] talks to
//! a server, and only [`ui`] prints.

pub mod backup;
pub mod cli;
pub mod cluster;
pub mod conditions;
pub mod error;
pub mod inventory;
pub mod kubectl;
pub mod object;
pub mod plan;
mod restore;
pub mod run;
pub mod text;
pub mod ui;
pub mod yaml;

pub use self::run::{Plan, Step};
