//! Which group a node says that it is in.

use super::GroupId;
use crate::model::cluster::Node;

/// Each platform and the key that names a node's group there. The first that a node has counts:
/// Karpenter's nodes often copy another platform's label, and eksctl's managed nodes have two.
const WELL_KNOWN: [(&str, &str); 17] = [
    ("karpenter", "karpenter.sh/nodepool"),
    ("karpenter", "karpenter.sh/provisioner-name"),
    ("eks", "eks.amazonaws.com/nodegroup"),
    ("eksctl", "alpha.eksctl.io/nodegroup-name"),
    ("gke", "cloud.google.com/gke-nodepool"),
    ("aks", "kubernetes.azure.com/agentpool"),
    ("aks", "agentpool"),
    ("kops", "kops.k8s.io/instancegroup"),
    ("digitalocean", "doks.digitalocean.com/node-pool"),
    ("digitalocean", "doks.digitalocean.com/node-pool-id"),
    ("linode", "lke.linode.com/pool-id"),
    ("hetzner", "hcloud/node-group"),
    ("civo", "kubernetes.civo.com/civo-node-pool"),
    ("magnum", "magnum.openstack.org/nodegroup"),
    ("scaleway", "k8s.scaleway.com/pool"),
    ("coreweave", "compute.coreweave.com/node-pool"),
    ("oci", OCI_ANNOTATION),
];

const OCI_ANNOTATION: &str = "oci.oraclecloud.com/node-pool-id";

/// `custom` is `--group-label`, which replaces the well-known keys.
pub fn group_of(node: &Node, custom: Option<&str>) -> Option<GroupId> {
    let meta = &node.object.meta;
    let read = |(provider, key): (&str, &str)| {
        let name = if key == OCI_ANNOTATION { meta.annotation(key) } else { meta.label(key) };
        name.filter(|name| !name.is_empty()).map(|name| GroupId::new(provider, name))
    };
    match custom {
        Some(key) => read(("label", key)),
        None => WELL_KNOWN.into_iter().find_map(read),
    }
}
