//! Flux's kustomize-controller. The kinds of source that it watches are empty.

use super::{install_definitions, spawn};
use crate::support::api::Api;
use crate::support::home::Home;
use crate::support::objects::crd;
use crate::support::process::Process;

/// It runs until this is dropped.
pub struct Flux {
    _process: Process,
    _home: Home,
}

pub fn start(api: &Api) -> Flux {
    install_definitions(api, "flux", "config/crd/bases");
    let sources = [
        ("GitRepository", "gitrepositories"),
        ("OCIRepository", "ocirepositories"),
        ("Bucket", "buckets"),
    ];
    for (kind, plural) in sources {
        let source = crd("source.toolkit.fluxcd.io/v1", kind).set("/spec/names/plural", plural);
        api.install(source.set("/metadata/name", format!("{plural}.source.toolkit.fluxcd.io")));
    }
    let home = Home::new();
    let process = spawn("flux", api, &home, |it| it.args(["--metrics-addr=0", "--health-addr=0"]));
    Flux { _process: process, _home: home }
}
