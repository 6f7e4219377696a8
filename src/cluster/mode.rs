//! What a handle to a cluster lets through. Here, and nowhere else, a write becomes a dry run.

use anyhow::anyhow;
use http::Method;
use serde_json::{Map, Value, json};

use super::{ApiError, Request};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Surveys, and steps that say that they write nothing.
    ReadOnly,
    DryRun,
    Write,
}

impl Mode {
    pub(super) fn admit(self, request: Request) -> Result<Request, ApiError> {
        let path = request.uri().path();
        let is_review = ["/apis/authorization.k8s.io/", "/apis/authentication.k8s.io/"]
            .iter()
            .any(|group| path.starts_with(group));
        match self {
            _ if request.method() == Method::GET || is_review => Ok(request),
            Self::Write => Ok(request),
            Self::DryRun => as_dry_run(request).map_err(ApiError::local),
            Self::ReadOnly => Err(ApiError::local(anyhow!(
                "only a step that writes may send {} {path}",
                request.method()
            ))),
        }
    }
}

fn as_dry_run(mut request: Request) -> anyhow::Result<Request> {
    // The server ignores the query of a delete that has a body.
    if request.method() == Method::DELETE && !request.body().is_empty() {
        let mut options: Map<String, Value> = serde_json::from_slice(request.body())?;
        options.insert("dryRun".into(), json!(["All"]));
        *request.body_mut() = serde_json::to_vec(&options)?;
    }
    let (path, query) = (request.uri().path(), request.uri().query().unwrap_or_default());
    let others = query.split('&').filter(|pair| !pair.is_empty() && !pair.starts_with("dryRun="));
    let query = others.chain(["dryRun=All"]).collect::<Vec<_>>().join("&");
    *request.uri_mut() = format!("{path}?{query}").parse()?;
    Ok(request)
}

#[cfg(test)]
mod tests {
    use kube::core::params::{DeleteParams, PostParams};

    use super::*;

    #[test]
    fn no_write_passes_as_it_is_unless_the_handle_may_write() {
        let pods = kube::core::Request::new("/api/v1/pods");
        let delete = || pods.delete("a", &DeleteParams::background()).unwrap();
        let create = || pods.create(&PostParams::default(), b"{}".into()).unwrap();
        assert!(Mode::ReadOnly.admit(delete()).is_err() && Mode::ReadOnly.admit(create()).is_err());
        assert_eq!(Mode::DryRun.admit(create()).unwrap().uri(), "/api/v1/pods?dryRun=All");
        let options: Value =
            serde_json::from_slice(Mode::DryRun.admit(delete()).unwrap().body()).unwrap();
        assert_eq!(options, json!({"dryRun": ["All"], "propagationPolicy": "Background"}));
        assert_eq!(Mode::Write.admit(delete()).unwrap().body(), delete().body());
    }
}
