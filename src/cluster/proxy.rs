//! Chooses a proxy as kubectl does, and dials through it.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use http::Uri;
use hyper_rustls::{HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};

/// Opens a byte stream to a server, directly or through a proxy.
pub type Dialer = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

/// `proxy-url` always applies. The environment's proxy does not apply to loopback or `NO_PROXY`.
pub fn choose(
    server: &Uri,
    proxy_url: Option<&str>,
    environment: impl Fn(&str) -> Option<String>,
) -> Result<Option<Intercept>> {
    let variable = |name: &str| {
        let set = |name: &str| environment(name).filter(|value| !value.is_empty());
        set(name).or_else(|| set(&name.to_lowercase())).unwrap_or_default()
    };
    let name = if server.scheme_str() == Some("https") { "HTTPS_PROXY" } else { "HTTP_PROXY" };
    let (source, rules) = match proxy_url {
        Some(url) => ("proxy-url", Matcher::builder().all(url)),
        None if is_loopback(server) => return Ok(None),
        None => {
            // Go also takes `host:port` and `*.domain`.
            let port = format!(
                ":{}",
                server.port_u16().unwrap_or(if name == "HTTPS_PROXY" { 443 } else { 80 })
            );
            let exempt = variable("NO_PROXY").replace("*.", ".");
            let exempt = exempt.split(',').map(|entry| entry.trim().trim_end_matches(&port));
            (name, Matcher::builder().all(variable(name)).no(exempt.collect::<Vec<_>>().join(",")))
        }
    };
    Ok(rules
        .build_strict()
        .ok()
        .with_context(|| format!("{source} is not a proxy's URL"))?
        .intercept(server))
}

fn is_loopback(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// `tls` is for a proxy that itself speaks TLS.
pub fn dialer(proxy: Option<Intercept>, tls: ClientConfig) -> Dialer {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(Duration::from_secs(30)));
    let Some(proxy) = proxy else {
        return Dialer::new(tcp.map_response(MaybeHttpsStream::Http).map_err(BoxError::from));
    };
    if proxy.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks")) {
        let mut socks = SocksV5::new(proxy.uri().clone(), tcp);
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.into(), password.into());
        }
        return Dialer::new(socks.map_response(MaybeHttpsStream::Http).map_err(BoxError::from));
    }
    let to_proxy = HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_or_http()
        .enable_http1()
        .wrap_connector(tcp);
    let mut tunnel = Tunnel::new(proxy.uri().clone(), to_proxy);
    if let Some(authorization) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(authorization.clone());
    }
    Dialer::new(tunnel.map_err(BoxError::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &'static str, proxy_url: Option<&str>, no_proxy: &str) -> Option<String> {
        let environment = |name: &str| match name {
            "https_proxy" => Some("secure:3128".into()),
            "HTTP_PROXY" => Some("http://plain:3128".into()),
            "NO_PROXY" => Some(no_proxy.into()),
            _ => None,
        };
        let proxy =
            choose(&Uri::from_static(server), proxy_url, environment).expect("valid settings");
        proxy.and_then(|proxy| proxy.uri().host().map(str::to_owned))
    }

    #[test]
    fn the_scheme_picks_the_variable() {
        assert_eq!(chosen("https://api.corp.test", None, "").unwrap(), "secure");
        assert_eq!(chosen("http://api.corp.test", None, "").unwrap(), "plain");
    }

    #[test]
    fn no_proxy_takes_the_forms_that_go_takes() {
        for exempt in [
            "corp.test",
            ".corp.test",
            "*.corp.test",
            "a, api.corp.test:6443,",
            "*",
            "%odd,corp.test",
        ] {
            assert_eq!(chosen("https://api.corp.test:6443", None, exempt), None, "{exempt}");
        }
        assert_eq!(chosen("https://192.0.2.7", None, "192.0.2.0/24"), None);
        assert!(chosen("https://api.corp.test:6443", None, "api.corp.test:443,orp.test").is_some());
    }

    #[test]
    fn only_proxy_url_applies_to_loopback() {
        for server in ["https://127.0.0.1:6443", "https://localhost", "https://[::1]:1"] {
            assert_eq!(chosen(server, None, ""), None);
            assert_eq!(chosen(server, Some("socks5://stated:1080"), "*").unwrap(), "stated");
        }
    }
}
