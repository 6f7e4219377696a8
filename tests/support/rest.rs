//! JSON over HTTP: the harness's own client.

use anyhow::{Result, ensure};
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use serde_json::Value;

use super::net;

/// Asks for every resource of every group in one answer.
const ACCEPT_DISCOVERY: &str =
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

#[derive(Clone)]
pub struct Rest {
    client: net::Client,
    pub url: String,
    pub token: Option<String>,
}

#[derive(Debug)]
pub struct Reply {
    pub code: u16,
    /// A string if the answer was not JSON.
    pub body: Value,
}

impl Reply {
    pub fn success(self) -> Result<Value> {
        ensure!(
            self.code < 300,
            "{}: {}",
            self.code,
            self.body.get("message").unwrap_or(&self.body)
        );
        Ok(self.body)
    }
}

impl Rest {
    pub fn new(url: String, token: Option<String>) -> Self {
        Self { client: net::client(), url, token }
    }

    /// A null `body` sends none.
    pub async fn open(&self, method: &str, path: &str, body: &Value) -> Result<Response<Incoming>> {
        let content_type =
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let accept =
            if matches!(path, "/api" | "/apis") { ACCEPT_DISCOVERY } else { "application/json" };
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header("accept", accept)
            .header("content-type", content_type)
            .header("user-agent", "harness");
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let body = if body.is_null() { Full::default() } else { Full::from(body.to_string()) };
        Ok(self.client.request(request.body(body)?).await?)
    }

    pub async fn send(&self, method: &str, path: &str, body: &Value) -> Result<Reply> {
        let exchange = async {
            let response = self.open(method, path, body).await?;
            let code = response.status().as_u16();
            let bytes = response.into_body().collect().await?.to_bytes();
            let body = serde_json::from_slice(&bytes)
                .unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
            Ok(Reply { code, body })
        };
        tokio::time::timeout(super::wait::PATIENCE, exchange).await?
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.send("GET", path, &Value::Null).await?.success()
    }
}

/// The elements of an array that may have been omitted.
pub fn elements(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// A string that may have been omitted.
pub fn text(string: &Value) -> &str {
    string.as_str().unwrap_or_default()
}
