//! Waiting on an API that has no watch.

use std::time::Duration;

use anyhow::Result;
use teardown::error::Notice;
use teardown::run::Context;
use tokio::time::Instant;

use crate::model::PollStatus;

/// Looks often at first and every five seconds later on, until it is done or the run stops.
pub async fn poll<F>(context: &Context, look: impl Fn() -> F) -> Result<()>
where
    F: Future<Output = Result<PollStatus>>,
{
    let started = Instant::now();
    let mut seen = vec![Notice::new(format!("{} is not done yet", context.subject()))];
    context.stalled(seen.clone());
    loop {
        let causes = match context.wait(look()).await?? {
            PollStatus::Done => break,
            PollStatus::Waiting(causes) => causes,
            #[cfg(feature = "aws")]
            PollStatus::Working(what) => {
                context.progressed();
                vec![what]
            }
        };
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
    context.stalled(Vec::new());
    Ok(())
}
