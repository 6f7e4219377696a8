//! The outcome of a list: all of its objects, or why they are unknown. Unknown is never empty.

use std::fmt;

use anyhow::{Context, Result};
use http::StatusCode;

use crate::cluster::{ApiError, Cluster, Query};
use crate::object::{Malformed, Object, Resource};

#[must_use]
#[derive(Clone, Debug)]
pub enum Seen<T> {
    All(T),
    Unknown(Gap),
}

impl<T> Seen<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Seen<U> {
        match self {
            Self::All(all) => Seen::All(change(all)),
            Self::Unknown(gap) => Seen::Unknown(gap),
        }
    }

    pub fn all(&self) -> Option<&T> {
        match self {
            Self::All(all) => Some(all),
            Self::Unknown(_) => None,
        }
    }

    pub fn gap(&self) -> Option<&Gap> {
        match self {
            Self::All(_) => None,
            Self::Unknown(gap) => Some(gap),
        }
    }

    /// For callers that cannot do without it.
    pub fn required(self) -> Result<T, Gap> {
        match self {
            Self::All(all) => Ok(all),
            Self::Unknown(gap) => Err(gap),
        }
    }
}

/// Objects that may exist, and that we have not seen.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Gap {
    /// As RBAC names the resource, such as `jobs.batch`; or an API group that does not answer.
    pub resource: String,
    /// None for the whole cluster.
    pub namespace: Option<String>,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Cause {
    Forbidden,
    Failed(String),
    /// The survey did not ask.
    NotRead,
}

impl Gap {
    pub fn new(resource: &Resource, namespace: Option<&str>, cause: Cause) -> Self {
        Self { resource: resource.to_string(), namespace: namespace.map(Into::into), cause }
    }

    pub(super) fn in_group(group: &str, namespace: Option<&str>) -> Self {
        let cause = Cause::Failed("its API does not answer".into());
        Self { resource: group.into(), namespace: namespace.map(Into::into), cause }
    }

    pub fn is_forbidden(&self) -> bool {
        self.cause == Cause::Forbidden
    }

    /// The resource without its group.
    pub fn plural(&self) -> &str {
        self.resource.split_once('.').map_or(&self.resource, |(plural, _)| plural)
    }

    pub fn is_in<K: k8s_openapi::Resource>(&self) -> bool {
        self.names(K::URL_PATH_SEGMENT, K::GROUP)
    }

    pub fn is_about(&self, resource: &Resource) -> bool {
        self.names(&resource.plural, &resource.group)
    }

    fn names(&self, plural: &str, group: &str) -> bool {
        self.resource.split_once('.').unwrap_or((&self.resource, "")) == (plural, group)
    }

    /// `pods in namespace ml`.
    pub fn objects(&self) -> String {
        match &self.namespace {
            Some(namespace) => format!("{} in namespace {namespace}", self.resource),
            None => self.resource.clone(),
        }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cause {
            Cause::Forbidden => write!(f, "you may not list {}", self.objects()),
            Cause::Failed(error) => write!(f, "cannot list {}: {error}", self.objects()),
            Cause::NotRead => write!(f, "{} were not read", self.objects()),
        }
    }
}

impl std::error::Error for Gap {}

/// Keeps what `digest` makes of each object. A kind has none only if the API server says so, in a
/// list or in its discovery. It is an error if the server itself fails, as a rerun may do better.
pub async fn list<T>(
    cluster: &Cluster,
    query: &Query,
    digest: impl Fn(Object) -> Result<Option<T>, Malformed>,
) -> Result<Seen<Vec<T>>> {
    let cause = match cluster.list_wherever_served(&mut query.clone(), digest).await {
        Ok(listed) => return Ok(Seen::All(listed.map(|(items, _)| items).unwrap_or_default())),
        Err(ApiError::Refused(refusal))
            if refusal.code == StatusCode::FORBIDDEN && refusal.is_status =>
        {
            Cause::Forbidden
        }
        Err(error)
            if error.is_forbidden() || (query.resource.is_custom() && is_about_one_api(&error)) =>
        {
            Cause::Failed(error.to_string())
        }
        Err(error) => return Err(error).with_context(|| format!("cannot list {query}")),
    };
    Ok(Seen::Unknown(Gap::new(&query.resource, query.namespace.as_deref(), cause)))
}

/// As when a conversion webhook is dead, or a gateway answers in the server's place.
fn is_about_one_api(error: &ApiError) -> bool {
    match error {
        ApiError::Refused(refusal) => refusal.code != StatusCode::UNAUTHORIZED,
        error => matches!(error, ApiError::Malformed(_)),
    }
}
