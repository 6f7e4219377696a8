//! Where this process runs.

use super::{ClusterIndex, Node};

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
    pub fn is_on(&self, node: &Node, index: &ClusterIndex) -> bool {
        let mut pods = index.pods_on(node).filter(|pod| self.in_pod && pod.name() == self.name);
        node.name() == self.node.as_ref().unwrap_or(&self.name)
            || pods.any(|pod| self.namespace.as_ref().is_none_or(|own| own == pod.namespace()))
    }
}
