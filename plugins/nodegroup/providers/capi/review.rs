//! What stands in the way of a change to a group of Cluster API's.

use std::collections::HashSet;

use anyhow::Result;
use itertools::Itertools;
use teardown::error::Notice;
use teardown::kubectl::Kubectl;
use teardown::object::Object;
use teardown::text;

use super::state::{CapiObjects, DELETE_MARK, POOL, Spec, bounds, is_marked, member};
use crate::model::{Intent, Member, Resize};

const PAUSED: &str = "cluster.x-k8s.io/paused";
const TOPOLOGY: &str = "topology.cluster.x-k8s.io/owned";
const MANAGED_BY: &str = "cluster.x-k8s.io/replicas-managed-by";
/// Pools of these kinds hand their size to a cloud's group, which picks its own victims.
const IGNORE_DELETE_MARK: [&str; 3] = ["AWS", "GCP", "AzureManaged"];

/// `flags` point kubectl at the management cluster.
pub fn blockers(group: &CapiObjects, intent: Intent, flags: &str) -> Result<Vec<Notice>> {
    let owner = group.owner.as_deref().filter(|owner| !owner.meta.is_terminating());
    let Some(owner) = owner else { return Ok(Vec::new()) };
    let mut blockers = match intent {
        Intent::StopLaunches | Intent::ResumeLaunches => return Ok(Vec::new()),
        // Those that are leaving already are only awaited.
        Intent::Terminate { members, .. } if members.iter().all(|member| member.leaving) => {
            return Ok(Vec::new());
        }
        Intent::Terminate { members, shrink } => choice(group, members, shrink, flags)?,
        Intent::Surge { members } => marks(group, members, flags)?,
        Intent::Resize(resize) => Vec::from_iter(limits(group, resize)?),
        Intent::Delete { .. } => Vec::new(),
    };
    blockers.extend(pauses(group, owner, intent)?);
    blockers.extend(rollout(group, owner, intent)?);
    blockers.extend(other_owner(owner, intent)?);
    Ok(blockers)
}

pub fn paused(object: &Object) -> Notice {
    Notice::new(format!("{object} is paused, so nothing would act on the change"))
        .hint("resume it first")
}

/// A MachineDeployment's `spec.paused` is not among them: it holds back only rollouts.
fn pauses(group: &CapiObjects, owner: &Object, intent: Intent) -> Result<Option<Notice>> {
    let going = match intent {
        Intent::Delete { .. } => group.machines.iter().collect(),
        Intent::Terminate { members, .. } | Intent::Surge { members } => {
            group.machines_of(members)?
        }
        _ => Vec::new(),
    };
    let mut objects = [owner].into_iter().chain(going.into_iter().map(|machine| &**machine));
    Ok(objects.find(|object| object.meta.annotation(PAUSED).is_some()).map(paused))
}

/// The Machines tell. The deployment's count of those that are up to date lags after any change.
fn rollout(group: &CapiObjects, owner: &Object, intent: Intent) -> Result<Option<Notice>> {
    let live = group.machines.iter().filter(|machine| !machine.meta.is_terminating());
    let live: Vec<_> = live
        .map(|it| anyhow::Ok((it.meta.owner().map(|set| &set.uid), member(it)?)))
        .try_collect()?;
    let outdated = live.iter().filter(|(_, member)| member.outdated == Some(true)).collect_vec();
    if *group.kind == POOL || (outdated.is_empty() && live.iter().map(|(set, _)| set).all_equal()) {
        return Ok(None);
    }
    let spec = owner.spec::<Spec>()?;
    if !spec.rolls_on_delete() {
        let why =
            format!("a rollout of {owner} is under way, which removes Machines of its own choice");
        return Ok(Some(Notice::new(why).hint("wait until it has finished, or roll it back")));
    }
    // Deleting Machines is how this one rolls out. But a lower count comes out of its oldest MachineSet.
    let is_in_oldest = |going: &Member| going.leaving || going.outdated == Some(true);
    let is_exact = match intent {
        Intent::Surge { members } | Intent::Terminate { members, shrink: true } => {
            outdated.iter().map(|(set, _)| set).all_equal() && members.iter().all(is_in_oldest)
        }
        Intent::Resize(resize) => resize.target.is_none() || resize.target >= spec.replicas,
        _ => true,
    };
    let why = format!(
        "{owner} has Machines of several templates, so a lower count might remove one that is not drained"
    );
    let hint = "roll --outdated and remove-node --replace work on it; for anything else, finish its rollout or roll the template back";
    Ok((!is_exact).then(|| Notice::new(why).hint(hint)))
}

