//! Why a pod failed, and what it said.

use k8s_openapi::api::core::v1::{ContainerStatus, Event, Pod, PodStatus};
use kube::core::subresource::LogParams;
use teardown::cluster::{Cluster, Query};
use teardown::object::status::containers;
use teardown::object::{Object, Resource};

const TAIL_LINES: i64 = 20;
const TAIL_BYTES: usize = 8 << 10;

/// The exit code of the container's last run, if that failed.
pub fn failure(container: &ContainerStatus) -> Option<i32> {
    let mut runs = [&container.state, &container.last_state].into_iter().flatten();
    Some(runs.find_map(|state| state.terminated.as_ref())?.exit_code).filter(|code| *code != 0)
}

pub fn why_failed(pod: &Object) -> Option<String> {
    let status = pod.status().ok()?;
    containers(&status).find_map(|container| {
        Some(format!("{} exited with {}", container.name, failure(container)?))
    })
}

/// The newest complaint about an object, such as why a Job has no pod.
pub async fn latest_warning(cluster: &Cluster, object: &Object) -> Option<String> {
    let about =
        Query::of::<Event>(object.namespace()).field("involvedObject.uid", object.uid().as_str());
    let events = cluster.list(&about.field("type", "Warning")).await.ok()?;
    events.iter().max_by_key(|event| event.meta.creation_timestamp)?.parse::<Event>().ok()?.message
}

/// The end of the log of the pod's container that failed, as further lines for a message.
pub async fn log_of_failure(cluster: &Cluster, pod: &Object) -> String {
    let status: PodStatus = pod.status().unwrap_or_default();
    let Some(container) = containers(&status).find(|container| failure(container).is_some()) else {
        return String::new();
    };
    let params = LogParams {
        container: Some(container.name.clone()),
        previous: container.state.as_ref().is_some_and(|state| state.running.is_some()),
        tail_lines: Some(TAIL_LINES),
        ..LogParams::default()
    };
    let read = async {
        let request = Resource::of::<Pod>().requests(pod.namespace()).logs(pod.name(), &params)?;
        anyhow::Ok(cluster.send_for_tail(request, TAIL_BYTES).await?)
    };
    match read.await {
        Ok(log) if log.trim_ascii().is_empty() => "; its log is empty".into(),
        Ok(log) => format!("; its log ends:\n{}", String::from_utf8_lossy(&log).trim_end()),
        Err(error) => format!("; its log cannot be read: {error}"),
    }
}
