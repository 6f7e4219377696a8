//! The state machine for one component, from its deletion to the last host. It does no I/O.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Node, Pod};
use teardown::cluster::{Change, Query};
use teardown::error::Notice;
use teardown::object::status::node_of;
use teardown::object::{Object, Uid};
use teardown::plan::Step;
use teardown::plan::rights::Right;
use teardown::run::Outcome;
use teardown::run::actions::{Decision, Rule};
use teardown::text;

use super::actions::{self, Report};
use super::fleet::{Agent, Fleet, Run};
use super::helper::Ending;
use super::placement::{self, Placement};
use super::{Component, Place};

#[derive(Clone, Copy)]
pub struct Limits {
    pub timeout: Duration,
    pub skips_unreachable: bool,
    /// Without the right to list nodes, all count as ready.
    pub sees_nodes: bool,
}

pub struct Machine {
    component: Arc<Component>,
    per_node: bool,
    limits: Limits,
    started: Option<Timestamp>,
    fleet: Fleet,
    helper: Option<Arc<Object>>,
    /// Cleaned by an earlier run, and not visited again.
    spared: BTreeSet<String>,
    /// The places that have no result in the report yet.
    open: BTreeSet<String>,
    /// Those that something has happened to since the last decision.
    stirred: BTreeSet<String>,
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

impl Machine {
    pub fn new(component: Arc<Component>, limits: Limits) -> Self {
        let progress = component.progress.lock().clone();
        let is_cleaned = |place: &String| progress.places[place] == Place::Cleaned;
        let (spared, open): (BTreeSet<_>, _) =
            progress.places.keys().cloned().partition(is_cleaned);
        Self {
            component,
            per_node: progress.per_node,
            limits,
            started: None,
            fleet: Fleet::default(),
            helper: None,
            spared,
            stirred: open.clone(),
            open,
            abandoned: HashSet::new(),
            placement: None,
            is_placing: false,
            pods_expected: None,
            failure: None,
        }
    }

    /// Nothing undoes a success, and a place that the plan did not know needs one too.
    fn note(&mut self, place: &str, news: Place) {
        self.stirred.insert(place.into());
        let mut progress = self.component.progress.lock();
        let state = progress.places.entry(place.into()).or_insert_with(|| {
            self.open.insert(place.into());
            news
        });
        if *state != Place::Cleaned && news != Place::Pending {
            *state = news;
        }
    }

    fn observe_run(&mut self, pod: &Arc<Object>, exists: bool) -> Result<()> {
        let mut run = Run::new(pod)?;
        if !self.per_node {
            let free = self.open.iter().find(|place| self.fleet.run_at(place).is_none());
            run.place = self.fleet.place_of(pod).or(free.cloned());
        }
        let news = match run.ending {
            Some(Ending::Cleaned) => Place::Cleaned,
            Some(Ending::Failed(_)) => Place::Failed,
            None => Place::Pending,
        };
        run.place.iter().for_each(|place| self.note(place, news));
        self.fleet.see_run(run, exists);
        Ok(())
    }

    fn has_left(&self, place: &str) -> bool {
        self.per_node && self.limits.sees_nodes && !self.fleet.has_node(place)
    }

    fn elapsed(&self, now: Timestamp) -> Duration {
        self.started.and_then(|it| now.duration_since(it).try_into().ok()).unwrap_or_default()
    }

    /// None while agents are stopping as they should. Those that are not hold up only their own nodes.
    fn wanted_placement(&self, now: Timestamp) -> Option<Placement> {
        let is_stuck = |agent: &Agent| self.fleet.is_down(&agent.node) || agent.is_overdue(now);
        let is_early = self.placement.is_none() && self.elapsed(now) < self.limits.timeout / 2;
        if is_early && !self.fleet.agents().all(is_stuck) {
            return None;
        }
        let barred: BTreeSet<_> = self.fleet.barred().chain(&self.spared).cloned().collect();
        let progress = self.component.progress.lock();
        let wanted =
            progress.places.keys().filter(|it| !barred.contains(*it) && !self.has_left(it));
        Some(match self.per_node {
            _ if self.component.resource.is::<DaemonSet>() => Placement::Except(barred),
            true => Placement::On(wanted.cloned().collect()),
            false => Placement::Replicas(wanted.count()),
        })
    }

