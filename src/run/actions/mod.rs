//! The actions that every plugin needs. A plugin adds its own by implementing [`super::Action`].

mod container;
mod create;
mod delete;
mod gone;
mod issue;
mod patch;
mod rule;

pub use self::create::Create;
pub use self::delete::{Delete, Verdict};
pub use self::gone::AwaitGone;
pub use self::issue::Issue;
pub use self::patch::{Edit, Patch};
pub use self::rule::{Decision, Rule, RunRule};
