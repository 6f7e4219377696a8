//! What the clouds share: bounded and logged calls, and orders that must wait their turn.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use teardown::cluster::backoff;
use teardown::error::Notice;
use teardown::event::{Event, Events};
use teardown::run::Context;
use tokio::sync::Semaphore;

use super::Setting;

const DEFAULT_SILENCE: Duration = Duration::from_secs(30);
/// Where labels will do, credentials are not worth a longer wait.
const BRIEF: Duration = Duration::from_secs(2);

/// Every call to one cloud passes through it.
#[derive(Clone)]
pub struct Gate {
    cloud: &'static str,
    /// How long one try may go unanswered.
    pub silence: Option<Duration>,
    /// How long to look for credentials.
    pub patience: Duration,
    pub events: Events,
    slots: Arc<Semaphore>,
}

impl Gate {
    /// `patience` applies to the commands that cannot do without the cloud.
    pub fn new(cloud: &'static str, setting: &Setting, patience: Duration) -> Self {
        let silence = setting.cluster.config().request_timeout.unwrap_or(DEFAULT_SILENCE);
        Self {
            cloud,
            silence: Some(silence).filter(|limit| !limit.is_zero()),
            patience: if setting.essential { patience } else { BRIEF },
            events: setting.session.events(),
            slots: Semaphore::new(setting.session.flags.concurrency.into()).into(),
        }
    }

    /// `summary` is what `-v` shows of a failure.
    pub async fn pass<T, E>(
        &self,
        name: &str,
        call: impl Future<Output = Result<T, E>>,
        summary: fn(&E) -> &str,
    ) -> Result<T, E> {
        let _slot = self.slots.acquire().await;
        let started = Instant::now();
        let result = call.await;
        let outcome = result.as_ref().err().map_or("OK", summary);
        let elapsed = started.elapsed().as_millis();
        (self.events)(Event::Request(format!("{} {name} {outcome} in {elapsed} ms", self.cloud)));
        result
    }
}

/// Gives an order again for as long as its target turns it away because it is busy.
pub async fn when_free<T, F>(
    context: &Context,
    is_busy: fn(&anyhow::Error) -> bool,
    order: impl Fn() -> F,
) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let mut failures = 0;
    loop {
        match order().await {
            Err(error) if is_busy(&error) => context.stalled(vec![Notice::of(&error)]),
            result => return result,
        }
        failures += 1;
        context.sleep(backoff(failures)).await?;
    }
}
