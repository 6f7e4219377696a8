//! What a custom resource says that its controller has made for it, and so may delete with it.

use serde_json::Value;
use teardown::object::Object;

/// Where Crossplane, ACK and Config Connector name a cloud's resource.
const EXTERNAL: [&str; 5] = [
    "/status/ackResourceMetadata/arn",
    "/status/atProvider/arn",
    "/status/atProvider/id",
    "/status/selfLink",
    "/metadata/annotations/crossplane.io~1external-name",
];
/// Where Flux, Argo CD and Crossplane list objects.
const LISTS: [&str; 4] = [
    "/status/inventory/entries",
    "/status/resources",
    "/spec/resourceRefs",
    "/spec/crossplane/resourceRefs",
];

#[derive(Default)]
pub struct Managed {
    /// Outside the cluster.
    pub external: Option<String>,
    pub objects: Vec<String>,
}

impl Managed {
    pub fn by(resource: &Object) -> Self {
        let whole = resource.parse::<Value>().unwrap_or_default();
        if whole["spec"]["deletionPolicy"] == "Orphan" || whole["spec"]["prune"] == false {
            return Self::default();
        }
        let lists = LISTS.iter().filter_map(|pointer| whole.pointer(pointer)?.as_array());
        let name = |entry: &Value| match entry["id"].as_str() {
            Some(id) => Some(id.to_owned()),
            None => Some(format!("{} {}", entry["kind"].as_str()?, entry["name"].as_str()?)),
        };
        Self {
            external: EXTERNAL.iter().find_map(|it| Some(whole.pointer(it)?.as_str()?.to_owned())),
            objects: lists.flatten().filter_map(name).collect(),
        }
    }
}