    /// Moves the helper if need be. True once its controller has made every pod for the placement.
    fn place(&mut self, now: Timestamp, steps: &mut Steps) -> Result<bool> {
        let (Some(helper), Some(wanted)) = (&self.helper, self.wanted_placement(now)) else {
            return Ok(false);
        };
        if self.placement.as_ref() != Some(&wanted) {
            if self.is_placing {
                return Ok(false);
            }
            if wanted.patch_for(helper)?.is_some() {
                self.is_placing = true;
                steps
                    .push((Ticket::Place, actions::start(&self.component, helper, wanted.clone())));
            }
            self.placement = Some(wanted);
            self.update_expectation()?;
        }
        Ok(self.pods_expected.is_some_and(|count| self.fleet.places_with_runs() >= count))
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
        let mut stirred = std::mem::take(&mut self.stirred);
        stirred.retain(|place| self.open.contains(place));
        for place in stirred {
            let report = if self.component.progress.lock().places[&place] == Place::Cleaned {
                Report::Cleaned
            } else if self.has_left(&place) {
                Report::Needless
            } else if self.limits.skips_unreachable && self.fleet.is_down(&place) {
                self.note(&place, Place::Skipped);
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
            if self.limits.skips_unreachable { self.fleet.stranded() } else { Vec::new() };
        let leaving = stranded.iter().filter(|pod| pod.meta.is_terminating());
        let new = leaving.filter(|pod| self.abandoned.insert(pod.uid().clone()));
        steps.extend(new.map(|pod| (Ticket::Abandon, actions::abandon(pod))));
        stranded.is_empty()
    }

    fn reason_to_give_up(&self, is_placed: bool, now: Timestamp) -> Option<String> {
        let has_failed = |place: &String| self.fleet.run_at(place).is_some_and(Run::has_failed);
        let places = text::count(self.open.len(), if self.per_node { "node" } else { "replica" });
        if is_placed && !self.open.is_empty() && self.open.iter().all(has_failed) {
            return Some(format!("the cleanup failed on {places}"));
        }
        (self.elapsed(now) >= self.limits.timeout).then(|| {
            let left = if self.open.is_empty() {
                text::some_of(self.stalls(now))
            } else {
                places + " left"
            };
            format!("the cleanup timed out after {}: {left}", text::duration(self.limits.timeout))
        })
    }

    fn report_open(&self, now: Timestamp, steps: &mut Steps) {
        let helper = self.component.helper_key();
        for place in &self.open {
            let run = self.fleet.run_at(place);
            let failed = run.filter(|run| run.has_failed()).map(|run| run.pod.clone());
            let report = Report::Failed(self.fleet.obstacle(place, &helper, now), failed);
            steps.push((Ticket::Report, report.step(&self.component, place)));
        }
    }
}

impl Rule for Machine {
    type Ticket = Ticket;

    fn feeds(&self) -> Vec<Query> {
        let pods = Query::of::<Pod>(self.component.workload().namespace.as_deref());
        let nodes = self.limits.sees_nodes.then(|| Query::of::<Node>(None));
        [self.component.helper_query(), pods].into_iter().chain(nodes).collect()
    }

    fn rights(&self) -> Vec<Right> {
        let helper = self.component.helper_key();
        vec![Right::new("patch", self.component.resource.clone(), helper.namespace.as_deref())]
    }

    fn observe(&mut self, change: &Change) -> Result<()> {
        let (object, exists) = (change.object(), matches!(change, Change::Applied(_)));
        let is_helper = self.component.is_helper(&object.meta);
        if object.is::<Node>() {
            self.fleet.see_node(object, exists);
            self.stirred.insert(object.name().into());
        } else if !object.is::<Pod>() {
            self.helper = (exists && is_helper).then(|| object.clone());
            self.update_expectation()?;
        } else if is_helper {
            self.observe_run(object, exists)?;
        } else if self.component.agents.include(&object.meta)
            && let Some(node) = node_of(object)
        {
            if self.per_node {
                self.note(&node, Place::Pending);
            }
            self.fleet.see_agent(Agent { pod: object.clone(), node }, exists);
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
        let is_clear = self.abandon_stranded(&mut steps) && self.fleet.agents().next().is_none();
        let done = is_placed && is_clear && self.open.is_empty();
        if let Some(cause) = self.reason_to_give_up(is_placed, now).filter(|_| !done) {
            self.report_open(now, &mut steps);
            self.failure = Some(Notice::new(cause));
        }
        let mut progress = self.component.progress.lock();
        (progress.begun, progress.done) = (true, done);
        // It has a deadline of its own, which may be longer than the run's patience.
        Ok(Decision { steps, done, progressed: true })
    }

    fn stalls(&self, now: Timestamp) -> Vec<Notice> {
        let helper = self.component.helper_key();
        let name = self.component.workload().name;
        let of_place = |place: &String| {
            let cause = self.fleet.obstacle(place, &helper, now);
            Notice { message: format!("the cleanup of {name} on {place}: {cause}"), ..cause }
        };
        let of_agents: Vec<_> = self.fleet.agents().map(|it| self.fleet.explain(it, now)).collect();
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
