//! Add-ons that reach into the nodes.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use teardown::object::Object;
use teardown::text;

use crate::model::{PodSummary, is_workload};
use crate::plan::cleanup::Cleanup;
use crate::plan::draft::Draft;
use crate::plan::verdict::Verdict;

pub fn cleanup(draft: &Draft) -> Result<Vec<Verdict>> {
    Ok(Cleanup::of(draft)?.verdicts)
}

pub fn network(draft: &Draft) -> Result<Vec<Verdict>> {
    let agents = workloads_with(draft, PodSummary::is_network);
    let (Some(agent), false) = (agents.first(), draft.options.remove_network) else {
        return Ok(Vec::new());
    };
    let others = draft
        .add_on
        .pods()
        .filter(|(pod, state)| !draft.goes(pod) && !state.finished && !state.summary.host_network);
    let users = match others.count() {
        0 if draft.add_on.sees_pods(None) => return Ok(Vec::new()),
        0 => "pods that you may not list".into(),
        number => text::count(number, "other pod"),
    };
    Ok(vec![Verdict::block(
        format!("{agent} provides the cluster's network (it mounts /etc/cni/net.d) for {users}"),
        "install its replacement first, then pass --remove-network",
    )])
}

pub fn mounts(draft: &Draft) -> Result<Vec<Verdict>> {
    let cleanup = Cleanup::of(draft)?;
    let mut agents = workloads_with(draft, |pods| !pods.host_paths.is_empty());
    agents.retain(|agent| !cleanup.covers(agent));
    if agents.is_empty() {
        return Ok(Vec::new());
    }
    Ok(vec![Verdict::warn(
        format!("the hosts are not cleaned of what {} wrote there", text::some_of(agents)),
        "if its image can clean up, see --node-cleanup",
    )])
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
