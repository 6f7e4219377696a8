//! The legacy `oidc` auth-provider. Its token is used, and never refreshed: a refresh can spend
//! the refresh token, and kubectl would be logged out unless we rewrote the user's kubeconfig.

use anyhow::{Result, bail};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use kube::config::AuthProviderConfig;
use serde::Deserialize;

use crate::error::Notice;
use crate::kubectl::Kubectl;

/// The token, and when it expires if it says so. `connection` aims kubectl at the cluster.
pub fn id_token<'a>(
    provider: &'a AuthProviderConfig,
    connection: &str,
) -> Result<(&'a str, Option<Timestamp>)> {
    if let Some(token) = provider.config.get("id-token") {
        let expires = expiry(token);
        if expires.is_none_or(|expires| Timestamp::now() < expires) {
            return Ok((token, expires));
        }
    }
    let refresh = Kubectl::new(["get", "--raw", "/version"]).connecting_with(connection);
    bail!(
        Notice::new("the kubeconfig's oidc id-token is missing or has expired")
            .hint(format!("have kubectl refresh it, then run again: {refresh}"))
    )
}

fn expiry(token: &str) -> Option<Timestamp> {
    #[derive(Deserialize)]
    struct Claims {
        exp: f64,
    }
    let payload = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    Timestamp::from_second(serde_json::from_slice::<Claims>(&payload).ok()?.exp as i64).ok()
}
