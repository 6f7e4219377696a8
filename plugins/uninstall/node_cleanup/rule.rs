//! The state machine for one component, from its deletion to the last host. It does no I/O.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Node, Pod};
use teardown::cluster::{Change, Query, Right};
use teardown::error::Notice;
use teardown::object::status::node_of;
use teardown::object::{Object, Uid};
use teardown::run::Outcome;
use teardown::run::actions::{Decision, Rule};
use teardown::{Step, text};

use super::Component;
use super::actions::{self, Report};
use super::helper::Ending;
use super::hosts::{Agent, HelperPod, Hosts};
use super::placement::{self, Placement};
use crate::model::cleanup::CleanupState;

#[derive(Clone, Copy)]
pub struct Limits {
    pub timeout: Duration,
    pub skips_unreachable: bool,
    /// Without the right to list nodes, all count as ready.
    pub sees_nodes: bool,
}

pub struct CleanupRule {
    component: Arc<Component>,
    per_node: bool,
    limits: Limits,
    started: Option<Timestamp>,
    hosts: Hosts,
    helper: Option<Arc<Object>>,
    /// Cleaned by an earlier run, and not visited again.
    spared: BTreeSet<String>,
    /// The places that have no result in the report yet.
    open: BTreeSet<String>,
    /// Those that something has happened to since the last decision.
    changed: BTreeSet<String>,
    abandoned: HashSet<Uid>,
    /// The placement that was last asked for. Only one request is under way at a time.
    placement: Option<Placement>,
    is_placing: bool,
    /// How many pods the helper is to have, once its controller has seen that placement.
    pods_expected: Option<usize>,
    failure: Option<Notice>,
}

#[derive(PartialEq)]
pub enum Ticket {
    Place,
    Abandon,
    Report,
}

type Steps = Vec<(Ticket, Step)>;

impl CleanupRule {
    pub fn new(component: Arc<Component>, limits: Limits) -> Self {
        let progress = component.progress();
        let is_cleaned = |place: &String| progress.places[place] == CleanupState::Cleaned;
        let (spared, open): (BTreeSet<_>, _) =
            progress.places.keys().cloned().partition(is_cleaned);
        Self {
            component,
            per_node: progress.per_node,
            limits,
            started: None,
            hosts: Hosts::default(),
            helper: None,
            spared,
            changed: open.clone(),
            open,
            abandoned: HashSet::new(),
            placement: None,
            is_placing: false,
            pods_expected: None,
            failure: None,
        }
    }

    /// Nothing undoes a success, and a place that the plan did not know needs one too.
    fn note(&mut self, place: &str, news: CleanupState) {
        self.changed.insert(place.into());
        let mut progress = self.component.progress.lock();
        let state = progress.places.entry(place.into()).or_insert_with(|| {
            self.open.insert(place.into());
            news
        });
        if *state != CleanupState::Cleaned && news != CleanupState::Pending {
            *state = news;
        }
    }

    fn observe_run(&mut self, pod: &Arc<Object>, exists: bool) -> Result<()> {
        let mut run = HelperPod::new(pod)?;
        if !self.per_node {
            let free = self.open.iter().find(|place| self.hosts.run_at(place).is_none());
            run.place = self.hosts.place_of(pod).or(free.cloned());
        }
        let news = match run.ending {
            Some(Ending::Cleaned) => CleanupState::Cleaned,
            Some(Ending::Failed(_)) => CleanupState::Failed,
            None => CleanupState::Pending,
        };
        run.place.iter().for_each(|place| self.note(place, news));
        self.hosts.see_run(run, exists);
        Ok(())
    }

    fn has_left(&self, place: &str) -> bool {
        self.per_node && self.limits.sees_nodes && !self.hosts.has_node(place)
    }

    fn elapsed(&self, now: Timestamp) -> Duration {
        self.started.and_then(|start| now.duration_since(start).try_into().ok()).unwrap_or_default()
    }

