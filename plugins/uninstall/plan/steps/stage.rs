//! When each member's turn comes.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Namespace, PersistentVolumeClaim, ServiceSpec};
use teardown::object::{Crd, Key, Object, Uid};

use super::own_rights;
use crate::model::{Candidate, Origin, PodSummary, finalizers, is_workload, webhooks};
use crate::plan::cleanup::Cleanup;
use crate::plan::draft::Draft;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// A webhook with nothing behind it, which would refuse the other steps.
    DeadWebhook,
    /// The custom resource that sets off an operator's cleanup, which may need the others.
    Trigger,
    /// A custom resource, or a workload whose claim one may be waiting for.
    CustomResource,
    /// Anything else that needs a controller to let it go.
    Finalized,
    Webhook,
    Workload,
    /// Other pods need the network's agent in order to stop.
    Network,
    /// A GitOps tool's custom resource, which must not go while its controller can see that.
    Disarmed,
    Lease,
    /// What the pods used, and whatever else there is.
    Support,
    /// What a source's own steps may still use once the workloads have gone.
    Late,
    Namespace,
    /// The namespace that holds the add-on's records.
    LastNamespace,
    OwnRights,
}

pub type Stages<'a> = BTreeMap<Stage, Vec<&'a Arc<Object>>>;

/// Leaves out the members that go by other steps: their owner's, the node cleanup's, or a source's.
pub fn assign<'a>(draft: &'a Draft, cleanup: &Cleanup, by_source: &[Key]) -> Stages<'a> {
    let (last, early) = (own_rights::members(draft), early_workloads(draft));
    let mut stages = Stages::new();
    for member in draft.removals() {
        let object = &member.object;
        let is_sources = member.origin == Origin::Hook && by_source.contains(&Key::of(object));
        let stage = if member.origin == Origin::Orphaned || cleanup.removes(object) || is_sources {
            continue;
        } else if cleanup.operator.triggers.iter().any(|trigger| trigger.uid() == object.uid()) {
            Stage::Trigger
        } else if last.contains(object.uid()) {
            Stage::OwnRights
        } else if early.contains(object.uid()) {
            Stage::CustomResource
        } else {
            stage_of(draft, member)
        };
        stages.entry(stage).or_default().push(object);
    }
    stages.values_mut().for_each(|members| members.sort_by_cached_key(|member| Key::of(member)));
    stages
}

fn stage_of(draft: &Draft, Candidate { object, origin, .. }: &Candidate) -> Stage {
    let is_held = finalizers::has_custom(object);
    if object.is::<Namespace>() {
        let has_records =
            draft.add_on.records().iter().any(|record| record.namespace() == Some(object.name()));
        let has_records = has_records || draft.add_on.shared_namespaces.contains(object.name());
        if has_records { Stage::LastNamespace } else { Stage::Namespace }
    } else if webhooks::is_webhook(object) {
        stage_of_webhook(draft, object)
    } else if object.resource.is_custom() && is_deployers(draft, object) {
        Stage::Disarmed
    } else if draft.evidence.owns_kind_of(object) || (is_held && object.resource.is_custom()) {
        Stage::CustomResource
    } else if (is_held && !object.is::<Crd>()) || needs_own_driver(draft, object) {
        Stage::Finalized
    } else if is_workload(object) {
        let is_network = draft.profile.pods_of(object).is_some_and(PodSummary::is_network);
        if is_network { Stage::Network } else { Stage::Workload }
    } else if *origin == Origin::Hook {
        Stage::Late
    } else if *origin == Origin::Found && object.is::<Lease>() {
        Stage::Lease
    } else {
        Stage::Support
    }
}

fn is_deployers(draft: &Draft, object: &Object) -> bool {
    let mut kinds = draft.profile.deployers.iter().flat_map(|deployer| &deployer.kinds);
    kinds.any(|kind| kind.is_of(object))
        || object.meta.finalizers.iter().any(|it| draft.profile.prunes(it))
}

/// A claim whose disk only the add-on can delete. One that its controller mounts has to wait for that.
fn needs_own_driver(draft: &Draft, claim: &Object) -> bool {
    let mut volumes = draft.profile.volumes.get(&Key::of(claim)).into_iter().flatten();
    let mut users = draft.profile.users.get(&Key::of(claim)).into_iter().flatten();
    volumes.any(|volume| draft.evidence.owns_driver(&volume.driver)) && {
        let early = early_workloads(draft);
        users.all(|user| early.contains(draft.inventory.top(user).object.uid()))
    }
}

pub fn stage_of_webhook(draft: &Draft, webhook: &Object) -> Stage {
    let ours = webhooks::calls(webhook, &draft.evidence.services);
    let is_dead = !ours.is_empty() && !ours.iter().any(|service| may_answer(draft, service));
    if is_dead { Stage::DeadWebhook } else { Stage::Webhook }
}

fn may_answer(draft: &Draft, service: &Key) -> bool {
    let Some(live) = draft.inventory.get(service) else { return false };
    let selector =
        live.spec::<ServiceSpec>().ok().and_then(|spec| spec.selector).unwrap_or_default();
    let selects = |pod: &Object| {
        pod.namespace() == live.namespace()
            && selector.iter().all(|(key, value)| pod.meta.label(key) == Some(value))
    };
    selector.is_empty()
        || !draft.add_on.sees_pods(live.namespace())
        || draft.add_on.pods().any(|(pod, state)| state.running && selects(pod))
}

/// A claim outlasts the pods that mount it, and its owner's finalizer may be waiting for it.
/// The controller never goes early, whatever it mounts.
fn early_workloads<'a>(draft: &'a Draft) -> HashSet<&'a Uid> {
    let claims: HashSet<_> =
        draft.going_of::<PersistentVolumeClaim>().map(|claim| Key::of(claim)).collect();
    let lasting = draft.removals().filter(|member| member.origin != Origin::Hook);
    let (mounting, others): (Vec<_>, Vec<_>) = lasting
        .filter_map(|member| Some((member.object.uid(), draft.profile.pods_of(&member.object)?)))
        .partition(|(_, pods)| pods.uses.iter().any(|used| claims.contains(used)));
    let operators = &draft.profile.operators;
    let is_controller = |pods: &PodSummary| {
        if operators.is_empty() { others.is_empty() } else { operators.contains(&pods.account) }
    };
    mounting.into_iter().filter(|(_, pods)| !is_controller(pods)).map(|(uid, _)| uid).collect()
}
