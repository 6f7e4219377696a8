//! The steps that only uninstalling needs.

pub mod callers;
mod hook;
mod hook_wait;
mod last;
pub mod pods;
mod recheck;
mod release;
mod sweep;
mod unfinalize;
mod verify;

use std::time::Duration;

use anyhow::Result;
use teardown::cluster::{Change, Changes, Query};
use teardown::error::Notice;
use teardown::object::Object;
use teardown::run::Context;
use tokio::time::timeout;

pub use self::hook::HookTarget;
pub use self::last::{LastDelete, hand_over};
pub use self::recheck::Recheck;
pub use self::release::{RetainClaims, release};
pub use self::sweep::{Sweep, lease_removal};
pub use self::unfinalize::Unfinalize;
pub use self::verify::Verify;

/// Waits until `object` satisfies `holds` in the feed for `query`, or has gone.
pub async fn until(
    context: &Context,
    query: &Query,
    object: &Object,
    stall: Notice,
    holds: impl Fn(&Object) -> bool,
) -> Result<()> {
    context.until(query, &stall, |feed| feed.current(object).is_none_or(|it| holds(&it))).await
}

/// None after a quiet moment, so that the caller can explain its wait.
pub async fn next_change(changes: &mut Changes, context: &Context) -> Result<Option<Change>> {
    Ok(context.wait(timeout(Duration::from_millis(500), changes.recv())).await?.ok().flatten())
}
