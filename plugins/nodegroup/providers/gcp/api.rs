//! The SDK's clients, and the one way in which they are called.

use std::time::Duration;

use anyhow::Result;
use futures::TryFutureExt;
use google_cloud_auth::credentials::Credentials;
use google_cloud_compute_v1::client as compute;
use google_cloud_container_v1::client::ClusterManager;
use google_cloud_gax::client_builder::ClientBuilder;
use google_cloud_gax::error::Error;
use google_cloud_gax::error::rpc::Code;
use google_cloud_gax::exponential_backoff::ExponentialBackoffBuilder;
use google_cloud_gax::retry_policy::RetryPolicy;
use google_cloud_gax::retry_result::RetryResult;
use google_cloud_gax::retry_state::RetryState;
use google_cloud_gax::throttle_result::ThrottleResult;
use teardown::run::Context;

use super::credentials::variable;
use crate::providers::cloud::{self, CloudCalls};

const TRIES: u32 = 7;
/// Compute Engine counts requests by the minute.
const THROTTLED_FOR_AT_MOST: Duration = Duration::from_secs(90);

/// A request of the SDK's.
pub trait Call<T>: Future<Output = Result<T, Error>> {}
impl<T, F: Future<Output = Result<T, Error>>> Call<T> for F {}

pub struct Api {
    pub migs: compute::InstanceGroupManagers,
    pub region_migs: compute::RegionInstanceGroupManagers,
    pub autoscalers: compute::Autoscalers,
    pub region_autoscalers: compute::RegionAutoscalers,
    pub operations: compute::ZoneOperations,
    pub region_operations: compute::RegionOperations,
    pub instances: compute::Instances,
    pub backend_services: compute::BackendServices,
    pub gke: ClusterManager,
    calls: CloudCalls,
}

impl Api {
    pub async fn connect(credentials: &Credentials, calls: CloudCalls) -> Result<Self> {
        let compute = endpoint("COMPUTE", "/compute/v1");
        let container = endpoint("CONTAINER", "/v1");
        macro_rules! client {
            ($client:ty, $endpoint:expr) => {
                configure(<$client>::builder(), credentials, &calls, &$endpoint).build().await?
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
            backend_services: client!(compute::BackendServices, compute),
            gke: client!(ClusterManager, container),
            calls,
        })
    }

    /// `method` is the call's name in Google's reference.
    pub async fn call<T>(&self, method: &'static str, call: impl Call<T>) -> Result<T, Failure> {
        let call = Box::pin(call).map_err(|error| Failure::new(method, &error));
        self.calls.send(method, call, |failure| &failure.message).await
    }

    /// None for a resource that does not exist.
    pub async fn find<T>(&self, method: &'static str, call: impl Call<T>) -> Result<Option<T>> {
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
        call: impl Call<T>,
    ) -> Result<T> {
        let _slot = context.slot().await?;
        Ok(self.call(method, call).await?)
    }
}

/// Sends a request again while its target is busy with another operation. None if that has gone.
pub async fn when_free<T, F: Future<Output = Result<T>>>(
    context: &Context,
    send: impl Fn() -> F,
) -> Result<Option<T>> {
    match cloud::when_free(context, |failure: &Failure| failure.busy, send).await {
        Err(error) if error.downcast_ref().is_some_and(Failure::is_not_found) => Ok(None),
        accepted => accepted.map(Some),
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
    calls: &CloudCalls,
    endpoint: &Option<String>,
) -> ClientBuilder<F, Credentials> {
    let backoff = ExponentialBackoffBuilder::new()
        .with_initial_delay(Duration::from_millis(200))
        .with_maximum_delay(Duration::from_secs(5));
    let mut builder = builder
        .with_credentials(credentials.clone())
        .with_retry_policy(Transient)
        .with_backoff_policy(backoff.clamp());
    if let Some(request_timeout) = calls.request_timeout {
        builder = builder.with_attempt_timeout(request_timeout);
    }
    match endpoint {
        Some(endpoint) => builder.with_endpoint(endpoint),
        None => builder,
    }
}

/// Writes are retried too: Compute Engine's carry a request id, and GKE's set absolute values.
#[derive(Debug)]
struct Transient;

impl RetryPolicy for Transient {
    fn on_error(&self, state: &RetryState, error: Error) -> RetryResult {
        let passing = match error.http_status_code() {
            Some(code) => code >= 500,
            None => error.is_io() || error.is_timeout() || error.is_transient_and_before_rpc(),
        };
        let again = if is_throttled(&error) {
            state.start.elapsed() < THROTTLED_FOR_AT_MOST
        } else {
            passing && state.attempt_count < TRIES
        };
        if again { RetryResult::Continue(error) } else { RetryResult::Permanent(error) }
    }

    /// The SDK holds retries back when most calls fail, and those do not count as tries.
    fn on_throttle(&self, state: &RetryState, error: Error) -> ThrottleResult {
        let again = state.start.elapsed() < THROTTLED_FOR_AT_MOST;
        if again { ThrottleResult::Continue(error) } else { ThrottleResult::Exhausted(error) }
    }
}

/// Compute Engine throttles with 403, as it does for a missing permission.
fn is_throttled(error: &Error) -> bool {
    let message = error.status().map(|status| status.message.to_lowercase()).unwrap_or_default();
    match error.http_status_code() {
        Some(403) => message.contains("rate limit") || message.contains("quota exceeded for quota"),
        code => code == Some(429),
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
        // Neither API has a code of its own for a resource that is busy.
        let says = |words| status.message.to_lowercase().contains(words);
        let busy = says("is not ready")
            || says("incompatible operation")
            || status.code == Code::FailedPrecondition && says("operation");
        let code = if is_throttled(error) { Some(429) } else { error.http_status_code() };
        Self { method, message: status.message.clone(), code, busy }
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
