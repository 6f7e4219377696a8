//! Decides which components are cleaned, and by whom.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail};
use itertools::Itertools;
use k8s_openapi::api::apps::v1::DaemonSet;
use serde_json::Value;
use teardown::error::Notice;
use teardown::kubectl::Kubectl;
use teardown::object::{Key, Object};
use teardown::text;

use super::draft::Draft;
use super::operator::Operator;
use super::verdict::Verdicts;
use crate::model::cleanup::{CleanupProgress, CleanupTarget, helper_of, original_of};
use crate::model::{AddOn, Origin, PodSummary, is_workload, recipes};
use crate::node_cleanup::helper::{self, Pause};
use crate::node_cleanup::{Agents, Component};

const DEFAULT_PAUSE_IMAGE: &str = "registry.k8s.io/pause:3.10";

#[derive(Default)]
pub struct Cleanup {
    /// Those that we clean.
    pub components: Vec<Arc<Component>>,
    /// Those that the operator cleans.
    pub delegated: Vec<CleanupProgress>,
    pub operator: Operator,
    pub verdicts: Verdicts,
}

impl Cleanup {
    pub fn of(draft: &Draft) -> Result<Self> {
        let mut cleanup = Self { operator: Operator::of(draft), ..Self::default() };
        for target in &draft.add_on.cleanup_targets {
            match (draft.inventory.get(&target.workload), &target.how) {
                (Some(live), Some(how)) if draft.is_own(live) => cleanup.begin(draft, live, how)?,
                (None, _) if !draft.options.cleanup.disabled => cleanup.resume(draft, target)?,
                _ => {}
            }
        }
        if !draft.options.cleanup.skip_unreachable_nodes {
            cleanup.warn_of_dead_nodes(draft.add_on);
        }
        Ok(cleanup)
    }

    /// Whether the cleanup's own steps remove this member.
    pub fn removes(&self, object: &Object) -> bool {
        self.components.iter().any(|component| {
            let mut known =
                [&component.live, &component.in_the_way, &component.parked].into_iter().flatten();
            known.any(|known| known.uid() == object.uid())
                || (!component.is_done() && component.agents.include(&object.meta))
        })
    }

    /// Whether someone cleans up after this workload.
    pub fn covers(&self, workload: &Object) -> bool {
        self.removes(workload)
            || self.delegated.iter().any(|progress| progress.workload == Key::of(workload))
    }

    pub fn has_network(&self) -> bool {
        let workloads = self
            .components
            .iter()
            .filter_map(|component| component.live.as_ref().or(component.parked.as_ref()));
        workloads.filter_map(|workload| PodSummary::of(workload)).any(|pods| pods.is_network())
    }

    fn begin(&mut self, draft: &Draft, live: &Arc<Object>, how: &recipes::Component) -> Result<()> {
        let settings = &draft.add_on.settings;
        if settings.are_known() && !how.is_enabled(settings) {
            return Ok(());
        }
        if let Some(message) = too_old(draft.add_on, live) {
            self.verdicts.warn(message, "the cleanup is skipped");
            return Ok(());
        }
        let agents = agents_of(draft, live);
        let progress = fresh_progress(draft, live, &agents)?;
        if self.operator.cleans() {
            self.delegated.push(progress);
            return Ok(());
        }
        if draft.options.cleanup.disabled {
            return Ok(());
        }
        self.verdicts.remove(live, Origin::Inferred, "named for node cleanup");
        let namesake = draft.inventory.get(&helper_of(&progress.workload));
        if let Some(stranger) = namesake.filter(|namesake| !draft.is_member(namesake)) {
            self.verdicts.block(
                format!("{stranger} has the name of the cleanup helper, and is not ours"),
                format!("if nothing needs it: {}", Kubectl::on("delete", stranger)),
            );
        }
        self.components.push(Arc::new(Component {
            resource: live.resource.clone(),
            live: Some(live.clone()),
            agents,
            helper: helper::build(live, how, &pause(draft))
                .map_err(|error| Notice::of(&error).usage())?,
            parked: None,
            in_the_way: namesake.filter(|namesake| draft.is_member(namesake)).cloned(),
            how: describe(how),
            progress: progress.into(),
        }));
        Ok(())
    }

    /// Carries on with the helper of an earlier run, now that the original has gone.
    fn resume(&mut self, draft: &Draft, target: &CleanupTarget) -> Result<()> {
        let key = &target.workload;
        let journaled =
            draft.add_on.facts.cleanups.iter().find(|progress| progress.workload == *key);
        if let Some(parked) = draft.inventory.get(&helper_of(key))
            && draft.is_member(parked)
            && let Some(uid) = original_of(&parked.meta)
            && journaled.is_none_or(|progress| progress.uid.as_str() == uid)
        {
            let per_node = parked.is::<DaemonSet>();
            let places = if per_node { Vec::new() } else { replicas(1) };
            let blank = CleanupProgress::new(key.clone(), uid.into(), per_node, places);
            self.components.push(Arc::new(Component {
                resource: parked.resource.clone(),
                live: None,
                agents: Agents::by_name(key.clone()),
                helper: parked.to_value()?,
                parked: Some(parked.clone()),
                in_the_way: None,
                how: "carries on from an earlier run".into(),
                progress: journaled.cloned().unwrap_or(blank).into(),
            }));
            return Ok(());
        }
        self.note_absence(draft, target, journaled)
    }

