//! Finds out where this process runs.

use std::{env, fs};

use teardown::cluster::config::inside_pod;

use crate::model::Host;

pub fn find() -> Host {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let file = |path| fs::read_to_string(path).ok().map(|text| text.trim().to_owned());
    let name = variable("POD_NAME").or(variable("HOSTNAME"));
    Host {
        name: name.unwrap_or_else(|| gethostname::gethostname().to_string_lossy().into()),
        in_pod: inside_pod(),
        node: if inside_pod() { variable("NODE_NAME") } else { None },
        namespace: variable("POD_NAMESPACE")
            .or_else(|| file("/var/run/secrets/kubernetes.io/serviceaccount/namespace")),
    }
}
