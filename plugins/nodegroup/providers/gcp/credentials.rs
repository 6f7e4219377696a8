//! Who we are to Google: gcloud's token variable, or else Application Default Credentials.

use std::time::Duration;

use google_cloud_auth::credentials::{
    Builder, CacheableResource, Credentials, CredentialsProvider, EntityTag,
};
use google_cloud_auth::errors::CredentialsError;
use http::header::AUTHORIZATION;
use http::{Extensions, HeaderMap, HeaderValue};
use teardown::error::Notice;

const TOKEN: &str = "CLOUDSDK_AUTH_ACCESS_TOKEN";

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub async fn find(credentials_timeout: Duration) -> Result<Credentials, Notice> {
    if let Some(token) = variable(TOKEN) {
        let header = HeaderValue::try_from(format!("Bearer {token}"));
        let mut header = header.map_err(|_| missing("the token is not valid in a header"))?;
        header.set_sensitive(true);
        return Ok(Token(header).into());
    }
    // The SDK's own errors may quote the file that holds the key.
    let credentials = Builder::default().build();
    let credentials = credentials.map_err(|_| missing("the credentials file cannot be read"))?;
    match tokio::time::timeout(credentials_timeout, credentials.headers(Extensions::new())).await {
        Ok(Ok(_)) => Ok(credentials),
        _ => Err(missing("no Application Default Credentials gave a token")),
    }
}

pub fn missing(why: impl std::fmt::Display) -> Notice {
    let hint = match variable(TOKEN) {
        Some(_) => format!("renew or unset {TOKEN}"),
        None => "run: gcloud auth application-default login".into(),
    };
    Notice::new(format!("no usable Google Cloud credentials: {why}")).hint(hint)
}

#[derive(Debug)]
struct Token(HeaderValue);

impl CredentialsProvider for Token {
    async fn headers(
        &self,
        _: Extensions,
    ) -> Result<CacheableResource<HeaderMap>, CredentialsError> {
        let data = HeaderMap::from_iter([(AUTHORIZATION, self.0.clone())]);
        Ok(CacheableResource::New { entity_tag: EntityTag::new(), data })
    }
}
