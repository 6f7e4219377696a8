//! Decides which components are cleaned, and by whom.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use serde_json::Value;
use teardown::error::Notice;
use teardown::object::{Object, Resource};

use super::helper::{self, Pause};
use super::operator::{self, Role};
use super::{Agents, Component, Place, Progress};
use crate::model::Key;
use crate::planner::Draft;
use crate::recipes;
use crate::survey::{Candidate, Origin, Wanted};

const DEFAULT_PAUSE_IMAGE: &str = "registry.k8s.io/pause:3.10";

pub fn select(draft: &mut Draft) -> Result<()> {
    let (snapshot, going) = (draft.snapshot, draft.going());
    draft.cleanup.operator = operator::role(draft, &going);
    add_stray_helper_pods(draft);
    for wanted in &snapshot.components {
        let live = draft.world.get(&wanted.key);
        if live.is_some_and(|workload| !going.contains_key(workload.uid())) {
            continue;
        }
        let component = match (live, &wanted.recipe) {
            (Some(live), Some(recipe)) if applies(draft, live, recipe) => {
                let progress = fresh_progress(draft, live)?;
                if let Role::Cleans { components, .. } = &mut draft.cleanup.operator {
                    components.push(progress);
                    continue;
                }
                let is_ours = !draft.options.cleanup.no_node_cleanup;
                is_ours.then(|| begin(draft, live, recipe, progress)).transpose()?
            }
            (Some(_), _) => None,
            (None, _) if draft.options.cleanup.no_node_cleanup => None,
            (None, _) => resume(draft, wanted)?,
        };
        draft.cleanup.components.extend(component.map(Arc::new));
    }
    warn_of_dead_nodes(draft);
    Ok(())
}

/// Pods that outlived the helper which an earlier run deleted.
fn add_stray_helper_pods(draft: &mut Draft) {
    let cleanups = &draft.snapshot.facts.cleanups;
    for (pod, _) in draft.world.pods() {
        let is_ours = |uid| cleanups.iter().any(|progress| progress.uid.as_str() == uid);
        let top = draft.owners.top(pod);
        if helper::original_of(&pod.meta).is_some_and(is_ours) && top.beyond.is_some() {
            draft.add(Candidate::new(top.object, Origin::Matched, "left by a cleanup helper"));
        }
    }
}

/// Whether its condition holds and its version can clean up.
fn applies(draft: &mut Draft, live: &Object, recipe: &recipes::Component) -> bool {
    let (snapshot, settings) = (draft.snapshot, &draft.snapshot.settings);
    if settings.are_known() && recipe.when.as_ref().is_some_and(|it| settings.fill(it).is_none()) {
        return false;
    }
    let Some(cleanup) = snapshot.recipe.as_ref().map(|recipe| &recipe.cleanup) else { return true };
    let stated = cleanup.installed_version.as_ref().and_then(|template| settings.fill(template));
    let too_old = stated.or_else(|| image_tag(live)).filter(|version| cleanup.is_too_old(version));
    if let (Some(version), Some(minimum)) = (&too_old, &cleanup.minimum_version) {
        let message = format!("version {version} cannot clean its hosts; that came with {minimum}");
        draft.warn(message, "the cleanup is skipped");
    }
    too_old.is_none()
}

fn image_tag(workload: &Object) -> Option<String> {
    let spec: Value = workload.spec().ok()?;
    let image = spec["template"]["spec"]["containers"][0]["image"].as_str()?;
    Some(image.split('@').next()?.rsplit('/').next()?.split_once(':')?.1.into())
}

fn agents(draft: &Draft, workload: &Key, live: Option<&Arc<Object>>) -> Agents {
    let sets = live.into_iter().flat_map(|live| draft.owners.dependents(live.uid())).copied();
    let owners = live.into_iter().chain(sets).map(|owner| owner.uid().clone());
    Agents { workload: workload.clone(), owners: owners.collect() }
}

/// Where it runs now, and where an earlier attempt saw it run.
fn fresh_progress(draft: &Draft, live: &Arc<Object>) -> Result<Progress> {
    let agents = agents(draft, &Key::of(live), Some(live));
    let pods = draft.world.pods().filter(|(pod, _)| agents.include(&pod.meta));
    let earlier =
        draft.snapshot.facts.cleanups.iter().filter(|it| it.per_node && it.uid == *live.uid());
    let nodes = pods.filter_map(|(_, state)| state.node.clone());
    let mut places: Vec<_> =
        nodes.chain(earlier.flat_map(|it| it.places.keys().cloned())).collect();
    let touches_hosts =
        draft.footprint(live).is_some_and(|it| it.host_network || !it.host_paths.is_empty());
    let per_node = live.is::<DaemonSet>() || (touches_hosts && !places.is_empty());
    if !per_node {
        places = replicas(live.spec::<Value>()?["replicas"].as_u64().unwrap_or(1));
    }
    let places = places.into_iter().map(|place| (place, Place::Pending)).collect();
    Ok(Progress {
        workload: Key::of(live),
        uid: live.uid().clone(),
        per_node,
        places,
        ..Progress::default()
    })
}

fn replicas(count: u64) -> Vec<String> {
    (1..=count.max(1)).map(|number| format!("replica {number}")).collect()
}

