//! Everything that talks to an API server.

mod access;
mod client;
pub mod config;
mod credentials;
mod discovery;
mod edit;
mod error;
mod exec;
mod list;
mod mode;
mod oidc;
mod proxy;
mod retry;
mod tls;
mod transport;
mod watch;

use std::sync::Arc;

use bytes::Bytes;
use kube::core::params::{DeleteParams, GetParams};
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use self::access::Right;
use self::client::Client;
pub use self::client::{ClientEvent, ClientEvents, Request};
use self::config::Config;
pub use self::discovery::{Discovery, Served};
pub(crate) use self::edit::{Patched, Via};
pub use self::error::{ApiError, Refusal};
pub use self::list::{Detail, Query};
pub(crate) use self::mode::Mode;
pub use self::retry::backoff;
pub(crate) use self::tls::install_default_provider;
pub use self::watch::{Change, Changes, Informer, Informers, changes_in};

use crate::object::{Malformed, Object, Resource};

/// A connection to one cluster. Clones share it. It only reads, until the executor hands it to a step that writes.
#[derive(Clone)]
pub struct Cluster {
    shared: Arc<Shared>,
    stop: CancellationToken,
    mode: Mode,
}

struct Shared {
    config: Arc<Config>,
    client: Client,
    /// The last discovery, and when it began.
    discovery: Mutex<Option<(Instant, Arc<Discovery>)>>,
}

impl Cluster {
    /// Gets a credential, and sends nothing yet.
    pub async fn connect(
        config: Config,
        agent: &str,
        concurrency: usize,
        events: ClientEvents,
    ) -> anyhow::Result<Self> {
        let config = Arc::new(config);
        let client = Client::new(config.clone(), agent, concurrency, events).await?;
        Ok(Self {
            shared: Arc::new(Shared { config, client, discovery: Mutex::default() }),
            stop: Default::default(),
            mode: Mode::ReadOnly,
        })
    }

    pub fn config(&self) -> &Config {
        &self.shared.config
    }

    /// A handle that sends nothing more once `stop` is cancelled.
    pub(crate) fn handle(&self, mode: Mode, stop: CancellationToken) -> Self {
        Self { shared: self.shared.clone(), stop, mode }
    }

    /// For taking back half of a change, in the moment that requests in flight get after a stop.
    pub fn outlasting_stop(&self) -> Self {
        self.handle(self.mode, CancellationToken::new())
    }

    /// Sends a request that is safe to repeat.
    pub async fn send(&self, request: Request) -> Result<Bytes, ApiError> {
        self.send_for_tail(request, usize::MAX).await
    }

    /// Like [`Self::send`], for the last `limit` bytes of an answer that may not fit in memory.
    pub async fn send_for_tail(&self, request: Request, limit: usize) -> Result<Bytes, ApiError> {
        self.shared.client.send(self.mode.admit(request)?, true, limit, &self.stop).await
    }

    /// Sends a request again only where it certainly had no effect. After an error that
    /// [may have applied](ApiError::may_have_applied), the caller reads the effect first.
    pub async fn send_once(&self, request: Request) -> Result<Bytes, ApiError> {
        self.shared.client.send(self.mode.admit(request)?, false, usize::MAX, &self.stop).await
    }

    pub async fn send_json<T: DeserializeOwned>(&self, request: Request) -> Result<T, ApiError> {
        let path = request.uri().path().to_owned();
        let body = self.send(request).await?;
        Ok(serde_json::from_slice(&body)
            .map_err(|_| Malformed(format!("the server's answer for {path}")))?)
    }

    /// None if the object, or its whole kind, does not exist.
    pub async fn get(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Object>, ApiError> {
        let request =
            |resource: &Resource| resource.requests(namespace).get(name, &GetParams::default());
        let answer = self.send_to_object(resource, request).await?;
        Ok(answer.map(|(resource, body)| Object::from_slice(resource, &body)).transpose()?)
    }

    /// The current state of `object`. None if it is gone, even where a namesake has taken its place.
    pub async fn refresh(&self, object: &Object) -> Result<Option<Object>, ApiError> {
        // Boxed: thousands of steps may come to need it, and each would hold 9 kB for it meanwhile.
        let current =
            Box::pin(self.get(&object.resource, object.namespace(), object.name())).await?;
        Ok(current.filter(|current| current.uid() == object.uid()))
    }

    /// Starts the deletion of this very object, whatever its state. It is no error if it has gone.
    pub async fn delete(&self, object: &Object, params: DeleteParams) -> Result<(), ApiError> {
        let params = object.pin(params);
        let request = |resource: &Resource| {
            resource.requests(object.namespace()).delete(object.name(), &params)
        };
        match self.send_to_object(&object.resource, request).await {
            // A namesake has taken its place.
            Err(error) if error.is_conflict() => Ok(()),
            sent => sent.map(drop),
        }
    }

    /// Sends a request about one object, in another version if its own is no longer served.
    /// None if the object, or its whole kind, does not exist.
    pub async fn send_to_object(
        &self,
        resource: &Resource,
        request: impl Fn(&Resource) -> Result<Request, kube::core::request::Error>,
    ) -> Result<Option<(Resource, Bytes)>, ApiError> {
        let mut next = Some(resource.clone());
        while let Some(resource) = next {
            next = match self.send(request(&resource)?).await {
                Ok(body) => return Ok(Some((resource, body))),
                Err(error) if error.is_gone() => None,
                Err(error) => self.relocate(&resource, error).await?,
            };
        }
        Ok(None)
    }

    /// What the server serves now. Concurrent callers share the requests.
    pub async fn discover(&self) -> Result<Arc<Discovery>, ApiError> {
        let asked = Instant::now();
        let mut last = self.shared.discovery.lock().await;
        if let Some((_, discovery)) = last.as_ref().filter(|(began, _)| *began >= asked) {
            return Ok(discovery.clone());
        }
        let began = Instant::now();
        Ok(last.insert((began, Discovery::fetch(self).await?.into())).1.clone())
    }

    /// After `error`, finds the version in which a kind is served now, or None if it is not.
    /// Unless discovery confirms one of the two, the error stands.
    async fn relocate(
        &self,
        resource: &Resource,
        error: ApiError,
    ) -> Result<Option<Resource>, ApiError> {
        if !error.is_unserved() {
            return Err(error);
        }
        // Discovery trails the removal of a CRD by a moment.
        for failures in 1..=4 {
            let discovery = self.discover().await?;
            match discovery.find(&resource.group, &resource.kind) {
                None if discovery.is_failing(&resource.group) => break,
                None => return Ok(None),
                Some(_) if discovery.served.iter().any(|served| served.resource == *resource) => {}
                Some(served) => return Ok(Some(served.resource.clone())),
            }
            tokio::time::sleep(backoff(failures)).await;
        }
        Err(error)
    }
}
