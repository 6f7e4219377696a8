//! What the clouds share: bounded and logged calls, and requests that must wait their turn.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use teardown::cluster::{ClientEvent, ClientEvents, backoff};
use teardown::error::Notice;
use teardown::run::Context;
use tokio::sync::Semaphore;

use super::Setup;

const DEFAULT_REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// Where labels will do, credentials are not worth a longer wait.
const OPTIONAL_CREDENTIALS_TIMEOUT: Duration = Duration::from_secs(2);

/// Every call to one cloud passes through it.
#[derive(Clone)]
pub struct CloudCalls {
    cloud: &'static str,
    /// How long one try may go unanswered.
    pub request_timeout: Option<Duration>,
    /// How long to look for credentials.
    pub credentials_timeout: Duration,
    pub events: ClientEvents,
    slots: Arc<Semaphore>,
}

impl CloudCalls {
    /// `patience` is the wait for credentials in the commands that cannot do without the cloud.
    pub fn new(cloud: &'static str, setup: &Setup, patience: Duration) -> Self {
        let limit = setup.cluster.config().request_timeout.unwrap_or(DEFAULT_REQUEST_TIMEOUT);
        let is_needed = setup.purpose.needs_provider();
        Self {
            cloud,
            request_timeout: if limit.is_zero() { None } else { Some(limit) },
            credentials_timeout: if is_needed { patience } else { OPTIONAL_CREDENTIALS_TIMEOUT },
            events: setup.session.client_events(),
            slots: Semaphore::new(setup.session.flags.concurrency.into()).into(),
        }
    }

    /// `summary` is what `-v` shows of a failure.
    pub async fn send<T, E>(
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
        let line = format!("{} {name} {outcome} in {elapsed} ms", self.cloud);
        (self.events)(ClientEvent::Request(line));
        result
    }
}

/// Sends a request again for as long as its target turns it away because it is busy.
pub async fn when_free<T, F: Future<Output = Result<T>>, E: Error + Send + Sync + 'static>(
    context: &Context,
    is_busy: fn(&E) -> bool,
    request: impl Fn() -> F,
) -> Result<T> {
    let mut failures = 0;
    loop {
        match request().await {
            Err(error) if error.downcast_ref().is_some_and(is_busy) => {
                context.stalled(vec![Notice::of(&error)])
            }
            result => return result,
        }
        failures += 1;
        context.sleep(backoff(failures)).await?;
    }
}