    /// None while agents are stopping as they should. Those that are not hold up only their own nodes.
    fn next_placement(&self, now: Timestamp) -> Option<Placement> {
        let is_stuck = |agent: &Agent| self.hosts.is_down(&agent.node) || agent.is_overdue(now);
        let is_early = self.placement.is_none() && self.elapsed(now) < self.limits.timeout / 2;
        if is_early && !self.hosts.agents().all(is_stuck) {
            return None;
        }
        let barred: BTreeSet<_> = self.hosts.barred().chain(&self.spared).cloned().collect();
        let progress = self.component.progress.lock();
        let places = progress
            .places
            .keys()
            .filter(|place| !barred.contains(*place) && !self.has_left(place));
        Some(match self.per_node {
            _ if self.component.resource.is::<DaemonSet>() => Placement::Except(barred),
            true => Placement::On(places.cloned().collect()),
            false => Placement::Replicas(places.count()),
        })
    }

    /// Moves the helper if need be. True once its controller has made every pod for the placement.
    fn place(&mut self, now: Timestamp, steps: &mut Steps) -> Result<bool> {
        let (Some(helper), Some(next)) = (&self.helper, self.next_placement(now)) else {
            return Ok(false);
        };
        if self.placement.as_ref() != Some(&next) {
            if self.is_placing {
                return Ok(false);
            }
            if next.patch_for(helper)?.is_some() {
                self.is_placing = true;
                steps.push((Ticket::Place, actions::start(&self.component, helper, next.clone())));
            }
            self.placement = Some(next);
            self.update_expectation()?;
        }
        Ok(self.pods_expected.is_some_and(|count| self.hosts.places_with_runs() >= count))
    }

    fn update_expectation(&mut self) -> Result<()> {
        self.pods_expected = match (&self.helper, &self.placement) {
            (Some(helper), Some(asked)) if asked.patch_for(helper)?.is_none() => {
                placement::pods_expected(helper)?
            }
            _ => None,
        };
        Ok(())
    }

    /// Reports the places that are settled for good.
    fn report_settled(&mut self, steps: &mut Steps) {
        let mut changed = std::mem::take(&mut self.changed);
        changed.retain(|place| self.open.contains(place));
        for place in changed {
            let report = if self.component.progress.lock().places[&place] == CleanupState::Cleaned {
                Report::Cleaned
            } else if self.has_left(&place) {
                Report::Needless
            } else if self.limits.skips_unreachable && self.hosts.is_down(&place) {
                self.note(&place, CleanupState::Skipped);
                Report::Unreachable(place.clone())
            } else {
                continue;
            };
            steps.push((Ticket::Report, report.step(&self.component, &place)));
            self.open.remove(&place);
        }
    }

    /// True once no pod is left that only we can remove.
    fn abandon_stranded(&mut self, steps: &mut Steps) -> bool {
        let stranded =
            if self.limits.skips_unreachable { self.hosts.stranded() } else { Vec::new() };
        for pod in stranded.iter().filter(|pod| pod.meta.is_terminating()) {
            if self.abandoned.insert(pod.uid().clone()) {
                steps.push((Ticket::Abandon, actions::abandon(pod)));
            }
        }
        stranded.is_empty()
    }

    fn reason_to_give_up(&self, is_placed: bool, now: Timestamp) -> Option<String> {
        let has_failed =
            |place: &String| self.hosts.run_at(place).is_some_and(HelperPod::has_failed);
        let places = text::count(self.open.len(), if self.per_node { "node" } else { "replica" });
        if is_placed && !self.open.is_empty() && self.open.iter().all(has_failed) {
            return Some(format!("the cleanup failed on {places}"));
        }
        if self.elapsed(now) < self.limits.timeout {
            return None;
        }
        let left =
            if self.open.is_empty() { text::some_of(self.stalls(now)) } else { places + " left" };
        Some(format!("the cleanup timed out after {}: {left}", text::duration(self.limits.timeout)))
    }

