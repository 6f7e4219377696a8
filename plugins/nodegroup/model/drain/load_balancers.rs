//! Which nodes may leave external load balancers without cutting a Service off.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::ServiceSpec;
use kube::core::{Selector, SelectorExt};
use teardown::inventory::Seen;
use teardown::object::{Malformed, Object};

use super::Scope;
use crate::model::cluster::{ClusterIndex, Node};

/// A Service with `externalTrafficPolicy: Local`: only the nodes that run its pods can serve it.
pub struct LocalService {
    namespace: String,
    name: String,
    selector: Selector,
}

impl LocalService {
    pub fn of(object: Object) -> Result<Option<Self>, Malformed> {
        let spec: ServiceSpec = object.spec()?;
        let labels = spec.selector.unwrap_or_default();
        if spec.external_traffic_policy.as_deref() != Some("Local") || labels.is_empty() {
            return Ok(None);
        }
        Ok(Some(Self {
            namespace: object.meta.namespace.unwrap_or_default(),
            name: object.meta.name,
            selector: labels.into_iter().collect(),
        }))
    }
}

pub type LocalServices = Seen<Arc<[LocalService]>>;

pub struct LoadBalancers<'a> {
    /// False where no other node could take the traffic, or the Services are unknown.
    may_exclude: bool,
    /// The selected nodes that are the last to serve a Service, with that Service.
    pub last: HashMap<&'a str, String>,
}

impl<'a> LoadBalancers<'a> {
    pub fn new(index: &'a ClusterIndex, services: &LocalServices, scope: &Scope) -> Self {
        let stays = |node: &Node| node.is_ready() && !node.is_excluded() && !scope.has(node);
        let mut last = HashMap::new();
        for service in services.all().into_iter().flat_map(|all| all.iter()) {
            let pods = index.pods_in(&service.namespace);
            let pods = pods.filter(|pod| service.selector.matches(&pod.meta().labels));
            let serving = pods.filter(|pod| index.is_serving(pod));
            let nodes: Vec<_> = serving.filter_map(|pod| index.node_of(pod)).collect();
            if !nodes.iter().any(|node| stays(node)) {
                let name = format!("{}/{}", service.namespace, service.name);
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
