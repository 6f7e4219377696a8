//! Waiting on an API that has no watch.

use std::time::Duration;

use anyhow::Result;
use teardown::error::Notice;
use teardown::run::Context;
use teardown::text;
use tokio::time::Instant;

use super::GroupState;

pub enum PollStatus {
    Done,
    /// What it waits for. A change in these counts as progress.
    Waiting(Vec<Notice>),
}

impl PollStatus {
    pub fn waiting(message: impl Into<String>) -> Self {
        Self::Waiting(vec![Notice::new(message)])
    }

    /// Of a deletion, by what is left of the group.
    pub fn of_deletion(name: &str, left: Option<GroupState>) -> Self {
        let Some(GroupState { members, .. }) = left else { return Self::Done };
        match text::some_of(members.iter().map(|it| format!("{} ({})", it.id, it.status))) {
            left if left.is_empty() => Self::waiting(format!("{name} is still being deleted")),
            left => Self::waiting(format!("{name} still has {left}")),
        }
    }
}

/// Looks often at first and every five seconds later on, until it is done or the run stops.
pub async fn poll<F>(context: &Context, look: impl Fn() -> F) -> Result<()>
where
    F: Future<Output = Result<PollStatus>>,
{
    let started = Instant::now();
    let mut seen = vec![Notice::new(format!("{} is not done yet", context.subject()))];
    context.stalled(seen.clone());
    while let PollStatus::Waiting(causes) = context.wait(look()).await?? {
        // A group that fails in a loop says the same things again, and must run into the idle limit.
        if let Some(news) = causes.first().filter(|cause| !seen.contains(cause)) {
            seen.push(news.clone());
            context.progressed();
        }
        context.stalled(causes);
        let pause =
            (started.elapsed() / 4).clamp(Duration::from_millis(250), Duration::from_secs(5));
        context.sleep(pause).await?;
    }
    Ok(())
}