    /// Neither the component nor a helper is there.
    fn note_absence(
        &mut self,
        draft: &Draft,
        target: &CleanupTarget,
        journaled: Option<&CleanupProgress>,
    ) -> Result<()> {
        let (key, add_on) = (&target.workload, draft.add_on);
        let is_expected = target.how.as_ref().is_none_or(|how| how.is_enabled(&add_on.settings));
        let removes_pods = draft.members().any(|member| is_workload(member));
        let has_operator = add_on.recipe.as_ref().is_some_and(|recipe| recipe.operator.is_some());
        let is_up_to_us = self.operator.is_dead() || (removes_pods && !has_operator);
        match journaled {
            Some(progress) if progress.done => {}
            Some(_) => self.verdicts.block(
                format!("the hosts of {key} have not been cleaned, and its helper has gone"),
                "restore it from the earlier run's backup, or pass --no-node-cleanup",
            ),
            None if target.is_explicit && removes_pods => {
                bail!(
                    Notice::new(format!("there is no {key} to clean up after"))
                        .hint("check --node-cleanup")
                )
            }
            None if is_expected && is_up_to_us => {
                self.verdicts.warn(format!("there is no {key}, so nothing cleans up after it"), "");
            }
            None => {}
        }
        Ok(())
    }

    fn warn_of_dead_nodes(&mut self, add_on: &AddOn) {
        let mut dead = BTreeSet::new();
        for progress in self.components.iter().map(|component| component.progress.lock()) {
            if progress.per_node && !progress.done {
                dead.extend(progress.left().filter(|node| add_on.is_down(node)).cloned());
            }
        }
        if !dead.is_empty() {
            self.verdicts.warn(
                format!(
                    "these nodes are not ready, so the cleanup cannot finish: {}",
                    text::some_of(dead)
                ),
                "bring them back, or pass --skip-unreachable-nodes",
            );
        }
    }
}

fn too_old(add_on: &AddOn, live: &Object) -> Option<String> {
    let cleanup = &add_on.recipe.as_ref()?.cleanup;
    let minimum = cleanup.minimum_version.as_ref()?;
    let stated =
        cleanup.installed_version.as_ref().and_then(|template| add_on.settings.fill(template));
    let version = stated.or_else(|| image_tag(live))?;
    cleanup
        .is_too_old(&version)
        .then(|| format!("version {version} cannot clean its hosts; that came with {minimum}"))
}

fn image_tag(workload: &Object) -> Option<String> {
    let spec: Value = workload.spec().ok()?;
    let image = spec["template"]["spec"]["containers"][0]["image"].as_str()?;
    Some(image.split('@').next()?.rsplit('/').next()?.split_once(':')?.1.into())
}

fn agents_of(draft: &Draft, live: &Arc<Object>) -> Agents {
    let owners = draft.inventory.dependents(live.uid()).iter().chain([live]);
    Agents { workload: Key::of(live), owners: owners.map(|owner| owner.uid().clone()).collect() }
}

/// Where it runs now, and where an earlier attempt saw it run.
fn fresh_progress(draft: &Draft, live: &Object, agents: &Agents) -> Result<CleanupProgress> {
    let pods = draft.add_on.pods().filter(|(pod, _)| agents.include(&pod.meta));
    let mut nodes = pods.filter_map(|(_, state)| state.node.clone()).collect_vec();
    for earlier in &draft.add_on.facts.cleanups {
        if earlier.per_node && earlier.uid == *live.uid() {
            nodes.extend(earlier.places.keys().cloned());
        }
    }
    let touches_hosts = draft
        .profile
        .pods_of(live)
        .is_some_and(|pods| pods.host_network || !pods.host_paths.is_empty());
    let per_node = live.is::<DaemonSet>() || (touches_hosts && !nodes.is_empty());
    let places = if per_node {
        nodes
    } else {
        replicas(live.spec::<Value>()?["replicas"].as_u64().unwrap_or(1))
    };
    Ok(CleanupProgress::new(Key::of(live), live.uid().clone(), per_node, places))
}

fn replicas(count: u64) -> Vec<String> {
    (1..=count.max(1)).map(|number| format!("replica {number}")).collect()
}

/// It holds no env value.
fn describe(how: &recipes::Component) -> String {
    let mut changes = how.env.keys().map(|name| format!("{name} set")).collect_vec();
    if !how.command.is_empty() {
        changes.insert(0, format!("the command {}", shell_words::join(&how.command)));
    }
    format!("runs once with {}", changes.join(" and "))
}

fn pause(draft: &Draft) -> Pause {
    let given = draft.options.cleanup.pause_image.clone();
    if given.is_none()
        && let Some(recipe) = &draft.add_on.recipe
        && let Some(image) = draft.add_on.settings.first_of(&recipe.cleanup.pause_image)
    {
        return Pause { image, command: recipe.cleanup.pause_command.clone() };
    }
    Pause { image: given.unwrap_or(DEFAULT_PAUSE_IMAGE.into()), command: Vec::new() }
}
