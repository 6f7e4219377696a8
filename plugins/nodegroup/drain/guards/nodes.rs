//! Nodes that should not be drained, or cannot be.

use std::{env, fs};

use itertools::Itertools;
use teardown::cluster::config::inside_pod;
use teardown::error::Notice;
use teardown::plan::Plan;
use teardown::text;

use crate::drain::Assessment;
use crate::drain::balancers::LoadBalancers;
use crate::world::{ClusterIndex, Node};

/// Where this process runs.
#[derive(Default)]
pub struct Host {
    /// The machine's name, or in a pod the pod's.
    pub name: String,
    pub in_pod: bool,
    /// What the pod was told through the downward API.
    pub node: Option<String>,
    pub namespace: Option<String>,
}

impl Host {
    pub fn find() -> Self {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let file = |path| fs::read_to_string(path).ok().map(|text| text.trim().to_owned());
        let name = variable("POD_NAME").or(variable("HOSTNAME"));
        Self {
            name: name.or_else(|| file("/proc/sys/kernel/hostname")).unwrap_or_default(),
            in_pod: inside_pod(),
            node: variable("NODE_NAME").filter(|_| inside_pod()),
            namespace: variable("POD_NAMESPACE")
                .or_else(|| file("/var/run/secrets/kubernetes.io/serviceaccount/namespace")),
        }
    }

    pub fn is_on(&self, node: &Node, index: &ClusterIndex) -> bool {
        let mut pods = index.pods_on(node).filter(|pod| self.in_pod && pod.name() == self.name);
        node.name() == self.node.as_ref().unwrap_or(&self.name)
            || pods.any(|pod| self.namespace.as_ref().is_none_or(|it| it == pod.namespace()))
    }
}

/// The names of the selected nodes of which something holds, if there are any.
fn named(assessment: &Assessment, holds: impl Fn(&Node) -> bool) -> Option<String> {
    let names = assessment.nodes.iter().filter(|node| holds(node)).map(|node| node.name());
    Some(text::some_of(names)).filter(|names| !names.is_empty())
}

pub fn forbidden(assessment: &Assessment, plan: &mut Plan) {
    let Assessment { inventory, drain, .. } = assessment;
    plan.blockers.extend(
        named(assessment, |node| inventory.host.is_on(node, &inventory.index)).map(|name| {
            Notice::new(format!("this process itself runs on node {name}"))
                .hint("run it from a machine or a pod outside the selection")
        }),
    );
    let guarded = !drain.flags.include_control_plane;
    plan.blockers.extend(named(assessment, |node| guarded && node.is_control_plane()).map(
        |names| {
            Notice::new(format!("the selection includes control-plane nodes: {names}"))
                .hint("narrow it, or pass --include-control-plane")
        },
    ));
}

pub fn check(assessment: &Assessment, plan: &mut Plan) {
    let Assessment { inventory, drain, nodes, .. } = assessment;
    let index = &inventory.index;
    plan.warnings.extend(named(assessment, |node| !node.is_ready() && !drain.skips(node)).map(
        |names| {
            Notice::new(format!("pods may never stop on nodes that are not ready: {names}"))
                .hint("they get a bounded wait (--give-up-after), and are never force-deleted")
        },
    ));
    for node in nodes.iter().filter(|node| drain.skips(node)) {
        let pods = text::count(index.pods_on(node).filter(|pod| !pod.finished).count(), "pod");
        plan.warnings.push(Notice::new(format!(
            "{} is unreachable and cannot be drained; its machine is terminated with {pods} on it",
            node.object
        )));
    }
    let last = LoadBalancers::new(index, inventory.local_services.as_deref(), &drain.scope).last;
    for (service, nodes) in
        last.iter().map(|(node, it)| (it, node)).into_group_map().into_iter().sorted()
    {
        plan.warnings.push(Notice::new(format!(
            "only selected nodes serve Service {service} (externalTrafficPolicy: Local), so they stay in its load balancer for as long as they do: {}",
            text::some_of(nodes.into_iter().sorted())
        )));
    }
}
