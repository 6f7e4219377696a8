//! What the add-on made at run time, and would break the cluster by leaving.

use itertools::Itertools;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::coordination::v1::Lease;
use kube::core::SelectorExt;
use teardown::kubectl::Kubectl;
use teardown::object::{Key, Object, Owner};

use super::{Draft, Verdicts};
use crate::model::cleanup::original_of;
use crate::model::{Origin, selector_of, webhooks};
use crate::plan::protection;

/// Pods whose workload, or whose cleanup helper, an earlier attempt deleted.
pub fn orphaned_pods(draft: &Draft) -> Verdicts {
    let add_on = draft.add_on;
    let absent = add_on.absent.iter().into_group_map_by(|workload| Key::of(workload));
    let is_our_helper =
        |uid| add_on.facts.cleanups.iter().any(|progress| progress.uid.as_str() == uid);
    let mut verdicts = Verdicts::default();
    for (pod, _) in add_on.pods() {
        let top = draft.inventory.top(pod);
        let Some(owner) = top.beyond else { continue };
        if original_of(&pod.meta).is_some_and(is_our_helper) && !draft.is_own(top.object) {
            verdicts.remove(top.object, Origin::Inferred, "left by a cleanup helper");
        }
        for workload in absent.get(&lost_workload(draft, pod, owner)).into_iter().flatten() {
            if selector_of(workload).is_some_and(|selector| selector.matches(&pod.meta.labels)) {
                verdicts.remove(top.object, Origin::Inferred, format!("left by {workload}"));
            }
        }
    }
    verdicts
}

/// The workload behind `owner`, which is the last that is known of those above `pod`.
fn lost_workload(draft: &Draft, pod: &Object, owner: &Owner) -> Key {
    // The Deployment controller names a ReplicaSet DEPLOYMENT-HASH.
    if owner.is::<ReplicaSet>()
        && draft.inventory.is_gone(owner, pod)
        && let Some(hash) = pod.meta.label("pod-template-hash")
        && let Some(name) = owner.name.strip_suffix(&format!("-{hash}"))
    {
        return Key::named::<Deployment>(pod.namespace(), name);
    }
    Key::new(owner.group(), &owner.kind, pod.namespace(), &owner.name)
}

pub fn leases(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    for lease in draft.inventory.seen::<Lease>() {
        if let Some(reason) = draft.evidence.reason_for(lease) {
            verdicts.remove(lease, Origin::Found, reason);
        }
    }
    verdicts
}

/// Webhook configurations and APIServices that call the add-on's Services. One that calls others
/// too gets no verdict, and loses only those entries.
pub fn webhooks(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    let services = &draft.evidence.services;
    for webhook in webhooks::among(draft.inventory).filter(|webhook| !draft.is_member(webhook)) {
        let Some(service) = webhooks::calls(webhook, services).into_iter().next() else { continue };
        if draft.stays(webhook) {
            let message = format!(
                "{webhook} stays and calls {service}, so the requests that it covers may fail"
            );
            verdicts.warn(message, Kubectl::on("edit", webhook));
        } else if webhooks::calls_only(webhook, services) {
            verdicts.remove(webhook, Origin::Inferred, format!("calls {service}"));
        } else if let Some(reason) = protection::claim_on(webhook, draft.add_on) {
            verdicts.spare(webhook, reason);
        }
    }
    verdicts
}
