//! The lifecycle of a Katib Suggestion. Katib's controllers read these conditions, so the types,
//! the fixed reasons and the order are theirs.

use serde::{Deserialize, Serialize};

use super::{Cause, Conditions, Truth};

const CREATED: &str = "Created";
const DEPLOYMENT_READY: &str = "DeploymentReady";
const RUNNING: &str = "Running";
const SUCCEEDED: &str = "Succeeded";
const FAILED: &str = "Failed";

/// Only the conditions, so that as a merge patch it leaves the rest of the status alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct SuggestionStatus {
    #[serde(default)]
    pub conditions: Conditions,
}

impl SuggestionStatus {
    /// With this reason, "not running" means that it is about to run again.
    pub const RESTART_REASON: &str = "Experiment is restarting";

    pub fn is_created(&self) -> bool {
        self.conditions.has(CREATED)
    }

    pub fn is_deployment_ready(&self) -> bool {
        self.conditions.has(DEPLOYMENT_READY)
    }

    pub fn is_running(&self) -> bool {
        self.conditions.has(RUNNING)
    }

    pub fn is_restarting(&self) -> bool {
        self.conditions.get(RUNNING).is_some_and(|running| {
            running.status == Truth::False && running.reason == Self::RESTART_REASON
        })
    }

    pub fn is_succeeded(&self) -> bool {
        self.conditions.has(SUCCEEDED)
    }

    pub fn is_failed(&self) -> bool {
        self.conditions.has(FAILED)
    }

    pub fn is_completed(&self) -> bool {
        self.is_succeeded() || self.is_failed()
    }

    /// Tells who marked it Succeeded.
    pub fn succeeded_because(&self, reason: &str) -> bool {
        self.conditions.holding(SUCCEEDED).is_some_and(|succeeded| succeeded.reason == reason)
    }

    /// In one word. Succeeded comes first, since Katib then looks at nothing else.
    pub fn state(&self) -> &'static str {
        let states = [
            (self.is_succeeded(), SUCCEEDED),
            (self.is_failed(), FAILED),
            (self.is_restarting(), "Restarting"),
            (self.is_running(), RUNNING),
            (self.is_deployment_ready(), DEPLOYMENT_READY),
            (self.is_created(), CREATED),
        ];
        states.into_iter().find(|(holds, _)| *holds).map_or("Pending", |(_, state)| state)
    }

    pub fn mark_created(&mut self, cause: Cause) {
        self.conditions.set(CREATED, Truth::True, cause);
    }

    pub fn mark_deployment_ready(&mut self, status: Truth, cause: Cause) {
        self.conditions.set(DEPLOYMENT_READY, status, cause);
    }

    /// Whatever the status, it is no longer Succeeded, so Katib brings its Deployment back.
    pub fn mark_running(&mut self, status: Truth, cause: Cause) {
        self.conditions.remove(SUCCEEDED);
        self.conditions.set(RUNNING, status, cause);
    }

    /// Katib then removes its Deployment and Service. A failure stays on record.
    pub fn mark_succeeded(&mut self, cause: Cause) {
        let ended =
            [(RUNNING, "Suggestion is not running"), (DEPLOYMENT_READY, "Deployment is not ready")];
        for (r#type, message) in ended {
            if self.conditions.get(r#type).is_some() {
                let cause = Cause { reason: "Suggestion is succeeded", message, ..cause };
                self.conditions.set(r#type, Truth::False, cause);
            }
        }
        self.conditions.set(SUCCEEDED, Truth::True, cause);
    }

    /// Running turns false, and keeps its reason and message.
    pub fn mark_failed(&mut self, cause: Cause) {
        if let Some(running) = self.conditions.get(RUNNING).cloned() {
            let cause = Cause { reason: &running.reason, message: &running.message, ..cause };
            self.conditions.set(RUNNING, Truth::False, cause);
        }
        self.conditions.set(FAILED, Truth::True, cause);
    }
}
