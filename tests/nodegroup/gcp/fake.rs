//! Google Cloud on loopback. Every request and answer is checked against Google's discovery documents.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use http_body_util::BodyExt;
use hyper::body::Incoming;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use super::answers::{Call, Refusal, Service};
use super::contract::Method;
use super::project::Project;
use crate::faults::Cloud;
use crate::support::Cluster;
use crate::support::command::Command;
use crate::support::net::{self, Listener};
use crate::support::relay::{Fault, Request};

pub const TOKEN: &str = "hunter2";
pub const THROTTLED: Refusal = (403, "Quota exceeded for quota metric 'Read requests'");

/// A refusal in the place of the next answer to a method.
pub struct Mishap {
    pub method: &'static str,
    pub refusal: Refusal,
    /// The call has its effect all the same.
    pub applied: bool,
}

struct Shared {
    service: Mutex<Service>,
    calls: Mutex<Vec<Call>>,
    mishaps: Mutex<Vec<Mishap>>,
    panicked: AtomicBool,
}

pub struct Fake {
    shared: Arc<Shared>,
    listener: Listener,
}

impl Fake {
    pub fn start(cluster: &Cluster) -> Self {
        let service = Mutex::new(Service::new(Project::new(cluster.api())));
        let (calls, mishaps, panicked) = Default::default();
        let shared = Arc::new(Shared { service, calls, mishaps, panicked });
        let served = shared.clone();
        let listener = Listener::start(move |stream| {
            let shared = served.clone();
            net::serve_http(stream, move |request| shared.clone().serve(request))
        });
        Self { shared, listener }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.listener.port)
    }

    pub fn aim(&self, command: Command) -> Command {
        aim(command, &self.url())
    }

    pub fn cloud(&self) -> Cloud {
        let is_write = |it: &Request| it.method != "GET" && !it.is("POST", "/listManagedInstances");
        let refusal = |request: &Request, code| {
            let refusal = match code {
                429 if request.path.starts_with("/compute/") => THROTTLED,
                code => (code, "injected"),
            };
            Fault::body(refusal.0, error(refusal).to_string())
        };
        Cloud { url: self.url(), aim, is_write, refusal }
    }

    pub fn service(&self) -> MutexGuard<'_, Service> {
        self.shared.service.lock()
    }

    /// Returns once the groups have acted on the change.
    pub fn change(&self, change: impl FnOnce(&mut Project)) {
        let project = &mut self.service().project;
        change(project);
        project.settle();
    }

    pub fn suffer(&self, mishap: Mishap) {
        self.shared.mishaps.lock().push(mishap);
    }

    pub fn calls(&self, method: &str) -> Vec<Call> {
        self.shared.calls.lock().iter().filter(|call| call.method == method).cloned().collect()
    }
}

fn aim(command: Command, url: &str) -> Command {
    command
        .env("CLOUDSDK_AUTH_ACCESS_TOKEN", TOKEN)
        .env("CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE", format!("{url}/compute/v1/"))
        .env("CLOUDSDK_API_ENDPOINT_OVERRIDES_CONTAINER", format!("{url}/"))
}

fn error((code, message): Refusal) -> Value {
    json!({"error": {"code": code, "message": message}})
}

impl Drop for Fake {
    fn drop(&mut self) {
        let objected = self.shared.panicked.load(SeqCst);
        assert!(std::thread::panicking() || !objected, "Google's stand-in objected to a call");
    }
}

impl Shared {
    async fn serve(
        self: Arc<Self>,
        request: http::Request<Incoming>,
    ) -> anyhow::Result<http::Response<net::Body>> {
        let (head, body) = request.into_parts();
        let body = serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap_or_default();
        let shared = self.clone();
        let answer = tokio::task::spawn_blocking(move || shared.answer(&head, body)).await;
        let (code, body) = match answer {
            Ok(Ok(body)) => (200, body),
            Ok(Err(refusal)) => (refusal.0, error(refusal)),
            Err(panic) => {
                self.panicked.store(true, SeqCst);
                (400, json!({"error": {"code": 400, "message": panic.to_string()}}))
            }
        };
        Ok(http::Response::builder().status(code).body(net::body(body.to_string()))?)
    }

    fn answer(&self, head: &http::request::Parts, body: Value) -> Result<Value, Refusal> {
        let path = head.uri.path();
        if path == "/token" {
            return Ok(json!({"access_token": TOKEN, "token_type": "Bearer", "expires_in": 3600}));
        }
        if head.headers["authorization"] != format!("Bearer {TOKEN}") {
            return Err((401, "Request had invalid authentication credentials"));
        }
        let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let method = Method::at(head.method.as_str(), path);
        let call = Call {
            method: method.name(),
            path: path.into(),
            query: query.into_owned().collect(),
            body,
        };
        method.check_request(&call.query, &call.body);
        self.calls.lock().push(call.clone());
        let mishap = self.mishaps.lock().extract_if(.., |it| it.method == call.method).next();
        if let Some(Mishap { refusal, applied: false, .. }) = mishap {
            return Err(refusal);
        }
        let answer = self.service.lock().answer(&call)?;
        method.check_response(&answer);
        mishap.map_or(Ok(answer), |mishap| Err(mishap.refusal))
    }
}
