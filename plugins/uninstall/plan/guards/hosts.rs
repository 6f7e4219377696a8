//! Add-ons that reach into the nodes.

use std::sync::Arc;

use itertools::Itertools;
use teardown::object::Object;
use teardown::text;

use super::{Draft, Verdicts};
use crate::model::traces::untaint;
use crate::model::{PodSummary, is_workload};
use crate::plan::cleanup::Cleanup;

/// A component that cannot be cleaned at all is an error, which comes when the steps are made.
pub fn cleanup(draft: &Draft) -> Verdicts {
    let Ok(mut cleanup) = Cleanup::of(draft) else { return Verdicts::default() };
    let mut agents = workloads_with(draft, |pods| !pods.host_paths.is_empty());
    agents.retain(|agent| !cleanup.covers(agent));
    if !agents.is_empty() {
        cleanup.verdicts.warn(
            format!("the hosts are not cleaned of what {} wrote there", text::some_of(agents)),
            "if its image can clean up, see --node-cleanup",
        );
    }
    cleanup.verdicts
}

pub fn network(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    let agents = workloads_with(draft, PodSummary::is_network);
    let (Some(agent), false) = (agents.first(), draft.options.remove_network) else {
        return verdicts;
    };
    let others = draft.add_on.pods().filter(|(pod, _)| !draft.goes(pod));
    let users = match others.filter(|(_, pod)| !pod.finished && !pod.summary.host_network).count() {
        0 if draft.add_on.sees_pods(None) => return verdicts,
        0 => "pods that you may not list".into(),
        number => text::count(number, "other pod"),
    };
    verdicts.block(
        format!("{agent} provides the cluster's network (it mounts the hosts' CNI configuration) for {users}"),
        "install its replacement first, then pass --remove-network",
    );
    verdicts
}

/// The taints that are not surely its own. The steps remove the rest.
pub fn traces(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    let doubtful = draft.profile.traces.iter().flat_map(|(node, traces)| {
        traces.doubtful_taints.iter().map(move |key| (key, node.name()))
    });
    for (key, nodes) in doubtful.into_group_map() {
        let command = untaint(key, nodes.iter().copied());
        let message =
            format!("the taint {key} may be the add-on's, and stays on {}", text::some_of(nodes));
        verdicts.warn(message, command);
    }
    verdicts
}

/// By their templates, or by their pods where only the metadata was read.
fn workloads_with<'a>(draft: &'a Draft, test: fn(&PodSummary) -> bool) -> Vec<&'a Arc<Object>> {
    let templates =
        draft.members().filter(|member| draft.profile.pods_of(member).is_some_and(test));
    let pods = draft.add_on.pods().filter(|(pod, state)| draft.goes(pod) && test(&state.summary));
    let controllers = pods.map(|(pod, _)| {
        draft.inventory.owners_above(pod).filter(|owner| is_workload(owner)).last().unwrap_or(pod)
    });
    templates.chain(controllers).unique_by(|workload| workload.uid()).collect()
}
