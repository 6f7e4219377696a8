//! Connections to the API server, and the headers that every request carries.
//!
//! kube's own stack speaks HTTP/1.1 only, which costs a TLS handshake for each request in flight.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures::future::join;
use http::header::{AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{CaptureConnection, capture_connection};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rustls::pki_types::ServerName;
use tokio::sync::MutexGuard;
use tokio::time::timeout;
use tower::timeout::Timeout;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Service};
use tower_http::decompression::{Decompression, DecompressionBody};

use super::ApiError;
use super::config::Config;
use super::credentials::Credential;
use super::proxy::{self, Dialer};
use super::tls::{Identity, Trust};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a request waits for another's connection before it dials too.
const LONGEST_TURN: Duration = Duration::from_secs(2);
/// The API server allows 100 streams on a connection, and further ones queue. Informers never end,
/// so they must not use those up.
const WATCHES_PER_CONNECTION: usize = 32;

pub type Body = DecompressionBody<Incoming>;
type Pool = Client<
    BoxCloneSyncService<Uri, MaybeHttpsStream<<Dialer as Service<Uri>>::Response>, BoxError>,
    Full<Bytes>,
>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    Request,
    Watch,
}

pub struct Transport {
    server: String,
    server_name: Option<ServerName<'static>>,
    compress: bool,
    headers: HeaderMap,
    trust: Arc<Trust>,
    dialer: Dialer,
    pools: Mutex<Option<Pools>>,
    /// Held by a request until it has a connection, which the next one can then share.
    dialling: tokio::sync::Mutex<()>,
    /// The server speaks HTTP/1.1, where each request in flight needs a connection of its own.
    unshared: AtomicBool,
}

struct Pools {
    identity: Option<Identity>,
    requests: Pool,
    watches: Pool,
    watches_opened: usize,
}

impl Transport {
    pub fn new(config: &Config, agent: &str) -> Result<Self> {
        let cluster = &config.cluster;
        let trust = Trust::new(cluster)?;
        let proxy = proxy::choose(&config.server.parse()?, cluster.proxy_url.as_deref(), |name| {
            std::env::var(name).ok()
        })?;
        let server_name = cluster.tls_server_name.clone().map(ServerName::try_from).transpose();
        Ok(Self {
            server: config.server.clone(),
            server_name: server_name.context("tls-server-name is not a host name")?,
            compress: cluster.disable_compression != Some(true),
            headers: headers(config, agent).context("cannot impersonate that name")?,
            dialer: proxy::dialer(proxy, trust.client_config(None)),
            trust,
            pools: Mutex::default(),
            dialling: Default::default(),
            unshared: AtomicBool::new(false),
        })
    }

    /// Sends a request once, and returns when its headers have come back.
    pub async fn send(
        &self,
        request: &Request<Bytes>,
        credential: &Credential,
        lane: Lane,
    ) -> Result<Response<Body>, ApiError> {
        let mut request = request.clone().map(Full::new);
        *request.uri_mut() =
            format!("{}{}", self.server, request.uri()).parse().map_err(ApiError::local)?;
        request.headers_mut().extend(self.headers.clone());
        request
            .headers_mut()
            .extend(credential.authorization.clone().map(|value| (AUTHORIZATION, value)));
        let pool = self.pool(&credential.identity, lane);
        let mut client = Decompression::new(pool).gzip(self.compress && lane == Lane::Request);
        let connection = capture_connection(&mut request);
        let turn = self.turn_to_dial().await;
        let (response, ()) = join(client.call(request), self.end_turn(turn, connection)).await;
        response.map_err(|error| {
            let sent = !error.is_connect();
            let cause = anyhow::Error::from(error).root_cause().to_string();
            if sent {
                ApiError::Lost(cause)
            } else {
                ApiError::Unreachable { server: self.server.clone(), cause }
            }
        })
    }

    /// Left alone, the pool dials once for each request that finds no connection.
    async fn turn_to_dial(&self) -> Option<MutexGuard<'_, ()>> {
        if self.unshared.load(Ordering::Relaxed) {
            return None;
        }
        timeout(LONGEST_TURN, self.dialling.lock()).await.ok()
    }

    async fn end_turn(&self, turn: Option<MutexGuard<'_, ()>>, mut connection: CaptureConnection) {
        if let Some(connected) = &*connection.wait_for_connection_metadata().await {
            self.unshared.store(!connected.is_negotiated_h2(), Ordering::Relaxed);
        }
        drop(turn);
    }

    fn pool(&self, identity: &Option<Identity>, lane: Lane) -> Pool {
        let mut held = self.pools.lock();
        // A client certificate is part of the connection, so a new one needs new connections.
        let same = |pools: &Pools| {
            pools.identity.as_ref().map(Arc::as_ptr) == identity.as_ref().map(Arc::as_ptr)
        };
        let pools = match &mut *held {
            Some(pools) if same(pools) => pools,
            stale => {
                let requests = self.new_pool(identity);
                stale.insert(Pools {
                    identity: identity.clone(),
                    watches: requests.clone(),
                    requests,
                    watches_opened: 0,
                })
            }
        };
        if lane == Lane::Request {
            return pools.requests.clone();
        }
        if pools.watches_opened == WATCHES_PER_CONNECTION {
            (pools.watches, pools.watches_opened) = (self.new_pool(identity), 0);
        }
        pools.watches_opened += 1;
        pools.watches.clone()
    }

    fn new_pool(&self, identity: &Option<Identity>) -> Pool {
        let mut tls = HttpsConnectorBuilder::new()
            .with_tls_config(self.trust.client_config(identity.clone()))
            .https_or_http();
        if let Some(name) = &self.server_name {
            tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.clone()));
        }
        let connector = tls.enable_all_versions().wrap_connector(self.dialer.clone());
        Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            // Pings find a dead connection, on which every retry and watch would otherwise hang.
            .http2_keep_alive_interval(Duration::from_secs(10))
            .http2_keep_alive_timeout(Duration::from_secs(15))
            .build(BoxCloneSyncService::new(Timeout::new(connector, CONNECT_TIMEOUT)))
    }
}

fn headers(config: &Config, agent: &str) -> Result<HeaderMap> {
    let user = &config.user;
    let mut headers = HeaderMap::from_iter([(USER_AGENT, HeaderValue::try_from(agent)?)]);
    let mut add = |name: &str, value: &String| -> Result<()> {
        headers.append(
            HeaderName::try_from(format!("impersonate-{name}"))?,
            HeaderValue::try_from(value)?,
        );
        Ok(())
    };
    user.impersonate.iter().try_for_each(|name| add("user", name))?;
    user.impersonate_uid.iter().try_for_each(|uid| add("uid", uid))?;
    user.impersonate_groups.iter().flatten().try_for_each(|group| add("group", group))?;
    for (key, values) in user.impersonate_user_extra.iter().flatten() {
        let name = format!("extra-{}", utf8_percent_encode(key, NON_ALPHANUMERIC));
        values.iter().try_for_each(|value| add(&name, value))?;
    }
    Ok(headers)
}
