//! What the add-on made at run time, and would break the cluster by leaving.

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Service;
use kube::core::SelectorExt;
use teardown::object::{Owner, Resource};

use super::Draft;
use crate::guards;
use crate::model::{Key, callers, selector_of};
use crate::survey::{Candidate, Origin};

/// Pods whose workload an earlier attempt deleted.
pub fn survivors(draft: &mut Draft) -> Result<()> {
    for workload in &draft.snapshot.absent {
        let Some(selector) = selector_of(workload) else { continue };
        // Where ReplicaSets were listed, one that is named and not there has gone.
        let sets_are_known =
            draft.world.covers(&Resource::of::<ReplicaSet>(), workload.namespace());
        let was_its = |owner: &Owner| {
            (owner.kind == workload.resource.kind && owner.name == workload.name())
                || (sets_are_known
                    && owner.is::<ReplicaSet>()
                    && owner.name.starts_with(workload.name()))
        };
        for (pod, _) in
            draft.world.pods().filter(|(pod, _)| pod.namespace() == workload.namespace())
        {
            let top = draft.owners.top(pod);
            if top.beyond.is_some_and(was_its) && selector.matches(&pod.meta.labels) {
                draft.add(Candidate::new(
                    top.object,
                    Origin::Matched,
                    format!("left by {workload}"),
                ));
            }
        }
    }
    Ok(())
}

pub fn leases(draft: &mut Draft) -> Result<()> {
    draft.going().values().for_each(|object| draft.signature.learn_going(object));
    for lease in draft.world.every::<Lease>() {
        if let Some(pod) = draft.signature.holder_of(lease) {
            draft.add(Candidate::new(lease, Origin::Found, held_by(&pod)));
        }
    }
    Ok(())
}

pub fn held_by(pod: &str) -> String {
    format!("held by its pod {pod}")
}

/// Webhook configurations and APIServices that point at the add-on's Services.
pub fn callers(draft: &mut Draft) -> Result<()> {
    let (going, world) = (draft.going(), draft.world);
    let absent = draft.snapshot.absent.iter().filter(|object| object.is::<Service>());
    going.values().map(|it| &**it).chain(absent).for_each(|it| draft.signature.learn_going(it));
    let is_going = |service: &Key| world.get(service).is_none_or(|it| going.contains_key(it.uid()));
    draft.signature.services.retain(is_going);

    for caller in world.all().filter(|object| callers::is_caller(object)) {
        let backends = callers::backends(caller)?;
        let ours = backends.iter().flatten().filter(|it| draft.signature.services.contains(it));
        let ours = ours.cloned().collect_vec();
        let Some(service) = ours.first().filter(|_| !draft.is_member(caller)) else { continue };
        if ours.len() == backends.len() {
            draft.add(Candidate::new(caller, Origin::Matched, format!("calls {service}")));
        } else if let Some(reason) = guards::protection(draft, caller) {
            draft.keep(caller, reason);
        } else if !draft.is_kept(caller) {
            draft.trimmed.push(caller.clone());
        }
        if draft.is_kept(caller) {
            draft.warn(
                format!(
                    "{caller} stays and calls {service}, so the requests that it covers may fail"
                ),
                format!("kubectl edit {}", caller.kubectl_args()),
            );
        }
    }
    Ok(())
}
