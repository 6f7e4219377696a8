//! Takes the add-on's labels, annotations and taints off nodes and namespaces.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::rbac::v1::ClusterRole;
use teardown::Step;

use crate::actions::edits;
use crate::model::is_workload;
use crate::plan::draft::Draft;

/// None while its programs, or another install's, go on running. A label that a pod needs of its node stays.
pub fn erase(draft: &Draft) -> Vec<Step> {
    if draft.staying().any(|object| is_workload(object) || object.is::<ClusterRole>()) {
        return Vec::new();
    }
    let needed: HashSet<_> =
        draft.remaining_pods().flat_map(|(_, state)| &state.summary.node_labels).collect();
    let marked = draft.profile.traces.iter().filter(|(object, _)| draft.remains(object));
    let steps = marked.filter_map(|(object, traces)| {
        let mut traces = traces.clone();
        let is_needed = |key: &String| needed.contains(key) || !draft.add_on.sees_pods(None);
        traces.labels.retain(|key| !(object.is::<Node>() && is_needed(key)));
        edits::erase(object, traces)
    });
    steps.collect()
}
