//! What the teardown plugins share. Data moves one way:
//!
//! ```text
//! arguments → survey (reads) → plan (pure) → show, ask → run (writes, waits) → events → report
//! ```
//!
//! A plugin supplies the survey and the planner; [`cli`] drives the rest. Only [`cluster`] talks to
//! a server, and only [`ui`] prints.

pub mod cli;
pub mod cluster;
pub mod conditions;
pub mod error;
pub mod event;
pub mod object;
pub mod plan;
pub mod run;
pub mod text;
pub mod ui;
pub mod yaml;
