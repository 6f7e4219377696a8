//! The SDK's clients, and the one way in which they are called.

use std::time::{Duration, Instant};

use anyhow::Result;
use google_cloud_auth::credentials::Credentials;
use google_cloud_compute_v1::client as compute;
use google_cloud_container_v1::client::ClusterManager;
use google_cloud_gax::client_builder::ClientBuilder;
use google_cloud_gax::error::Error;
use google_cloud_gax::error::rpc::Code;
use google_cloud_gax::exponential_backoff::ExponentialBackoffBuilder;
use google_cloud_gax::retry_policy::{RetryPolicy, RetryPolicyExt};
use google_cloud_gax::retry_result::RetryResult;
use google_cloud_gax::retry_state::RetryState;
use teardown::event::{Event, Events};
use teardown::run::Context;
use tokio::sync::Semaphore;

use super::credentials::variable;

pub struct Api {
    pub migs: compute::InstanceGroupManagers,
    pub region_migs: compute::RegionInstanceGroupManagers,
    pub autoscalers: compute::Autoscalers,
    pub region_autoscalers: compute::RegionAutoscalers,
    pub operations: compute::ZoneOperations,
    pub region_operations: compute::RegionOperations,
    pub instances: compute::Instances,
    pub gke: ClusterManager,
    slots: Semaphore,
    events: Events,
}

impl Api {
    pub async fn connect(
        credentials: &Credentials,
        concurrency: usize,
        events: Events,
    ) -> Result<Self> {
        let compute = endpoint("COMPUTE", "/compute/v1");
        let container = endpoint("CONTAINER", "/v1");
        macro_rules! client {
            ($client:ty, $endpoint:expr) => {
                configure(<$client>::builder(), credentials, $endpoint.as_deref()).build().await?
            };
        }
        Ok(Self {
            migs: client!(compute::InstanceGroupManagers, compute),
            region_migs: client!(compute::RegionInstanceGroupManagers, compute),
            autoscalers: client!(compute::Autoscalers, compute),
            region_autoscalers: client!(compute::RegionAutoscalers, compute),
            operations: client!(compute::ZoneOperations, compute),
            region_operations: client!(compute::RegionOperations, compute),
            instances: client!(compute::Instances, compute),
            gke: client!(ClusterManager, container),
            slots: Semaphore::new(concurrency),
            events,
        })
    }

    /// `method` is the call's name in Google's reference.
    pub async fn call<T>(
        &self,
        method: &'static str,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Failure> {
        let _slot = self.slots.acquire().await;
        let started = Instant::now();
        let result = Box::pin(call).await.map_err(|error| Failure::new(method, &error));
        let outcome = result.as_ref().err().map_or("OK", |failure| &failure.message);
        let elapsed = started.elapsed().as_millis();
        (self.events)(Event::Request(format!("Google {method} {outcome} in {elapsed} ms")));
        result
    }

    /// None for a resource that does not exist.
    pub async fn find<T>(
        &self,
        method: &'static str,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<Option<T>> {
        match self.call(method, call).await {
            Err(failure) if failure.is_not_found() => Ok(None),
            result => Ok(Some(result?)),
        }
    }

    /// A call that changes something, and so is not made once the run has stopped.
    pub async fn write<T>(
        &self,
        context: &Context,
        method: &'static str,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<T> {
        let _slot = context.slot().await?;
        Ok(self.call(method, call).await?)
    }
}

/// Gives an order again while its target is busy with another operation. None if that has gone.
pub async fn when_free<T, F>(context: &Context, order: impl Fn() -> F) -> Result<Option<T>>
where
    F: Future<Output = Result<T>>,
{
    let mut failures = 0;
    loop {
        let error = match order().await {
            Ok(accepted) => return Ok(Some(accepted)),
            Err(error) => error,
        };
        match error.downcast_ref::<Failure>() {
            Some(failure) if failure.is_not_found() => return Ok(None),
            Some(failure) if failure.busy => {
                context.stalled(vec![teardown::error::Notice::of(&error)])
            }
            _ => return Err(error),
        }
        failures += 1;
        context.sleep(teardown::cluster::backoff(failures)).await?;
    }
}

/// gcloud's overrides end in the API's version, which the SDK adds by itself.
fn endpoint(service: &str, version: &str) -> Option<String> {
    let base = variable(&format!("CLOUDSDK_API_ENDPOINT_OVERRIDES_{service}"))?;
    Some(base.trim_end_matches('/').trim_end_matches(version).into())
}

fn configure<F>(
    builder: ClientBuilder<F, Credentials>,
    credentials: &Credentials,
    endpoint: Option<&str>,
) -> ClientBuilder<F, Credentials> {
    let backoff = ExponentialBackoffBuilder::new()
        .with_initial_delay(Duration::from_millis(200))
        .with_maximum_delay(Duration::from_secs(5));
    let builder = builder
        .with_credentials(credentials.clone())
        .with_attempt_timeout(Duration::from_secs(30))
        .with_retry_policy(Transient.with_attempt_limit(7))
        .with_backoff_policy(backoff.clamp());
    match endpoint {
        Some(endpoint) => builder.with_endpoint(endpoint),
        None => builder,
    }
}

/// Writes are retried too: Compute Engine's carry a request id, and GKE's set absolute values.
#[derive(Debug)]
struct Transient;

impl RetryPolicy for Transient {
    fn on_error(&self, _: &RetryState, error: Error) -> RetryResult {
        let passing = match error.http_status_code() {
            Some(403) => {
                error.status().is_some_and(|it| it.message.to_lowercase().contains("rate limit"))
            }
            Some(code) => code == 429 || code >= 500,
            None => error.is_io() || error.is_timeout() || error.is_transient_and_before_rpc(),
        };
        if passing { RetryResult::Continue(error) } else { RetryResult::Permanent(error) }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("Google's {method} failed: {message}")]
pub struct Failure {
    method: &'static str,
    message: String,
    /// Only where Google itself answered: a proxy's 404 says nothing about a resource.
    code: Option<u16>,
    busy: bool,
}

impl Failure {
    fn new(method: &'static str, error: &Error) -> Self {
        let Some(status) = error.status() else {
            let message = match error.http_status_code() {
                Some(code) => format!("the server answered {code}"),
                None if error.is_authentication() => "the credentials gave no token".into(),
                None => error.to_string(),
            };
            return Self { method, message, code: None, busy: false };
        };
        let says = |words| status.message.to_lowercase().contains(words);
        let busy = says("is not ready")
            || says("incompatible operation")
            || status.code == Code::FailedPrecondition && says("operation");
        Self { method, message: status.message.clone(), code: error.http_status_code(), busy }
    }

    pub fn is_not_found(&self) -> bool {
        self.code == Some(404)
    }

    pub fn rejects_credentials(&self) -> bool {
        self.code == Some(401)
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == Some(403)
    }
}
