//! Waits that several actions share.

use std::time::Duration;

use anyhow::Result;
use teardown::cluster::{Change, Changes, Query};
use teardown::error::Notice;
use teardown::object::Object;
use teardown::run::Context;
use tokio::time::timeout;

/// Waits until `object` satisfies `holds` in the informer for `query`, or has gone.
pub async fn until(
    context: &Context,
    query: &Query,
    object: &Object,
    stall: Notice,
    holds: impl Fn(&Object) -> bool,
) -> Result<()> {
    context
        .until(query, &stall, |informer| informer.current(object).is_none_or(|now| holds(&now)))
        .await
}

pub async fn until_terminating(context: &Context, query: &Query, object: &Object) -> Result<()> {
    let stall = Notice::new(format!("{object} has not been deleted yet"));
    until(context, query, object, stall, |now| now.meta.is_terminating()).await
}

/// None after a quiet moment, so that the caller can explain its wait.
pub async fn next_change(changes: &mut Changes, context: &Context) -> Result<Option<Change>> {
    Ok(context.wait(timeout(Duration::from_millis(500), changes.recv())).await?.ok().flatten())
}
