//! The SDK's clients, and the one way in which they are called.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_eks::config::http::HttpResponse;
use aws_sdk_eks::config::{ProvideCredentials, SharedHttpClient};
use aws_sdk_eks::error::{ProvideErrorMetadata, SdkError};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::{Builder, Connector, tls};
use futures::TryFutureExt;
use itertools::Itertools;
use teardown::error::Notice;
use teardown::run::Context;

use super::target::Target;
use crate::providers::cloud::CloudCalls;

pub trait ServiceError: ProvideErrorMetadata + Error + 'static {}
impl<E: ProvideErrorMetadata + Error + 'static> ServiceError for E {}

pub struct Api {
    pub eks: aws_sdk_eks::Client,
    pub stacks: aws_sdk_cloudformation::Client,
    pub scaling: aws_sdk_autoscaling::Client,
    pub region: String,
    calls: CloudCalls,
}

impl Api {
    pub async fn connect(calls: &CloudCalls, target: &Target) -> Result<Arc<Self>, Notice> {
        let limit = calls.credentials_timeout;
        let load = tokio::time::timeout(limit, load(target, calls.request_timeout));
        let config =
            load.await.map_err(|_| no_credentials(format!("none came within {limit:?}")))??;
        let no_region = || Notice::new("the AWS region is not known").hint("pass --region");
        Ok(Arc::new(Self {
            eks: aws_sdk_eks::Client::new(&config),
            stacks: aws_sdk_cloudformation::Client::new(&config),
            scaling: aws_sdk_autoscaling::Client::new(&config),
            region: config.region().ok_or_else(no_region)?.to_string(),
            calls: calls.clone(),
        }))
    }

    /// `action` is the call's name in IAM.
    pub async fn call<T, E: ServiceError>(
        &self,
        action: &'static str,
        call: impl Future<Output = Result<T, SdkError<E, HttpResponse>>>,
    ) -> Result<T, Failure> {
        let call = Box::pin(call).map_err(|error| Failure::new(action, &error));
        self.calls.send(action, call, |failure| &failure.code).await
    }

    /// For a call that a command can do without, and that is not worth a long wait.
    pub fn few_tries() -> RetryConfig {
        RetryConfig::standard()
            .with_max_attempts(3)
            .with_initial_backoff(Duration::from_millis(100))
    }

    /// A call that changes something, and so is not made once the run has stopped.
    pub async fn write<T, E: ServiceError>(
        &self,
        context: &Context,
        action: &'static str,
        call: impl Future<Output = Result<T, SdkError<E, HttpResponse>>>,
    ) -> Result<()> {
        let _slot = context.slot().await?;
        Ok(self.call(action, call).await.map(drop)?)
    }
}

async fn load(target: &Target, request_timeout: Option<Duration>) -> Result<SdkConfig, Notice> {
    let retries = RetryConfig::standard()
        .with_max_attempts(8)
        .with_initial_backoff(Duration::from_millis(200))
        .with_max_backoff(Duration::from_secs(5));
    let mut timeouts = TimeoutConfig::builder();
    timeouts.set_operation_attempt_timeout(request_timeout);
    let (http, region) = (http_client(), target.region.clone().map(Region::new));
    let mut loader = aws_config::defaults(BehaviorVersion::latest())
        .http_client(http.clone())
        .retry_config(retries)
        .timeout_config(timeouts.build());
    if let Some(region) = region.clone() {
        loader = loader.region(region);
    }
    if let Some(profile) = target.profile.as_ref().or(target.env_profile.as_ref()) {
        loader = loader.profile_name(profile);
    }
    if let Some(profile) = &target.profile {
        let config = ProviderConfig::without_region().with_region(region).with_http_client(http);
        let provider = ProfileFileCredentialsProvider::builder().configure(&config);
        loader = loader.credentials_provider(provider.profile_name(profile).build());
    }
    let config = loader.load().await;
    let provider =
        config.credentials_provider().ok_or_else(|| no_credentials("there is no source"))?;
    // The causes may quote a credential helper's output, so only the verdict is passed on.
    provider.provide_credentials().await.map_err(no_credentials)?;
    Ok(config)
}

/// With ring, like the rest of the program, and through the proxy that the environment names.
fn http_client() -> SharedHttpClient {
    Builder::new().build_with_connector_fn(|settings, components| {
        let mut builder = Connector::builder().proxy_config(ProxyConfig::from_env());
        builder.set_connector_settings(settings.cloned());
        builder.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
        builder.tls_provider(tls::Provider::Rustls(CryptoMode::Ring)).build()
    })
}

pub fn no_credentials(why: impl std::fmt::Display) -> Notice {
    Notice::new(format!("there are no usable AWS credentials ({why})"))
        .hint("log in or pass --profile; aws sts get-caller-identity shows what is wrong")
}

/// A call that failed. It holds AWS's code and message, and nothing of the request.
#[derive(Debug, thiserror::Error)]
#[error("{action} failed: {code}: {message}")]
pub struct Failure {
    action: &'static str,
    pub code: String,
    pub message: String,
    /// No answer, or a server error: the call may have had its effect.
    pub is_uncertain: bool,
}

impl Failure {
    fn new(action: &'static str, error: &SdkError<impl ServiceError, HttpResponse>) -> Self {
        let status = error.raw_response().map(|response| response.status());
        let causes = std::iter::successors(Some(error as &dyn Error), |cause| (*cause).source());
        let causes = || causes.unique_by(ToString::to_string).join(": ");
        // Some of AWS's complaints about a signature go on to quote the request, session token included.
        let first_line = error.message().and_then(|message| message.lines().next());
        let code = error.code().map(Into::into).or(status.map(|status| format!("HTTP {status}")));
        Self {
            action,
            code: code.unwrap_or("no answer".into()),
            message: first_line.map_or_else(causes, Into::into),
            is_uncertain: status.is_none_or(|status| !status.is_client_error()),
        }
    }

    pub fn brief(&self) -> String {
        format!("{} failed: {}", self.action, self.code)
    }

    pub fn rejects_credentials(&self) -> bool {
        let codes = ["ExpiredToken", "InvalidClientTokenId", "UnrecognizedClient"];
        codes.iter().any(|code| self.code.starts_with(code))
    }

    /// The call was turned away for now, with no effect, as during a scaling activity or an update.
    pub fn is_busy(&self) -> bool {
        let codes = ["ResourceContention", "ScalingActivityInProgress", "ResourceInUseException"];
        self.code.starts_with("Throttling") || codes.iter().any(|code| self.code.starts_with(code))
    }
}
