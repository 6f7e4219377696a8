//! Stands in for Katib's suggestion controller, in one namespace.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use teardown::conditions::{Cause, SuggestionStatus, Truth};

use crate::support::api::Api;
use crate::support::objects::*;

/// Runs until it is dropped.
pub struct SuggestionController(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl SuggestionController {
    pub fn start(api: &Api) -> Self {
        let (api, (running, stopped)) = (api.clone(), mpsc::channel());
        let thread = thread::spawn(move || {
            while stopped.recv_timeout(Duration::from_millis(50)) == Err(RecvTimeoutError::Timeout)
            {
                // The harness panics while the API server restarts. A controller tries again.
                let round = || api.list("Suggestion").iter().for_each(|it| reconcile(&api, it));
                catch_unwind(AssertUnwindSafe(round)).ok();
            }
        });
        Self(Some((running, thread)))
    }
}

impl Drop for SuggestionController {
    fn drop(&mut self) {
        let (running, thread) = self.0.take().expect("it is dropped once");
        drop(running);
        thread.join().ok();
    }
}

pub fn status_of(suggestion: &Value) -> SuggestionStatus {
    serde_json::from_value::<Option<_>>(suggestion["status"].clone())
        .expect("a status")
        .unwrap_or_default()
}

/// A Suggestion that has not succeeded gets back whatever is missing.
fn reconcile(api: &Api, suggestion: &Value) {
    let (name, mut status) = (format!("{}-algorithm", name_of(suggestion)), status_of(suggestion));
    if status.is_succeeded() {
        return ["Deployment", "Service"].iter().for_each(|kind| api.delete(kind, &name));
    }
    if !api.exists("Service", &name) {
        api.create(service(&name).owned_by(suggestion));
    }
    let found = api.find("Deployment", &name);
    let wanted =
        deployment(&name, 1).pod_label("katib.kubeflow.org/suggestion", name_of(suggestion));
    let found = found.unwrap_or_else(|| api.create(wanted.owned_by(suggestion)));
    if found["status"]["readyReplicas"] == 1 && !status.is_running() && !status.is_completed() {
        let cause = |reason| Cause { reason, message: "", at: Timestamp::now() };
        status.mark_created(cause("SuggestionCreated"));
        status.mark_deployment_ready(Truth::True, cause("DeploymentReady"));
        status.mark_running(Truth::True, cause("SuggestionRunning"));
        api.patch_status("Suggestion", name_of(suggestion), json!(status));
    }
}
