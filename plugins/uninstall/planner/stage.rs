//! When each member's turn comes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Namespace, PersistentVolumeClaim, Pod, ServiceSpec};
use teardown::object::{Object, Resource, Uid};

use super::{Draft, helm_steps, own_rights};
use crate::model::{
    Crd, Footprint, Key, callers, finalizers, is_custom, is_disposable, is_workload,
};
use crate::survey::{Candidate, Origin};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stage {
    /// A webhook with nothing behind it, which would refuse the other steps.
    DeadCaller,
    /// The custom resource that sets off an operator's cleanup, which may need the others.
    Trigger,
    /// A custom resource, or a workload whose claim one may be waiting for.
    Instance,
    /// Anything else that needs a controller to let it go.
    Finalized,
    Caller,
    Workload,
    /// Other pods need the network's agent in order to stop.
    Network,
    Lease,
    /// What the pods used, and whatever else there is.
    Support,
    /// A post-delete hook may rely on what earlier hooks left.
    HookLeftover,
    Namespace,
    /// The namespace that the release's record is in.
    Home,
    OwnRights,
}

pub type Stages<'a> = HashMap<Stage, Vec<&'a Candidate>>;

/// Leaves out members that another step sees to: followers of an owner, hooks that will run, and
/// components of the node cleanup.
pub fn assign<'a>(draft: &'a Draft) -> Result<Stages<'a>> {
    let followers: HashSet<_> = draft.orphaning.values().flatten().map(|it| it.uid()).collect();
    let hooks = helm_steps::keys_of_due_hooks(draft);
    let (last, early) = (own_rights::members(draft), early_workloads(draft));
    let mut stages = Stages::new();
    for member in draft.members() {
        let object = &member.object;
        let stage = match member.origin {
            _ if followers.contains(object.uid()) || draft.cleanup.sees_to(object) => continue,
            _ if draft.cleanup.operator.triggers().iter().any(|it| it.uid() == object.uid()) => {
                Stage::Trigger
            }
            Origin::Hook if hooks.contains(&Key::of(object)) && is_disposable(&object.resource) => {
                continue;
            }
            _ if last.contains(object.uid()) => Stage::OwnRights,
            _ if early.contains(object.uid()) => Stage::Instance,
            _ => stage_of(draft, member)?,
        };
        stages.entry(stage).or_default().push(member);
    }
    Ok(stages)
}

fn stage_of(draft: &Draft, member: &Candidate) -> Result<Stage> {
    let object = &member.object;
    let is_held = finalizers::custom(object).next().is_some();
    Ok(if object.is::<Namespace>() {
        let is_home = draft.snapshot.release.is_some() && object.name() == draft.snapshot.namespace;
        if is_home { Stage::Home } else { Stage::Namespace }
    } else if callers::is_caller(object) {
        stage_of_caller(draft, object)?
    } else if draft.is_of_own_kind(object) || (is_held && is_custom(&object.resource)) {
        Stage::Instance
    } else if is_held && !object.is::<Crd>() {
        Stage::Finalized
    } else if member.origin == Origin::Hook && !is_workload(object) {
        Stage::HookLeftover
    } else if object.is::<Lease>() && member.origin == Origin::Found {
        Stage::Lease
    } else if is_workload(object) {
        let is_network = draft.footprint(object).is_some_and(|pods| pods.is_network());
        if is_network { Stage::Network } else { Stage::Workload }
    } else {
        Stage::Support
    })
}

pub fn stage_of_caller(draft: &Draft, caller: &Object) -> Result<Stage> {
    let backends = callers::backends(caller)?.into_iter().flatten();
    let ours = backends.filter(|service| draft.signature.services.contains(service)).collect_vec();
    let is_dead = !ours.is_empty() && !ours.iter().any(|service| may_answer(draft, service));
    Ok(if is_dead { Stage::DeadCaller } else { Stage::Caller })
}

fn may_answer(draft: &Draft, service: &Key) -> bool {
    let Some(live) = draft.world.get(service) else { return false };
    let selector = live.spec::<ServiceSpec>().ok().and_then(|spec| spec.selector);
    let Some(selector) = selector.filter(|selector| !selector.is_empty()) else { return true };
    let selects = |pod: &Object| {
        pod.namespace() == live.namespace()
            && selector.iter().all(|(key, value)| pod.meta.label(key) == Some(value))
    };
    !draft.world.covers(&Resource::of::<Pod>(), live.namespace())
        || draft.world.pods().any(|(pod, state)| state.running && selects(pod))
}

/// A claim outlasts the pods that mount it, and its owner's finalizer may be waiting for it.
/// The controller never goes early, whatever it mounts.
fn early_workloads(draft: &Draft) -> HashSet<Uid> {
    let going = draft.going();
    let claims = going.values().filter(|object| object.is::<PersistentVolumeClaim>());
    let claims: HashSet<_> = claims.map(|claim| Key::of(claim)).collect();
    let workloads = draft.members().filter(|it| it.origin != Origin::Hook).map(|it| &it.object);
    let workloads = workloads.filter(|_| !claims.is_empty());
    let (mounting, others): (Vec<(&Arc<Object>, _)>, Vec<_>) = workloads
        .filter_map(|workload| Some((workload, draft.footprint(workload)?)))
        .partition(|(_, pods)| pods.uses.iter().any(|used| claims.contains(used)));
    let operators = draft.operators();
    let is_controller = |pods: &Footprint| {
        if operators.is_empty() { others.is_empty() } else { operators.contains(&pods.account) }
    };
    let early = mounting.iter().filter(|(_, pods)| !is_controller(pods));
    early.map(|(workload, _)| workload.uid().clone()).collect()
}
