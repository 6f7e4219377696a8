//! Which nodes may leave external load balancers without cutting a Service off.

use std::collections::HashMap;

use super::Drain;
use crate::model::cluster::{ClusterIndex, Node};

pub struct LoadBalancers<'a> {
    /// False where no other node could take the traffic, or the Services are unknown.
    may_exclude: bool,
    /// The selected nodes that are the last to serve a Service, with that Service.
    pub last: HashMap<&'a str, String>,
}

impl<'a> LoadBalancers<'a> {
    pub fn new(index: &'a ClusterIndex, drain: &Drain) -> Self {
        let (services, scope) = (&drain.surroundings.local_services, &drain.scope);
        let stays = |node: &Node| node.is_ready() && !node.is_excluded() && !scope.has(node);
        let mut last = HashMap::new();
        for service in services.all().into_iter().flat_map(|all| all.iter()) {
            let serving = service.pods(index).filter(|pod| index.is_serving(pod));
            let nodes: Vec<_> = serving.filter_map(|pod| index.node_of(pod)).collect();
            if !nodes.iter().any(|node| stays(node)) {
                let name = format!("{}/{}", service.namespace(), service.key.name);
                let selected = nodes.into_iter().filter(|node| scope.has(node));
                last.extend(selected.map(|node| (node.name(), name.clone())));
            }
        }
        let may_exclude = services.all().is_some() && index.nodes.values().any(|node| stays(node));
        Self { may_exclude, last }
    }

    pub fn can_lose(&self, node: &Node) -> bool {
        self.may_exclude && !self.last.contains_key(node.name())
    }
}
