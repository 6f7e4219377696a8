//! The runtime behind the synchronous API, and loopback clients and servers on it.

use std::sync::LazyLock;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::pki;

pub type Client = legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>;
pub type Body = BoxBody<Bytes, hyper::Error>;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("start a runtime"));
static TLS: LazyLock<TlsAcceptor> =
    LazyLock::new(|| pki::server_config(&pki::server_identity()).into());

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

/// Background tasks that end when this is dropped.
pub struct Tasks {
    _cancel: DropGuard,
}

impl Tasks {
    pub fn spawn<F: Future<Output = ()> + Send + 'static>(root: impl FnOnce(Spawner) -> F) -> Self {
        let spawner = Spawner(CancellationToken::new());
        spawner.spawn(root(spawner.clone()));
        Self { _cancel: spawner.0.drop_guard() }
    }
}

/// Adds to a set of [`Tasks`].
#[derive(Clone)]
pub struct Spawner(CancellationToken);

impl Spawner {
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        RUNTIME.spawn(self.0.clone().run_until_cancelled_owned(task));
    }
}

pub fn client() -> Client {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let tls = HttpsConnectorBuilder::new().with_tls_config(pki::client_config()).https_or_http();
    legacy::Client::builder(TokioExecutor::new())
        .build(tls.enable_all_versions().wrap_connector(tcp))
}

/// Accepts connections on a free loopback port until dropped.
pub struct Listener {
    pub port: u16,
    _tasks: Tasks,
}

impl Listener {
    pub fn start<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let socket = block_on(TcpListener::bind("127.0.0.1:0")).expect("listen on loopback");
        let port = socket.local_addr().expect("a bound address").port();
        let tasks = Tasks::spawn(|connections| async move {
            loop {
                if let Ok((stream, _)) = socket.accept().await {
                    let _ = stream.set_nodelay(true);
                    connections.spawn(serve(stream));
                }
            }
        });
        Self { port, _tasks: tasks }
    }
}

/// Serves HTTP/2 or HTTP/1.1 over TLS. Clients may hang up at any time, so errors only end the connection.
pub async fn serve_https<F>(stream: TcpStream, answer: impl Fn(Request<Incoming>) -> F)
where
    F: Future<Output = anyhow::Result<Response<Body>>> + Send + 'static,
{
    if let Ok(stream) = TLS.accept(stream).await {
        serve_http(stream, answer).await;
    }
}

/// The same without TLS.
pub async fn serve_http<F>(
    stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
    answer: impl Fn(Request<Incoming>) -> F,
) where
    F: Future<Output = anyhow::Result<Response<Body>>> + Send + 'static,
{
    let server = auto::Builder::new(TokioExecutor::new());
    let _ = server.serve_connection(TokioIo::new(stream), service_fn(answer)).await;
}

pub fn body(text: String) -> Body {
    Full::from(text).map_err(|never| match never {}).boxed()
}