fn begin(
    draft: &mut Draft,
    live: &Arc<Object>,
    recipe: &recipes::Component,
    progress: Progress,
) -> Result<Component> {
    draft.add(Candidate::new(live, Origin::Matched, "named for node cleanup"));
    let namesake = draft.world.get(&helper::key_for(&progress.workload));
    if let Some(stranger) = namesake.filter(|namesake| !draft.is_member(namesake)) {
        let message = format!("{stranger} has the name of the cleanup helper, and is not ours");
        draft.block(
            message,
            format!("if nothing needs it: kubectl delete {}", stranger.kubectl_args()),
        );
    }
    let variables = recipe.env.keys().map(|name| format!("{name} set"));
    let command = (!recipe.command.is_empty())
        .then(|| format!("the command {}", shell_words::join(&recipe.command)));
    Ok(Component {
        resource: live.resource.clone(),
        live: Some(live.clone()),
        agents: agents(draft, &progress.workload, Some(live)),
        helper: helper::build(live, recipe, &pause(draft)).map_err(|it| Notice::of(&it).usage())?,
        parked: None,
        in_the_way: namesake.filter(|namesake| draft.is_member(namesake)).cloned(),
        how: format!(
            "runs once with {}",
            itertools::join(command.into_iter().chain(variables), " and ")
        ),
        progress: progress.into(),
    })
}

fn pause(draft: &Draft) -> Pause {
    let snapshot = draft.snapshot;
    let given =
        draft.options.cleanup.pause_image.clone().map(|image| Pause { image, command: Vec::new() });
    let of_recipe = snapshot.recipe.as_ref().and_then(|recipe| {
        let image = snapshot.settings.first_of(&recipe.cleanup.pause_image)?;
        Some(Pause { image, command: recipe.cleanup.pause_command.clone() })
    });
    given.or(of_recipe).unwrap_or(Pause { image: DEFAULT_PAUSE_IMAGE.into(), command: Vec::new() })
}

/// Carries on with the helper of an earlier run, now that the original has gone.
fn resume(draft: &mut Draft, wanted: &Wanted) -> Result<Option<Component>> {
    let key = &wanted.key;
    let journaled = draft.snapshot.facts.cleanups.iter().find(|progress| progress.workload == *key);
    let parked = draft.world.get(&helper::key_for(key)).filter(|helper| draft.is_member(helper));
    let parked = parked.and_then(|it| Some((it, helper::original_of(&it.meta)?)));
    let parked =
        parked.filter(|(_, uid)| journaled.is_none_or(|progress| progress.uid.as_str() == *uid));
    let Some((parked, uid)) = parked else { return lost(draft, wanted, journaled).map(|()| None) };
    let per_node = parked.is::<DaemonSet>();
    let places = replicas(1).into_iter().filter(|_| !per_node).map(|place| (place, Place::Pending));
    let blank = Progress {
        workload: key.clone(),
        uid: uid.into(),
        per_node,
        places: BTreeMap::from_iter(places),
        ..Progress::default()
    };
    Ok(Some(Component {
        resource: if per_node { Resource::of::<DaemonSet>() } else { Resource::of::<Deployment>() },
        live: None,
        agents: agents(draft, key, None),
        helper: parked.to_value()?,
        parked: Some(parked.clone()),
        in_the_way: None,
        how: "carries on from an earlier run".into(),
        progress: journaled.cloned().unwrap_or(blank).into(),
    }))
}

/// Neither the component nor a helper is there.
fn lost(draft: &mut Draft, wanted: &Wanted, journaled: Option<&Progress>) -> Result<()> {
    let (key, settings) = (&wanted.key, &draft.snapshot.settings);
    let condition = wanted.recipe.as_ref().and_then(|recipe| recipe.when.as_ref());
    let is_expected = condition.is_none_or(|condition| settings.fill(condition).is_some());
    let removes_pods = draft.members().any(|member| crate::model::is_workload(&member.object));
    let has_operator = draft.snapshot.recipe.as_ref().is_some_and(|it| it.operator.is_some());
    let is_up_to_us = draft.cleanup.operator.is_dead() || (removes_pods && !has_operator);
    match journaled {
        Some(progress) if progress.done => {}
        Some(_) => draft.block(
            format!("the hosts of {key} have not been cleaned, and its helper has gone"),
            "restore it from the earlier run's backup, or pass --no-node-cleanup",
        ),
        None if wanted.is_explicit && removes_pods => {
            bail!(
                Notice::new(format!("there is no {key} to clean up after"))
                    .hint("check --node-cleanup")
            )
        }
        None if is_expected && is_up_to_us => {
            draft.warn(format!("there is no {key}, so nothing cleans up after it"), "");
        }
        None => {}
    }
    Ok(())
}

fn warn_of_dead_nodes(draft: &mut Draft) {
    let all = draft.cleanup.components.iter().map(|component| component.progress.lock().clone());
    let places =
        all.filter(|progress| progress.per_node && !progress.done).flat_map(|it| it.places);
    let dead = places.filter(|(node, place)| *place != Place::Cleaned && draft.is_down(node));
    let dead = teardown::text::some_of(dead.collect::<BTreeMap<_, _>>().into_keys());
    if !dead.is_empty() && !draft.options.cleanup.skip_unreachable_nodes {
        let hint = "bring them back, or pass --skip-unreachable-nodes";
        draft
            .warn(format!("these nodes are not ready, so the cleanup cannot finish: {dead}"), hint);
    }
}
