//! The actions that every plugin needs. A plugin adds its own by implementing [`Action`].

mod create;
mod delete;
mod gone;
mod patch;
mod rule;

use async_trait::async_trait;

pub use self::create::Create;
pub use self::delete::{Delete, Live, Verdict};
pub use self::gone::{AwaitGone, dependents_of};
pub use self::patch::{Edit, Patch};
pub use self::rule::{Decision, Rule, RunRule};
use super::{Action, Context, Outcome};

pub struct Nothing;

#[async_trait]
impl Action for Nothing {
    async fn perform(&self, _: &Context) -> anyhow::Result<Outcome> {
        Ok(Outcome::Done)
    }
}

/// Stands in for a step that must not run, so that the report can say why.
pub struct Spare(pub &'static str);

#[async_trait]
impl Action for Spare {
    async fn perform(&self, _: &Context) -> anyhow::Result<Outcome> {
        Ok(Outcome::Spared(self.0.into()))
    }
}
