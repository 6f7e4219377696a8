//! Sends requests: bounded in number, each with a deadline, retried where that is safe.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::header::WARNING;
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::ApiError;
use super::config::Config;
use super::credentials::{Credential, Credentials};
use super::retry::{self, Tries};
use super::transport::{Body, Lane, Transport};
use crate::error::Notice;

/// Just over the minute that the API server allows itself for a list. A dead connection is found
/// sooner, by pings.
const DEFAULT_SILENCE: Duration = Duration::from_secs(65);

pub type Request = http::Request<Vec<u8>>;

/// What the client has to tell the user, so that it need not print.
pub enum ClientEvent {
    /// A request and its result, for `-v`.
    Request(String),
    Warning(Notice),
}

pub type ClientEvents = Arc<dyn Fn(ClientEvent) + Send + Sync>;

pub struct Client {
    transport: Transport,
    credentials: Credentials,
    slots: Semaphore,
    silence: Duration,
    server_known: AtomicBool,
    /// An overloaded server holds back every request, not just the one that got it.
    paused_until: Mutex<Instant>,
    last_outage: Mutex<Option<Instant>>,
    events: ClientEvents,
}

impl Client {
    pub async fn new(
        config: Arc<Config>,
        agent: &str,
        concurrency: usize,
        events: ClientEvents,
    ) -> anyhow::Result<Self> {
        let bad_config = |error| Notice::of(&error).usage();
        let client = Self {
            transport: Transport::new(&config, agent).map_err(bad_config)?,
            silence: match config.request_timeout {
                Some(Duration::ZERO) => Duration::MAX,
                stated => stated.unwrap_or(DEFAULT_SILENCE),
            },
            credentials: Credentials::new(config).map_err(bad_config)?,
            slots: Semaphore::new(concurrency),
            server_known: AtomicBool::new(false),
            paused_until: Instant::now().into(),
            last_outage: Mutex::default(),
            events,
        };
        // A plugin that fails should run once, not once for each of the first requests.
        client.credentials.current().await?;
        Ok(client)
    }

    /// After `stop`, a request in flight finishes and no other is sent. Of the answer, the last
    /// `limit` bytes are returned.
    pub async fn send(
        &self,
        request: Request,
        idempotent: bool,
        limit: usize,
        stop: &CancellationToken,
    ) -> Result<Bytes, ApiError> {
        let request = request.map(Bytes::from);
        let slot = stop.run_until_cancelled(self.slots.acquire()).await;
        let _slot = slot.ok_or(ApiError::Stopped)?;
        let (started, mut failures) = (Instant::now(), 0);
        loop {
            let paused_until = *self.paused_until.lock();
            if paused_until > Instant::now() {
                stop.run_until_cancelled(sleep_until(paused_until)).await;
            }
            if stop.is_cancelled() {
                return Err(ApiError::Stopped);
            }
            let answer =
                async { self.read(self.open(&request, Lane::Request).await?, limit).await };
            let error = match answer.await {
                Ok(body) => return Ok(body),
                Err(error) => error,
            };
            failures += 1;
            let server_known = self.server_known.load(Ordering::Relaxed);
            let since_outage = self.last_outage.lock().map(|at| at.elapsed());
            let tries = Tries {
                failures,
                elapsed: started.elapsed(),
                idempotent,
                server_known,
                since_outage,
            };
            let Some(delay) = retry::delay(&error, &tries) else { return Err(error) };
            if error.is_overload() {
                let mut paused_until = self.paused_until.lock();
                *paused_until = (Instant::now() + delay).max(*paused_until);
            }
            if tries.elapsed + delay > Duration::from_secs(5) {
                (self.events)(ClientEvent::Warning(Notice::new(format!("{error}; trying again"))));
            }
            if stop.run_until_cancelled(sleep(delay)).await.is_none() {
                return Err(error);
            }
        }
    }

    /// Opens a watch. It holds no slot and is not retried: its informer lists again instead.
    pub async fn stream(&self, request: Request) -> Result<Body, ApiError> {
        self.open(&request.map(Bytes::from), Lane::Watch).await
    }

    async fn open(&self, request: &http::Request<Bytes>, lane: Lane) -> Result<Body, ApiError> {
        let current = async || self.credentials.current().await.map_err(ApiError::local);
        let credential = current().await?;
        match self.exchange(request, &credential, lane).await {
            Err(error)
                if error.has_code(StatusCode::UNAUTHORIZED)
                    && self.credentials.refused(&credential).await =>
            {
                self.exchange(request, &*current().await?, lane).await
            }
            result => result,
        }
    }

    async fn exchange(
        &self,
        request: &http::Request<Bytes>,
        credential: &Credential,
        lane: Lane,
    ) -> Result<Body, ApiError> {
        let started = Instant::now();
        let response = timeout(self.silence, self.transport.send(request, credential, lane)).await;
        let response = response.unwrap_or(Err(ApiError::Silent(self.silence)));
        let result = response
            .as_ref()
            .map_or_else(ToString::to_string, |response| response.status().to_string());
        let (method, uri, took) = (request.method(), request.uri(), started.elapsed().as_millis());
        (self.events)(ClientEvent::Request(format!("{method} {uri} {result} in {took} ms")));

        // Behind a load balancer, an outage shows as a reset.
        if matches!(response, Err(ApiError::Unreachable { .. } | ApiError::Lost(_))) {
            *self.last_outage.lock() = Some(Instant::now());
        }
        let (head, body) = response?.into_parts();
        self.server_known.store(true, Ordering::Relaxed);
        warnings(&head.headers)
            .for_each(|warning| (self.events)(ClientEvent::Warning(Notice::new(warning))));
        if head.status.is_success() {
            Ok(body)
        } else {
            Err(ApiError::refused(&head, &self.read(body, usize::MAX).await?))
        }
    }

    /// The deadline is on silence, so a large answer on a slow link still arrives.
    async fn read(&self, mut body: Body, limit: usize) -> Result<Bytes, ApiError> {
        let mut whole = Vec::new();
        while let Some(frame) =
            timeout(self.silence, body.frame()).await.map_err(|_| ApiError::Silent(self.silence))?
        {
            let frame = frame.map_err(|error| ApiError::Lost(error.to_string()))?;
            whole.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
            if whole.len() / 2 > limit {
                whole.drain(..whole.len() - limit);
            }
        }
        let excess = whole.len().saturating_sub(limit);
        Ok(Bytes::from(whole).slice(excess..))
    }
}

/// The API server sends `299 - "text"`.
fn warnings(headers: &HeaderMap) -> impl Iterator<Item = String> {
    headers.get_all(WARNING).iter().filter_map(|value| {
        let value = String::from_utf8_lossy(value.as_bytes());
        let quoted = value.strip_prefix("299 ")?.split_once('"')?.1.strip_suffix('"')?;
        Some(quoted.replace("\\\"", "\"").replace("\\\\", "\\"))
    })
}
