//! Nodes that should not be drained, or cannot be.

use itertools::Itertools;
use teardown::error::Notice;
use teardown::{Plan, text};

use crate::model::{LoadBalancers, Node};
use crate::plan::assessment::Assessment;

/// The names of the selected nodes of which something holds, if there are any.
fn named(assessment: &Assessment, holds: impl Fn(&Node) -> bool) -> Option<String> {
    let nodes = assessment.nodes.iter().filter(|node| holds(node)).collect_vec();
    if nodes.is_empty() { None } else { Some(text::some_of(nodes.iter().map(|node| node.name()))) }
}

pub fn forbidden(assessment: &Assessment, plan: &mut Plan) {
    let Assessment { inventory, drain, .. } = assessment;
    if let Some(name) = named(assessment, |node| inventory.host.is_on(node, &inventory.index)) {
        let why = Notice::new(format!("this process itself runs on node {name}"));
        plan.blockers.push(why.hint("run it from a machine or a pod outside the selection"));
    }
    if !drain.options.include_control_plane
        && let Some(names) = named(assessment, Node::is_control_plane)
    {
        let why = Notice::new(format!("the selection includes control-plane nodes: {names}"));
        plan.blockers.push(why.hint("narrow it, or pass --include-control-plane"));
    }
}

pub fn not_ready<'a>(nodes: impl Iterator<Item = &'a Node>) -> Option<Notice> {
    let names = text::some_of(nodes.filter(|node| !node.is_ready()).map(Node::name));
    let why = format!("pods may never stop on nodes that are not ready: {names}");
    (!names.is_empty()).then(|| Notice::new(why))
}

pub fn check(assessment: &Assessment, plan: &mut Plan) {
    let Assessment { inventory, drain, nodes, .. } = assessment;
    let index = &inventory.index;
    let hint = "they get a bounded wait (--give-up-after), and are never force-deleted";
    let drained = nodes.iter().map(|node| &***node).filter(|node| !drain.skips(node));
    plan.warnings.extend(not_ready(drained).map(|why| why.hint(hint)));
    for node in nodes.iter().filter(|node| drain.skips(node)) {
        let pods = text::count(index.pods_on(node).filter(|pod| !pod.finished).count(), "pod");
        plan.warnings.push(Notice::new(format!(
            "{} is unreachable and cannot be drained; its machine is terminated with {pods} on it",
            node.object
        )));
    }
    let last = LoadBalancers::new(index, drain).last;
    let by_service = last.iter().map(|(node, service)| (service, node)).into_group_map();
    for (service, nodes) in by_service.into_iter().sorted() {
        plan.warnings.push(Notice::new(format!(
            "only selected nodes serve Service {service} (externalTrafficPolicy: Local), so they stay in its load balancer for as long as they do: {}",
            text::some_of(nodes.into_iter().sorted())
        )));
    }
}