fn other_owner(owner: &Object, intent: Intent) -> Result<Option<Notice>> {
    let (sets_count, sets_more) = match intent {
        Intent::Resize(resize) => (resize.target.is_some(), resize.sets_limits()),
        Intent::Terminate { shrink, .. } => (shrink, false),
        Intent::Surge { .. } => (true, false),
        _ => (false, true),
    };
    // A topology leaves the count open for the autoscaler.
    let autoscaled = bounds(owner)?.iter().all(Option::is_some);
    if owner.meta.label(TOPOLOGY).is_some() && (sets_more || sets_count && !autoscaled) {
        let why = format!("{owner} belongs to its Cluster's topology, which would undo the change");
        let hint = "change spec.topology.workers of the Cluster instead";
        return Ok(Some(Notice::new(why).hint(hint)));
    }
    if sets_count && let Some(by) = owner.meta.annotation(MANAGED_BY).filter(|by| *by != "false") {
        let why =
            format!("something else owns the replica count of {owner} ({MANAGED_BY}: {by:?})");
        return Ok(Some(Notice::new(why).hint("change the size there")));
    }
    Ok(None)
}

fn limits(group: &CapiObjects, resize: Resize) -> Result<Option<Notice>> {
    let owner = &group.owner()?;
    if resize.min.is_some() == resize.max.is_some() || bounds(owner)?[1].is_some() {
        return Ok(None);
    }
    let why = format!("{owner} has no limits yet, and the autoscaler needs both");
    let hint = "give both --nodes-min and --nodes-max, or set its autoscaler annotations";
    Ok(Some(Notice::new(why).hint(hint)))
}

/// Whether exactly `going` would go.
fn choice(group: &CapiObjects, going: &[Member], shrink: bool, flags: &str) -> Result<Vec<Notice>> {
    let (owner, state) = (group.owner()?, group.state()?.unwrap_or_default());
    if !shrink {
        return Ok(Vec::from_iter(lack_of_choice(group, going, false)?));
    }
    if state.staying().all(|member| going.iter().any(|it| it.id == member.id)) {
        return Ok(Vec::new());
    }
    let mut blockers = marks(group, going, flags)?;
    let (machines, target) = (state.staying().count(), owner.spec::<Spec>()?.replicas.unwrap_or(1));
    if machines != target {
        let why =
            format!("{owner} has {} for a size of {target}", text::count(machines, "Machine"));
        blockers.push(Notice::new(why).hint("wait until it has settled"));
    }
    Ok(blockers)
}

fn lack_of_choice(group: &CapiObjects, going: &[Member], by_marks: bool) -> Result<Option<Notice>> {
    let owner = group.owner()?;
    let kind = &owner.to_value()?["spec"]["template"]["spec"]["infrastructureRef"]["kind"];
    let infrastructure = kind.as_str().unwrap_or_default();
    let ignores_marks = *group.kind == POOL
        && IGNORE_DELETE_MARK.iter().any(|kind| infrastructure.starts_with(kind));
    let due = going.iter().filter(|member| !member.leaving).cloned().collect_vec();
    let is_lacking = group.machines_of(&due)?.len() < due.len() || by_marks && ignores_marks;
    let why = format!("{owner} offers no choice of machines, so one that is not drained might go");
    Ok(is_lacking.then(|| Notice::new(why).hint("it can grow, shrink to 0 or be deleted")))
}

/// Whether marking `going` would single them out.
fn marks(group: &CapiObjects, going: &[Member], flags: &str) -> Result<Vec<Notice>> {
    if let Some(blocker) = lack_of_choice(group, going, true)? {
        return Ok(vec![blocker]);
    }
    let (state, mut blockers) = (group.state()?.unwrap_or_default(), Vec::new());
    let chosen: HashSet<_> = going.iter().map(|member| &member.id).collect();
    let spared: HashSet<_> =
        state.staying().map(|it| &it.id).filter(|id| !chosen.contains(id)).collect();
    for machine in group.machines.iter().filter(|machine| is_marked(machine)) {
        if spared.contains(&member(machine)?.id) {
            let unmark = Kubectl::on("annotate", machine).args([format!("{DELETE_MARK}-")]);
            let unmark = unmark.connecting_with(flags);
            let why = format!("{machine} is marked for deletion too, and might go instead");
            let hint = format!("remove it as well, or in the management cluster: {unmark}");
            blockers.push(Notice::new(why).hint(hint));
        }
    }
    Ok(blockers)
}
