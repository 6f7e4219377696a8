//! The ways in which a request fails, told apart as far as a safe retry needs.

use std::time::Duration;

use http::StatusCode;
use http::header::RETRY_AFTER;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Status, StatusDetails};

use crate::error::Notice;
use crate::object::Malformed;
use crate::text;

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{}", .0.message)]
    Refused(Box<Refusal>),
    /// The request was not sent.
    #[error("cannot reach {server}: {cause}")]
    Unreachable { server: String, cause: String },
    /// The request may have been applied.
    #[error("lost the connection to the server: {0}")]
    Lost(String),
    /// The request may have been applied.
    #[error("the server gave no answer within {}", text::duration(*.0))]
    Silent(Duration),
    #[error(transparent)]
    Malformed(#[from] Malformed),
    /// We could not make the request: no credential, or a name that no URL can hold.
    #[error("cannot make the request")]
    Local(#[source] Notice),
    /// The run was stopped before the request was sent.
    #[error("stopped")]
    Stopped,
}

/// An answer other than 2xx.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub code: StatusCode,
    pub message: String,
    pub details: StatusDetails,
    pub retry_after: Option<Duration>,
    /// False where a gateway has answered in the server's place.
    pub is_status: bool,
    /// An admission webhook or policy said no. It may give any code, so that says nothing.
    pub is_denial: bool,
}

impl ApiError {
    pub(super) fn local(error: impl Into<anyhow::Error>) -> Self {
        Self::Local(Notice::of(&error.into()))
    }

    /// The HTTP code counts, not the body's: a gateway's body is no Status.
    pub(super) fn refused(head: &http::response::Parts, body: &[u8]) -> Self {
        let status: Status = serde_json::from_slice(body).unwrap_or_default();
        let seconds =
            head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let is_status = status.message.is_some();
        let is_denial = status.message.as_ref().is_some_and(|message| {
            (message.starts_with("admission webhook ") && message.contains(" denied the request"))
                || (message.contains("ValidatingAdmissionPolicy ")
                    && message.contains(" denied request"))
        });
        let message = match status.message {
            _ if head.status == StatusCode::UNAUTHORIZED && !is_denial => {
                "the server refused our credentials (Unauthorized)".into()
            }
            Some(message) => message,
            None => format!("the server answered {}", head.status),
        };
        let details = status.details.unwrap_or_default();
        Self::Refused(
            Refusal {
                code: head.status,
                message,
                details,
                is_status,
                is_denial,
                retry_after: seconds.map(Duration::from_secs),
            }
            .into(),
        )
    }

    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Refused(refusal) => Some(refusal),
            _ => None,
        }
    }

    pub fn has_code(&self, code: StatusCode) -> bool {
        self.refusal().is_some_and(|refusal| refusal.code == code)
    }

    /// The object does not exist. A 404 that names no object says nothing about one.
    pub fn is_gone(&self) -> bool {
        self.has_code(StatusCode::NOT_FOUND)
            && self.refusal().is_some_and(|refusal| refusal.details.name.is_some())
    }

    /// Nothing answers at this path: the kind is not installed, or not in this version.
    pub fn is_unserved(&self) -> bool {
        self.has_code(StatusCode::NOT_FOUND) && !self.is_gone()
    }

    pub fn is_forbidden(&self) -> bool {
        self.has_code(StatusCode::FORBIDDEN)
    }

    pub fn is_conflict(&self) -> bool {
        self.has_code(StatusCode::CONFLICT)
    }

    pub fn is_denial(&self) -> bool {
        self.refusal().is_some_and(|refusal| refusal.is_denial)
    }

    /// Nothing can be made in the namespace any more.
    pub fn is_namespace_terminating(&self) -> bool {
        let mut causes =
            self.refusal().into_iter().flat_map(|refusal| refusal.details.causes.iter().flatten());
        causes.any(|cause| cause.reason.as_deref() == Some("NamespaceTerminating"))
    }

    /// A disruption budget refused an eviction. It uses 429, but the server is not overloaded.
    pub fn is_budget_refusal(&self) -> bool {
        let names_budget = |refusal: &Refusal| refusal.message.contains("disruption budget");
        self.has_code(StatusCode::TOO_MANY_REQUESTS) && self.refusal().is_some_and(names_budget)
    }

    /// The watch cache of one kind is not ready, which with a dead conversion webhook it never
    /// becomes. It uses 429 too. The text is that of the API server's `cacher`.
    pub fn is_cache_unready(&self) -> bool {
        let names_cache =
            |refusal: &Refusal| refusal.message.contains("storage is (re)initializing");
        self.has_code(StatusCode::TOO_MANY_REQUESTS) && self.refusal().is_some_and(names_cache)
    }

    /// The server asks us to send less of everything.
    pub fn is_overload(&self) -> bool {
        self.has_code(StatusCode::TOO_MANY_REQUESTS)
            && !self.is_budget_refusal()
            && !self.is_denial()
            && !self.is_cache_unready()
    }

    /// A write that failed this way may have happened all the same.
    pub fn may_have_applied(&self) -> bool {
        matches!(self, Self::Lost(_) | Self::Silent(_))
            || self
                .refusal()
                .is_some_and(|refusal| refusal.code.is_server_error() && !refusal.is_denial)
    }
}

impl From<kube::core::request::Error> for ApiError {
    fn from(error: kube::core::request::Error) -> Self {
        Self::local(error)
    }
}
