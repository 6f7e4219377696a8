//! A TLS-terminating relay in front of the API server that injects faults.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use http::{HeaderMap, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

use super::net::{self, Body, Listener};

#[derive(Clone, Debug)]
pub struct Request {
    /// How many came before it.
    pub ordinal: usize,
    pub method: String,
    /// With the query.
    pub path: String,
    pub version: http::Version,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Request {
    pub fn is(&self, method: &str, path_part: &str) -> bool {
        self.method == method && self.path.contains(path_part)
    }

    pub fn is_watch(&self) -> bool {
        self.path.split(['?', '&']).any(|pair| matches!(pair, "watch=true" | "watch=1"))
    }
}

#[derive(Clone, Debug)]
pub enum Fault {
    Pass,
    /// Answers in the server's place.
    Answer {
        code: u16,
        headers: Vec<(&'static str, String)>,
        body: String,
    },
    /// Drops the connection; the server never sees the request.
    ResetBefore,
    /// Drops the connection once the server has answered.
    ResetAfter,
    /// Never answers this request.
    Silence,
    /// Leaves the connection open but says nothing more on it, not even to a ping.
    Freeze,
    /// Forwards late.
    Delay(Duration),
    /// Forwards, and adds a `Warning` header to the answer.
    Warn(String),
}

impl Fault {
    /// A failure as the API server would word it.
    pub fn status(code: u16) -> Self {
        Self::body(code, failure(code).to_string())
    }

    pub fn body(code: u16, body: impl Into<String>) -> Self {
        Self::Answer { code, headers: Vec::new(), body: body.into() }
    }

    pub fn throttle(retry_after_seconds: u32) -> Self {
        let headers = vec![("retry-after", retry_after_seconds.to_string())];
        Self::Answer { code: 429, headers, body: failure(429).to_string() }
    }

    /// How a watch learns that its resource version is too old.
    pub fn expired_watch() -> Self {
        Self::body(200, format!("{}\n", json!({"type": "ERROR", "object": failure(410)})))
    }
}

fn failure(code: u16) -> Value {
    let reason = match code {
        410 => "Expired",
        422 => "Invalid",
        500 => "InternalError",
        _ => StatusCode::from_u16(code)
            .ok()
            .and_then(|status| status.canonical_reason())
            .unwrap_or_default(),
    };
    json!({"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure", "code": code,
        "reason": reason.replace(' ', ""), "message": format!("injected fault {code}")})
}

/// Makes a relay's closure that injects `fault` into the first `count` requests that match.
pub fn first(
    count: usize,
    matches: impl Fn(&Request) -> bool,
    fault: Fault,
) -> impl Fn(&Request) -> Fault {
    let matched = AtomicUsize::new(0);
    move |request| {
        if matches(request) && matched.fetch_add(1, SeqCst) < count {
            fault.clone()
        } else {
            Fault::Pass
        }
    }
}

pub struct Relay {
    listener: Listener,
    state: Arc<State>,
}

struct State {
    upstream: String,
    client: net::Client,
    decide: Box<dyn Fn(&Request) -> Fault + Send + Sync>,
    decide_panicked: AtomicBool,
    requests: Mutex<Vec<Request>>,
    connections: Mutex<Vec<Connection>>,
    in_flight: AtomicUsize,
    peak_in_flight: AtomicUsize,
}

#[derive(Clone, Default)]
struct Connection {
    reset: CancellationToken,
    freeze: CancellationToken,
}

impl Relay {
    /// It speaks TLS if `upstream` does.
    pub fn start(
        upstream: &str,
        decide: impl Fn(&Request) -> Fault + Send + Sync + 'static,
    ) -> Self {
        let state = Arc::new(State {
            upstream: upstream.into(),
            client: net::client(),
            decide: Box::new(decide),
            decide_panicked: AtomicBool::default(),
            requests: Mutex::default(),
            connections: Mutex::default(),
            in_flight: AtomicUsize::default(),
            peak_in_flight: AtomicUsize::default(),
        });
        let shared = state.clone();
        Self { listener: Listener::start(move |stream| shared.clone().serve(stream)), state }
    }

