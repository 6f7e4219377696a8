//! What the add-on made at run time, and would break the cluster by leaving.

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Service;
use kube::core::SelectorExt;
use teardown::object::{Object, Owner, Resource};

use super::Draft;
use crate::guards;
use crate::model::{Key, callers, selector_of};
use crate::survey::{Candidate, Origin};

/// Pods whose workload an earlier attempt deleted.
pub fn survivors(draft: &mut Draft) -> Result<()> {
    let orphans = draft.world.pods().filter_map(|(pod, _)| {
        let top = draft.owners.top(pod);
        Some((lost_workload(draft, pod, top.beyond?)?, (pod, top.object)))
    });
    let orphans = orphans.into_group_map();
    for workload in &draft.snapshot.absent {
        let Some(pods) = orphans.get(&Key::of(workload)) else { continue };
        let Some(selector) = selector_of(workload) else { continue };
        for (_, top) in pods.iter().filter(|(pod, _)| selector.matches(&pod.meta.labels)) {
            draft.add(Candidate::new(top, Origin::Matched, format!("left by {workload}")));
        }
    }
    Ok(())
}

/// The workload behind `owner`, which is the last that is known of those above `pod`.
fn lost_workload(draft: &Draft, pod: &Object, owner: &Owner) -> Option<Key> {
    // Where ReplicaSets were listed, one that is named and not there has gone.
    let is_lost_set = owner.is::<ReplicaSet>()
        && draft.world.covers(&Resource::of::<ReplicaSet>(), pod.namespace());
    match pod.meta.label("pod-template-hash").filter(|_| is_lost_set) {
        Some(hash) => {
            let name = owner.name.strip_suffix(hash)?.strip_suffix('-')?;
            Some(Key::named::<Deployment>(pod.namespace(), name))
        }
        None => Some(Key::new(owner.group(), &owner.kind, pod.namespace(), &owner.name)),
    }
}

pub fn leases(draft: &mut Draft) -> Result<()> {
    draft.going().values().for_each(|object| draft.signature.learn_going(object));
    for lease in draft.world.every::<Lease>() {
        if let Some(reason) = draft.signature.reason_for(lease) {
            draft.add(Candidate::new(lease, Origin::Found, reason));
        }
    }
    Ok(())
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
