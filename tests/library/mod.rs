//! What all plugins share, tried through `kubectl tfclean`.

mod backup;
mod backup_keys;
mod credentials;
mod faults;
mod flow;
mod kubeconfig;
mod lock;
mod question;
mod restore;
mod rights;
mod under_faults;

use itertools::Itertools;

use crate::support::Cluster;
use crate::support::command::Command;
use crate::support::objects::Object;

/// Who listed pods, as whom, and where.
type Seen = (String, String);

/// Runs kubectl and the plugin with the same setup, and asserts that the server saw the same
/// user and namespace from both, or that both failed.
#[track_caller]
fn as_kubectl(cluster: &Cluster, setup: impl Fn(Command) -> Command) -> Option<Seen> {
    let [theirs, ours] = ["get pods", "tfclean list"].map(|arguments| {
        cluster.forget_requests();
        let output = setup(cluster.kubectl(arguments)).run();
        let list = cluster.requests().into_iter().find(|request| request.resource == "pods");
        let seen = list.filter(|_| output.code == 0).map(|list| {
            (
                [list.user]
                    .into_iter()
                    .chain(list.impersonated["username"].as_str().map(Into::into))
                    .join(" as "),
                list.namespace,
            )
        });
        assert_eq!(output.code == 0, seen.is_some(), "{output}");
        (seen, output)
    });
    assert_eq!(ours.0, theirs.0, "kubectl:\n{}\nthe plugin:\n{}", theirs.1, ours.1);
    ours.0
}

/// What [`as_kubectl`] returns for the test's own user and namespace.
fn usual(cluster: &Cluster) -> Option<Seen> {
    Some((cluster.admin().name.clone(), cluster.namespace().into()))
}

fn edit_kubeconfig(cluster: &Cluster, edit: impl FnOnce(Object) -> Object) {
    cluster.home().write("kubeconfig", edit(cluster.kubeconfig().into()).to_string());
}