    pub fn port(&self) -> u16 {
        self.listener.port
    }

    pub fn url(&self) -> String {
        let scheme = if self.state.has_tls() { "https" } else { "http" };
        format!("{scheme}://127.0.0.1:{}", self.port())
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.requests.lock().clone()
    }

    /// How many were ever opened.
    pub fn connections(&self) -> usize {
        self.state.connections.lock().len()
    }

    /// The most requests that awaited an answer at once, watches aside.
    pub fn peak_in_flight(&self) -> usize {
        self.state.peak_in_flight.load(SeqCst)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        assert!(
            std::thread::panicking() || !self.state.decide_panicked.load(SeqCst),
            "the relay's closure panicked"
        );
    }
}

impl State {
    fn has_tls(&self) -> bool {
        self.upstream.starts_with("https:")
    }

    async fn serve(self: Arc<Self>, stream: TcpStream) {
        let connection = Connection::default();
        self.connections.lock().push(connection.clone());
        let answer = |request| self.clone().answer(request, connection.clone());
        let serving = async {
            match self.has_tls() {
                true => net::serve_https(stream, answer).await,
                false => net::serve_http(stream, answer).await,
            }
        };
        tokio::pin!(serving);
        tokio::select! {
            () = &mut serving => {}
            () = connection.reset.cancelled() => {}
            () = connection.freeze.cancelled() => connection.reset.cancelled().await,
        }
    }

    async fn answer(
        self: Arc<Self>,
        request: http::Request<Incoming>,
        connection: Connection,
    ) -> Result<Response<Body>> {
        let request = self.record(request).await?;
        let _in_flight = (!request.is_watch()).then(|| InFlight::enter(&self));
        let (state, asked) = (self.clone(), request.clone());
        let fault = tokio::task::spawn_blocking(move || (state.decide)(&asked)).await;
        let forwarded = match fault.inspect_err(|_| self.decide_panicked.store(true, SeqCst))? {
            Fault::Pass => self.forward(request).await,
            Fault::Answer { code, headers, body } => {
                let response =
                    Response::builder().status(code).header("content-type", "application/json");
                let response = headers
                    .into_iter()
                    .fold(response, |response, (name, value)| response.header(name, value));
                return Ok(response.body(net::body(body))?);
            }
            Fault::ResetBefore => return hang_after(&connection.reset).await,
            Fault::ResetAfter => {
                let _ = self.forward(request).await;
                return hang_after(&connection.reset).await;
            }
            Fault::Silence => return pending().await,
            Fault::Freeze => return hang_after(&connection.freeze).await,
            Fault::Delay(delay) => {
                tokio::time::sleep(delay).await;
                self.forward(request).await
            }
            Fault::Warn(text) => self.forward(request).await.and_then(|mut response| {
                response.headers_mut().append("warning", format!("299 - {text:?}").parse()?);
                Ok(response)
            }),
        };
        // With the server down, a client should see what it would without the relay.
        forwarded.inspect_err(|_| connection.reset.cancel())
    }

    async fn record(&self, request: http::Request<Incoming>) -> Result<Request> {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let mut requests = self.requests.lock();
        let request = Request {
            ordinal: requests.len(),
            method: head.method.to_string(),
            path: head.uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
            version: head.version,
            headers: head.headers,
            body,
        };
        requests.push(request.clone());
        Ok(request)
    }

    async fn forward(&self, request: Request) -> Result<Response<Body>> {
        let upstream = http::Request::builder()
            .method(&*request.method)
            .uri(format!("{}{}", self.upstream, request.path));
        let mut upstream = upstream.body(Full::new(request.body))?;
        *upstream.headers_mut() = request.headers;
        upstream.headers_mut().remove("host");
        Ok(self.client.request(upstream).await?.map(BodyExt::boxed))
    }
}

async fn hang_after<T>(event: &CancellationToken) -> T {
    event.cancel();
    pending().await
}

struct InFlight<'a>(&'a State);

impl<'a> InFlight<'a> {
    fn enter(state: &'a State) -> Self {
        state.peak_in_flight.fetch_max(state.in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
        Self(state)
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.in_flight.fetch_sub(1, SeqCst);
    }
}
