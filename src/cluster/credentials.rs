//! The current credential: fetched once, and again when it expires or the server refuses it.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::FutureExt;
use http::HeaderValue;
use http::header::AUTHORIZATION;
use jiff::{SignedDuration, Timestamp};
use kube::client::ConfigExt;
use kube::client::middleware::AuthLayer;
use secrecy::ExposeSecret;
use tokio::sync::Mutex;
use tower::{BoxError, Layer, ServiceExt};

use super::config::Config;
use super::tls::{self, Identity};

/// Service account tokens and providers' tokens rotate without notice.
const REREAD_AFTER: SignedDuration = SignedDuration::from_mins(1);

#[derive(Default)]
pub struct Credential {
    pub authorization: Option<HeaderValue>,
    pub identity: Option<Identity>,
    expires: Option<Timestamp>,
}

enum Source {
    Fixed(Option<HeaderValue>),
    TokenFile(String),
    Exec(Box<kube::config::ExecConfig>),
    Oidc(kube::config::AuthProviderConfig),
    /// Any other legacy `auth-provider`, which kube knows how to ask.
    Provider(AuthLayer),
}

pub struct Credentials {
    config: Arc<Config>,
    source: Source,
    identity: Option<Identity>,
    /// The lock is held while fetching, so that concurrent requests share one run of a plugin.
    current: Mutex<Option<Arc<Credential>>>,
}

impl Credentials {
    pub fn new(config: Arc<Config>) -> Result<Self> {
        let (source, identity) =
            if config.is_encrypted() { choose(&config)? } else { (Source::Fixed(None), None) };
        Ok(Self { config, source, identity, current: Mutex::default() })
    }

    pub async fn current(&self) -> Result<Arc<Credential>> {
        let mut current = self.current.lock().await;
        let valid =
            |held: &&Arc<Credential>| held.expires.is_none_or(|expires| Timestamp::now() < expires);
        match current.as_ref().filter(valid) {
            Some(held) => Ok(held.clone()),
            None => Ok(current.insert(self.fetch().await?.into()).clone()),
        }
    }

    /// Forgets a credential that got a 401. Returns whether another try could go better.
    pub async fn refused(&self, credential: &Arc<Credential>) -> bool {
        self.current.lock().await.take_if(|held| Arc::ptr_eq(held, credential));
        !matches!(self.source, Source::Fixed(_))
    }

    async fn fetch(&self) -> Result<Credential> {
        let soon = Some(Timestamp::now() + REREAD_AFTER);
        let (authorization, expires) = match &self.source {
            Source::Fixed(header) => (header.clone(), None),
            Source::TokenFile(path) => {
                let token = std::fs::File::open(path)
                    .map_err(Into::into)
                    .and_then(crate::yaml::read)
                    .with_context(|| format!("cannot read the token file {path}"))?;
                (Some(header("Bearer", &token)?), soon)
            }
            Source::Oidc(provider) => {
                let (token, expires) = super::oidc::id_token(provider, &self.config.kubectl_flags)?;
                (Some(header("Bearer", token)?), expires)
            }
            Source::Provider(layer) => {
                let echo = tower::service_fn(|request: http::Request<String>| async move {
                    Ok::<_, BoxError>(http::Response::new(
                        request.headers().get(AUTHORIZATION).cloned(),
                    ))
                });
                let signed = layer.layer(echo).oneshot(http::Request::default()).boxed().await;
                let signed =
                    signed.map_err(|error| anyhow!("the auth-provider gave no token: {error}"))?;
                (signed.into_body(), soon)
            }
            Source::Exec(plugin) => {
                let issued = super::exec::run(plugin, &self.config.cluster).await?;
                let token = issued.token.filter(|token| !token.is_empty());
                let pair = issued.client_certificate_data.zip(issued.client_key_data);
                let pair = pair.filter(|(certificate, _)| !certificate.is_empty());
                return Ok(Credential {
                    authorization: token.map(|token| header("Bearer", &token)).transpose()?,
                    identity: pair
                        .map(|(cert, key)| tls::identity(cert.as_bytes(), key.as_bytes()))
                        .transpose()?,
                    expires: issued.expiration_timestamp,
                });
            }
        };
        Ok(Credential { authorization, identity: self.identity.clone(), expires })
    }
}

/// client-go's precedence: whatever is static wins over a plugin.
fn choose(config: &Config) -> Result<(Source, Option<Identity>)> {
    let user = &config.user;
    let certificate = tls::pem(
        "client-certificate",
        user.client_certificate_data.as_deref(),
        user.client_certificate.as_deref(),
    )?;
    let key_data = user.client_key_data.as_ref().map(ExposeSecret::expose_secret);
    let identity =
        match (certificate, tls::pem("client-key", key_data, user.client_key.as_deref())?) {
            (Some(certificate), Some(key)) => Some(tls::identity(&certificate, &key)?),
            (Some(_), None) => bail!("the client certificate has no client key"),
            (None, _) => None,
        };
    let source = if let Some(path) = &user.token_file
        && (user.token.is_none() || std::fs::metadata(path).is_ok())
    {
        Source::TokenFile(path.clone())
    } else if let Some(token) = &user.token {
        Source::Fixed(Some(header("Bearer", token.expose_secret())?))
    } else if let Some((name, password)) = user.username.as_ref().zip(user.password.as_ref()) {
        Source::Fixed(Some(header(
            "Basic",
            &BASE64_STANDARD.encode(format!("{name}:{}", password.expose_secret())),
        )?))
    } else if let Some(provider) = &user.auth_provider
        && provider.name == "oidc"
    {
        Source::Oidc(provider.clone())
    } else if user.auth_provider.is_some() {
        let mut provider = kube::Config::new(config.server.parse()?);
        provider.auth_info.auth_provider = user.auth_provider.clone();
        provider.auth_layer()?.map_or(Source::Fixed(None), Source::Provider)
    } else if let Some(plugin) = &user.exec
        && identity.is_none()
    {
        Source::Exec(plugin.clone().into())
    } else {
        Source::Fixed(None)
    };
    Ok((source, identity))
}

fn header(scheme: &str, secret: &str) -> Result<HeaderValue> {
    let value = HeaderValue::try_from(format!("{scheme} {}", secret.trim()));
    let mut value =
        value.ok().context("the token holds a line break or another control character")?;
    value.set_sensitive(true);
    Ok(value)
}
