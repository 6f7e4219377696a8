//! Add-ons that reach into the nodes.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::core::v1::Pod;
use teardown::object::{Object, Resource};
use teardown::text;

use crate::model::Footprint;
use crate::planner::{Draft, Going};

pub fn network(draft: &mut Draft) -> Result<()> {
    let going = draft.going();
    let agents = workloads_with(draft, &going, Footprint::is_network);
    let Some(agent) = agents.first().filter(|_| !draft.options.remove_network) else {
        return Ok(());
    };
    let others = draft.world.pods().filter(|(pod, state)| {
        !going.contains_key(pod.uid()) && !state.finished && !state.footprint.host_network
    });
    let victims = match others.count() {
        0 if draft.world.covers(&Resource::of::<Pod>(), None) => return Ok(()),
        0 => "pods that you may not list".into(),
        number => text::count(number, "other pod"),
    };
    draft.block(
        format!("{agent} provides the cluster's network (it mounts /etc/cni/net.d) for {victims}"),
        "install its replacement first, then pass --remove-network",
    );
    Ok(())
}

pub fn mounts(draft: &mut Draft) -> Result<()> {
    let mut agents = workloads_with(draft, &draft.going(), |pods| !pods.host_paths.is_empty());
    agents.retain(|agent| !draft.cleanup.covers(agent));
    if !agents.is_empty() {
        draft.warn(
            format!("the hosts are not cleaned of what {} wrote there", text::some_of(agents)),
            "if its image can clean up, see --node-cleanup",
        );
    }
    Ok(())
}

/// By their templates, or by their pods where only the metadata was read.
fn workloads_with(
    draft: &Draft,
    going: &Going,
    wanted: fn(&Footprint) -> bool,
) -> Vec<Arc<Object>> {
    let pods = draft
        .world
        .pods()
        .filter(|(pod, it)| going.contains_key(pod.uid()) && wanted(&it.footprint));
    let controllers = pods.map(|(pod, _)| {
        let owner = |object: &&Arc<Object>| draft.owners.get(&object.meta.controller()?.uid);
        let chain = std::iter::successors(Some(pod), owner).take(3);
        chain.filter(|object| crate::model::is_workload(object)).last().unwrap_or(pod).clone()
    });
    let templates = draft.members_where(|it| draft.footprint(it).is_some_and(wanted));
    templates.into_iter().chain(controllers).unique_by(|object| object.uid().clone()).collect()
}
