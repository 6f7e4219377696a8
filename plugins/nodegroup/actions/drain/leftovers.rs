//! The detached pods and the placeholders that an unfinished drain leaves.

use teardown::Step;
use teardown::cluster::Cluster;
use teardown::plan::{Subject, Verb};
use teardown::run::actions::Issue;

use super::{detach, placeholder};
use crate::model::{ClusterIndex, Scope};
use crate::survey::cluster::for_undoing;

pub fn steps(index: &ClusterIndex, scope: &Scope) -> Vec<Step> {
    let pods =
        index.nodes.values().filter(|node| scope.has(node)).flat_map(|node| index.pods_on(node));
    let detached = pods.filter(|pod| pod.is_detached() && !pod.is_terminating());
    let placeholders = index.pods_in(placeholder::NAMESPACE).filter(|pod| {
        placeholder::node_of(pod)
            .and_then(|name| index.nodes.get(name))
            .is_some_and(|it| scope.has(it))
    });
    let put_back = detached.map(|pod| detach::put_back(pod));
    put_back.chain(placeholders.map(|pod| placeholder::remove(pod))).collect()
}

/// For a drain that has failed or been stopped. It reads afresh, as its watches may be behind.
pub fn clean_up(subject: Subject, scope: Scope) -> Step {
    let find = move |cluster: Cluster| {
        let scope = scope.clone();
        async move { Ok(steps(&for_undoing(&cluster).await?.index, &scope)) }
    };
    let reason = "after a failure, that no pod stays detached";
    Step::new(Verb::CHECK, subject, reason, Issue::found_by(find))
}
