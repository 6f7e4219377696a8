//! What a run did, in terms that are the same on any cluster prepared the same way.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde_json::Value;

use crate::support::Cluster;
use crate::support::api::Api;
use crate::support::objects::{name_of, uid_of};

pub type Facts = BTreeSet<String>;

/// Controllers make these under names of their own choosing, and at their own pace.
const DERIVED: [&str; 11] = [
    "Pod",
    "ReplicaSet",
    "ControllerRevision",
    "Endpoints",
    "EndpointSlice",
    "IPAddress",
    "Lease",
    "NodeClaim",
    "Machine",
    "MachineSet",
    "ExampleMachine",
];

pub struct Before {
    objects: Facts,
    /// The family of each pod, by UID.
    pods: BTreeMap<String, String>,
}

impl Before {
    pub fn note(api: &Api) -> Self {
        Self { objects: objects(api), pods: pods(api) }
    }

    pub fn changes(&self, api: &Api) -> Facts {
        let (objects, pods) = (objects(api), pods(api));
        let gone = self.objects.difference(&objects).map(|object| format!("gone: {object}"));
        let new = objects.difference(&self.objects).map(|object| format!("new: {object}"));
        let pods_gone = self
            .pods
            .iter()
            .filter(|(uid, _)| !pods.contains_key(*uid))
            .counts_by(|(_, family)| family);
        let pods_gone =
            pods_gone.into_iter().map(|(family, count)| format!("gone: {count} pods of {family}"));
        let cordoned =
            api.list("Node").into_iter().filter(|node| node["spec"]["unschedulable"] == true);
        gone.chain(new)
            .chain(pods_gone)
            .chain(cordoned.map(|node| format!("cordoned: {}", name_of(&node))))
            .collect()
    }
}

fn objects(api: &Api) -> Facts {
    let is_derived = |object: &String| {
        object.split([' ', '.']).next().is_some_and(|kind| DERIVED.contains(&kind))
    };
    api.inventory().into_iter().filter(|object| !is_derived(object)).collect()
}

fn pods(api: &Api) -> BTreeMap<String, String> {
    let family = |pod: &Value| first_word(name_of(pod)).to_owned();
    api.list_everywhere("Pod").iter().map(|pod| (uid_of(pod).into(), family(pod))).collect()
}

fn first_word(name: &str) -> &str {
    name.split('-').next().unwrap_or(name)
}

/// The objects that the test's users changed, a pod or a machine by its family. Every removal must be pinned by UID.
pub fn written(cluster: &Cluster) -> Facts {
    let objects = cluster.writes().into_iter().map(|write| {
        let options = if write.subresource == "eviction" {
            &write.body["deleteOptions"]
        } else {
            &write.body
        };
        let removes = write.verb.starts_with("delete") || write.subresource == "eviction";
        assert!(!removes || options["preconditions"]["uid"].is_string(), "{write} is not pinned");
        let name = if ["pods", "nodeclaims", "machines"].contains(&&*write.resource) {
            first_word(&write.name)
        } else {
            &write.name
        };
        format!("{} {}/{name}", write.resource, write.namespace)
    });
    objects.collect()
}
