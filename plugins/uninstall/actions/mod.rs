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

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use teardown::cluster::{Change, Feed, Query};
use teardown::error::Notice;
use teardown::object::Object;
use teardown::run::Context;
use tokio::sync::mpsc;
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
    let feed = context.feed(query).await?;
    context.stalled(vec![stall]);
    // Only memory is polled. A subscription would replay the whole feed for each waiter.
    let mut pause = Duration::from_millis(10);
    while feed.current(object).is_some_and(|current| !holds(&current)) {
        context.sleep(pause).await?;
        pause = (pause * 2).min(Duration::from_millis(500));
    }
    Ok(())
}

/// Every state that some feeds go through, even one that lasts only a moment.
pub struct Changes(mpsc::UnboundedReceiver<Change>);

impl Changes {
    pub fn of(feeds: &[&Arc<Feed>]) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        for feed in feeds {
            let sender = sender.clone();
            feed.subscribe(move |change| sender.send(change.clone()).is_ok());
        }
        Self(receiver)
    }

    /// None after a quiet moment, so that the caller can explain its wait.
    pub async fn next(&mut self, context: &Context) -> Result<Option<Change>> {
        let change = context.wait(timeout(Duration::from_millis(500), self.0.recv())).await?;
        Ok(change.ok().flatten())
    }
}