    fn report_open(&self, now: Timestamp, steps: &mut Steps) {
        let helper = self.component.helper_key();
        for place in &self.open {
            let run = self.hosts.run_at(place);
            let failed = run.filter(|run| run.has_failed()).map(|run| run.pod.clone());
            let report = Report::Failed(self.hosts.obstacle(place, &helper, now), failed);
            steps.push((Ticket::Report, report.step(&self.component, place)));
        }
    }
}

impl Rule for CleanupRule {
    type Ticket = Ticket;

    fn watches(&self) -> Vec<Query> {
        let pods = Query::of::<Pod>(self.component.workload().namespace.as_deref());
        let mut informers = vec![self.component.helper_query(), pods];
        if self.limits.sees_nodes {
            informers.push(Query::of::<Node>(None));
        }
        informers
    }

    fn rights(&self) -> Vec<Right> {
        let helper = self.component.helper_key();
        vec![Right::new("patch", self.component.resource.clone(), helper.namespace.as_deref())]
    }

    fn observe(&mut self, change: &Change) -> Result<()> {
        let (object, exists) = (change.object(), matches!(change, Change::Applied(_)));
        let is_helper = self.component.is_helper(&object.meta);
        if object.is::<Node>() {
            self.hosts.see_node(object, exists);
            self.changed.insert(object.name().into());
        } else if !object.is::<Pod>() {
            self.helper = if exists && is_helper { Some(object.clone()) } else { None };
            self.update_expectation()?;
        } else if is_helper {
            self.observe_run(object, exists)?;
        } else if self.component.agents.include(&object.meta)
            && let Some(node) = node_of(object)
        {
            if self.per_node {
                self.note(&node, CleanupState::Pending);
            }
            self.hosts.see_agent(Agent { pod: object.clone(), node }, exists);
        }
        Ok(())
    }

    fn ended(&mut self, ticket: Ticket, result: Result<Outcome>) {
        self.is_placing &= ticket != Ticket::Place;
        if let (Ticket::Place | Ticket::Abandon, Err(error)) = (ticket, result) {
            self.failure.get_or_insert(Notice::of(&error));
        }
    }

    fn decide(&mut self, now: Timestamp) -> Result<Decision<Ticket>> {
        if let Some(failure) = &self.failure {
            bail!(failure.clone());
        }
        self.started.get_or_insert(now);
        let mut steps = Vec::new();
        let is_placed = self.place(now, &mut steps)?;
        self.report_settled(&mut steps);
        let is_clear = self.abandon_stranded(&mut steps) && self.hosts.agents().next().is_none();
        let done = is_placed && is_clear && self.open.is_empty();
        if !done && let Some(cause) = self.reason_to_give_up(is_placed, now) {
            self.report_open(now, &mut steps);
            self.failure = Some(Notice::new(cause));
        }
        let mut progress = self.component.progress.lock();
        (progress.begun, progress.done) = (true, done);
        // It has a deadline of its own, which may be longer than the run's patience.
        Ok(Decision { steps, done, progressed: true, ..Decision::default() })
    }

    fn stalls(&self, now: Timestamp) -> Vec<Notice> {
        let helper = self.component.helper_key();
        let name = self.component.workload().name;
        let of_place = |place: &String| {
            let cause = self.hosts.obstacle(place, &helper, now);
            Notice { message: format!("the cleanup of {name} on {place}: {cause}"), ..cause }
        };
        let of_agents: Vec<_> =
            self.hosts.agents().map(|agent| self.hosts.explain(agent, now)).collect();
        if self.placement.is_some() && !self.open.is_empty() {
            self.open.iter().map(of_place).collect()
        } else if of_agents.is_empty() {
            vec![Notice::new(format!("{helper} has not made its pods yet"))]
        } else {
            of_agents
        }
    }

    fn status(&self) -> Vec<String> {
        vec![self.component.progress.lock().summary()]
    }
}
