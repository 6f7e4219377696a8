//! What pods, Jobs and nodes say about how they are doing.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod, PodCondition, PodStatus};
use serde::Deserialize;
use serde_json::Value;

use super::Object;
use crate::conditions::Conditions;

/// The part of a status that most kinds share.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Conditioned {
    pub conditions: Conditions,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobEnding {
    Complete,
    /// With the reason.
    Failed(String),
}

/// None while the Job runs.
pub fn job_ending(Conditioned { conditions }: &Conditioned) -> Option<JobEnding> {
    match conditions.holding("Failed") {
        Some(failed) => Some(JobEnding::Failed(failed.reason.clone())),
        None if conditions.has("Complete") => Some(JobEnding::Complete),
        None => None,
    }
}

/// Whether it is work that runs to an end, as far as its kind tells.
pub fn is_job(object: &Object) -> bool {
    let (kind, endings) =
        (&object.resource.kind, ["Job", "JobSet", "Run", "Workflow", "Experiment"]);
    let is_named_so = endings.iter().any(|ending| kind.ends_with(ending)) && !kind.contains("Cron");
    object.is::<Job>() || (object.resource.is_custom() && is_named_so)
}

/// Whether it has run to its end, and would run again if it were made again. A custom resource
/// says so in one of the usual ways.
pub fn has_finished(object: &Object) -> bool {
    if object.is::<Pod>() {
        return object.status().is_ok_and(|status| pod_is_finished(&status));
    }
    let times =
        ["completionTime", "completionTimestamp", "endTime", "finishedAt", "terminationTime"];
    let has_end_time = || {
        object
            .status::<Value>()
            .is_ok_and(|status| times.iter().any(|time| status[time].is_string()))
    };
    let has_ended = |Conditioned { conditions }| {
        ["Complete", "Completed", "Succeeded", "Failed"].iter().any(|end| conditions.has(end))
    };
    (is_job(object) && object.status().is_ok_and(has_ended))
        || (object.resource.is_custom() && has_end_time())
}

/// A node whose status cannot be read is not known to be down.
pub fn node_is_down(node: &Object) -> bool {
    node.status().is_ok_and(|Conditioned { conditions }| !conditions.has("Ready"))
}

pub fn node_of(pod: &Object) -> Option<String> {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Spec {
        node_name: Option<String>,
    }
    pod.spec::<Spec>().ok()?.node_name
}

/// Whether a pod's containers have ended for good, so that it holds nothing on its node.
pub fn pod_is_finished(status: &PodStatus) -> bool {
    matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"))
}

pub fn pod_is_ready(status: &PodStatus) -> bool {
    pod_condition(status, "Ready", "True").is_some()
}

/// Init containers first.
pub fn containers(status: &PodStatus) -> impl Iterator<Item = &ContainerStatus> {
    [&status.init_container_statuses, &status.container_statuses].into_iter().flatten().flatten()
}

/// What keeps a pod from running, to follow its name in a sentence.
pub fn why_pending(status: &PodStatus) -> Option<String> {
    if let Some(unscheduled) = pod_condition(status, "PodScheduled", "False") {
        let why = unscheduled.message.as_deref().or(unscheduled.reason.as_deref());
        // The scheduler goes on to say, node by node, why preemption would not help.
        let why = why.and_then(|why| why.split(" preemption:").next()).unwrap_or("no node fits");
        return Some(format!("is Pending and cannot be scheduled: {why}"));
    }
    containers(status).find_map(|container| {
        let waiting = container.state.as_ref()?.waiting.as_ref()?;
        let reason = waiting.reason.as_ref().filter(|reason| *reason != "PodInitializing")?;
        let detail =
            waiting.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
        Some(format!("cannot start {}: {reason}{detail}", container.name))
    })
}

fn pod_condition<'a>(status: &'a PodStatus, kind: &str, value: &str) -> Option<&'a PodCondition> {
    let mut conditions = status.conditions.iter().flatten();
    conditions.find(|condition| condition.type_ == kind && condition.status == value)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_job_ends_only_with_a_final_condition() {
        let ending = |kind, status| {
            let condition = json!({"type": kind, "status": status, "reason": "why"});
            job_ending(&from_value(json!({"conditions": [condition]})).unwrap())
        };
        assert_eq!(ending("Complete", "True"), Some(JobEnding::Complete));
        assert_eq!(ending("Failed", "True"), Some(JobEnding::Failed("why".into())));
        assert_eq!(ending("Failed", "False"), None);
        assert_eq!(ending("SuccessCriteriaMet", "True"), None, "its pods are still stopping");
    }

    #[test]
    fn a_pending_pod_names_the_first_real_cause() {
        let why = |status| why_pending(&from_value(status).unwrap());
        let message = "0/3 nodes are available. preemption: 0/3 nodes are available";
        let unscheduled = json!({"type": "PodScheduled", "status": "False", "message": message});
        assert_eq!(
            why(json!({"conditions": [unscheduled]})).unwrap(),
            "is Pending and cannot be scheduled: 0/3 nodes are available."
        );
        let waiting =
            |name, reason| json!({"name": name, "state": {"waiting": {"reason": reason}}});
        let containers = [waiting("a", "PodInitializing"), waiting("b", "ErrImagePull")];
        assert_eq!(
            why(json!({"containerStatuses": containers})).unwrap(),
            "cannot start b: ErrImagePull"
        );
        assert_eq!(why(json!({"phase": "Running"})), None);
    }
}
