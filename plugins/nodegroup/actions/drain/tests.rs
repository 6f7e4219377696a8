//! Runs the drain against a simulated cluster whose answers, watches and pods are all slow by chance.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use serde_json::json;
use teardown::cluster::Change;
use teardown::run::Outcome;
use teardown::run::actions::Rule;

use super::pacer::Pacer;
use super::rule::DrainRule;
use super::ticket::Ticket;
use crate::fixtures::*;
use crate::model::{Drain, DrainOptions, Scope};

#[derive(Clone, Debug)]
struct App {
    replicas: usize,
    /// Its budget's `maxUnavailable`.
    budget: Option<usize>,
    critical: bool,
}

struct SimulatedPod {
    app: usize,
    node: String,
    ready: bool,
    terminating: bool,
}

enum Event {
    Arrives(String),
    Answered(Ticket, Outcome),
    Shown(Change),
    BecomesReady(String),
    Stops(String),
    Recount(usize),
}

struct Simulation {
    apps: Vec<App>,
    pods: BTreeMap<String, SimulatedPod>,
    /// Each budget's status: evictions allowed, and those that it has been charged for.
    budgets: Vec<(usize, BTreeSet<String>)>,
    queue: BTreeMap<(i64, usize), Event>,
    /// A watch delivers in order, but pods and budgets have one each.
    watches_at: [i64; 2],
    random: fastrand::Rng,
    millis: i64,
    serial: usize,
    parallel: usize,
    refusals: usize,
}

impl Simulation {
    fn later(&mut self, longest: i64, event: Event) {
        let at = self.millis + self.random.i64(1..=longest);
        self.at(at, event);
    }

    fn at(&mut self, millis: i64, event: Event) {
        self.serial += 1;
        self.queue.insert((millis, self.serial), event);
    }

    fn show(&mut self, watch: usize, change: Change) {
        self.watches_at[watch] = self.watches_at[watch].max(self.millis + self.random.i64(1..400));
        self.at(self.watches_at[watch], Event::Shown(change));
    }

    fn pod_draft(&self, name: &str) -> Draft {
        let pod = &self.pods[name];
        let class = if self.apps[pod.app].critical { "system-cluster-critical" } else { "" };
        let deleted = if pod.terminating { Some(NOW) } else { None };
        replica(&format!("app{}", pod.app), name, &pod.node)
            .ready(if pod.ready { "True" } else { "False" })
            .spec(json!({"priorityClassName": class}))
            .with(json!({"metadata": {"deletionTimestamp": deleted}}))
    }

    fn show_pod(&mut self, name: &str) {
        self.show(0, Change::Applied(self.pod_draft(name).object()));
        self.later(300, Event::Recount(self.pods[name].app));
    }

    fn budget_draft(&self, app: usize) -> Draft {
        let (allowed, disrupted) = &self.budgets[app];
        let disrupted: BTreeMap<_, _> = disrupted.iter().map(|name| (name, NOW)).collect();
        let limit = json!({"maxUnavailable": self.apps[app].budget});
        budget(&format!("pdb{app}"), &format!("app{app}"), limit)
            .with(json!({"metadata": {"resourceVersion": self.serial.to_string()}}))
            .with(json!({"status": {"disruptionsAllowed": allowed, "disruptedPods": disrupted}}))
    }

    fn set_budget(&mut self, app: usize, status: (usize, BTreeSet<String>)) {
        self.budgets[app] = status;
        self.show(1, Change::Applied(self.budget_draft(app).object()));
    }

    fn down(&self, app: usize) -> usize {
        let up = self.pods.values().filter(|pod| pod.app == app && pod.ready && !pod.terminating);
        self.apps[app].replicas - up.count()
    }

    fn evict(&mut self, name: &str) -> Outcome {
        let app = self.pods[name].app;
        let App { replicas, budget, critical } = self.apps[app];
        if budget.is_some() {
            let (allowed, mut disrupted) = self.budgets[app].clone();
            if allowed == 0 {
                self.refusals += 1;
                return Outcome::Deferred("refused".into());
            }
            disrupted.insert(name.into());
            self.set_budget(app, (allowed - 1, disrupted));
        }
        let node = self.pods[name].node.clone();
        let ordinary =
            self.pods.values().any(|pod| pod.node == node && !self.apps[pod.app].critical);
        assert!(!(critical && ordinary), "{name} is critical, and went before an ordinary pod");
        assert!(!self.pods[name].terminating, "evicted twice");
        self.pods.get_mut(name).unwrap().terminating = true;
        let most_down = budget.unwrap_or((replicas / 2).max(1));
        assert!(self.down(app) <= most_down, "app{app} is too far down");
        let busy: BTreeSet<_> =
            self.pods.values().filter(|pod| pod.terminating).map(|pod| &pod.node).collect();
        assert!(busy.len() <= self.parallel, "{busy:?} are being drained at once");

        let replacement = format!("{name}-next");
        let pod = SimulatedPod { app, node: "new-0".into(), ready: false, terminating: false };
        self.pods.insert(replacement.clone(), pod);
        self.show_pod(name);
        self.show_pod(&replacement);
        self.later(3000, Event::Stops(name.into()));
        self.later(3000, Event::BecomesReady(replacement));
        Outcome::Done
    }

    fn handle(&mut self, event: Event, rule: &mut DrainRule) {
        match event {
            Event::Arrives(name) => {
                let outcome = self.evict(&name);
                self.later(200, Event::Answered(Ticket::Eviction(name.as_str().into()), outcome));
            }
            Event::Answered(ticket, outcome) => rule.ended(ticket, Ok(outcome)),
            Event::Shown(change) => rule.observe(&change).unwrap(),
            Event::BecomesReady(name) => {
                self.pods.get_mut(&name).unwrap().ready = true;
                self.show_pod(&name);
            }
            Event::Stops(name) => {
                self.show(0, Change::Deleted(self.pod_draft(&name).object()));
                self.pods.remove(&name);
            }
            Event::Recount(app) => {
                if let Some(most) = self.apps[app].budget {
                    self.set_budget(app, (most - self.down(app), BTreeSet::new()));
                }
            }
        }
    }

    /// Returns whether the drain ended within an hour.
    fn run(&mut self, rule: &mut DrainRule) -> bool {
        while self.millis < 3_600_000 {
            let now: Timestamp = NOW + SignedDuration::from_millis(self.millis);
            let decision = rule.decide(now).unwrap();
            for (ticket, step) in decision.steps {
                match ticket {
                    Ticket::Eviction(_) => self.later(200, Event::Arrives(step.subject.name)),
                    other => self.later(200, Event::Answered(other, Outcome::Done)),
                }
            }
            if decision.done {
                return true;
            }
            match self.queue.first_entry().filter(|next| next.key().0 <= self.millis + 500) {
                Some(next) => {
                    let ((millis, _), event) = next.remove_entry();
                    self.millis = millis;
                    self.handle(event, rule);
                }
                None => self.millis += 500,
            }
        }
        false
    }
}

fn start(apps: Vec<App>, nodes: usize, parallel: usize, seed: u64) -> (Simulation, DrainRule) {
    let mut random = fastrand::Rng::with_seed(seed);
    let names = (0..nodes).map(|index| format!("old-{index}")).chain(["new-0".into()]);
    let names: Vec<_> = names.collect();
    let places =
        (0..apps.len()).flat_map(|app| (0..apps[app].replicas).map(move |index| (app, index)));
    let pods = places.map(|(app, index)| {
        let node = random.choice(&names).unwrap().clone();
        (format!("app{app}-{index}"), SimulatedPod { app, node, ready: true, terminating: false })
    });
    let simulation = Simulation {
        pods: pods.collect(),
        budgets: apps.iter().map(|app| (app.budget.unwrap_or(0), BTreeSet::new())).collect(),
        apps,
        queue: BTreeMap::new(),
        watches_at: [0; 2],
        random,
        millis: 0,
        serial: 0,
        parallel,
        refusals: 0,
    };
    let options = drain_options(&format!("--parallel {parallel}"));
    let scope = Scope::Labelled([(POOL, "old")].into_iter().collect());
    let empty = inventory([]);
    let mut rule = DrainRule::new(Drain::new(&empty, scope, options), &empty);
    let workloads = simulation.apps.iter().enumerate().flat_map(|(index, app)| {
        let budget = app.budget.map(|_| simulation.budget_draft(index));
        budget.into_iter().chain([replica_set(&format!("app{index}"), app.replicas)])
    });
    let pods = simulation.pods.keys().map(|name| simulation.pod_draft(name));
    for draft in names.iter().map(|name| node(name)).chain(workloads).chain(pods) {
        rule.observe(&Change::Applied(draft.object())).unwrap();
    }
    (simulation, rule)
}

fn apps() -> impl Strategy<Value = Vec<App>> {
    let app = (1..9usize, prop::option::of(1..4usize), prop::bool::weighted(0.2));
    let app = app.prop_map(|(replicas, budget, critical)| App { replicas, budget, critical });
    prop::collection::vec(app, 1..5)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 200, ..Default::default() })]

    #[test]
    fn it_keeps_every_limit_is_never_refused_and_ends(apps in apps(), nodes in 1..5usize, parallel in 1..5usize, seed: u64) {
        let (mut simulation, mut rule) = start(apps, nodes, parallel, seed);
        prop_assert!(simulation.run(&mut rule), "it never ended");
        prop_assert!(simulation.pods.values().all(|pod| pod.node == "new-0"), "it ended early");
        prop_assert_eq!(simulation.refusals, 0);
    }
}

#[test]
fn a_budget_that_keeps_refusing_is_asked_only_now_and_then() {
    let (mut simulation, mut rule) =
        start(vec![App { replicas: 8, budget: Some(1), critical: false }], 4, 4, 1);
    // The watch goes on saying that one eviction is allowed.
    simulation.budgets[0].0 = 0;
    assert!(!simulation.run(&mut rule));
    assert!((300..400).contains(&simulation.refusals), "{} in an hour", simulation.refusals);
}

#[test]
fn evictions_under_one_budget_are_spaced_out_and_booked_a_second_ahead() {
    let allows = json!({"status": {"disruptionsAllowed": 100}});
    let budget = budget("db", "db", json!({"maxUnavailable": 100})).with(allows);
    let apps = [app("db", 100, "old-0", |pod| pod), app("web", 4, "old-0", |pod| pod)].concat();
    let inventory = inventory(apps.into_iter().chain([budget, node("old-0")]));
    let drain = Drain::new(&inventory, Scope::Machines([].into()), DrainOptions::default());
    let index = inventory.index;
    let mut pacer = Pacer::default();
    let mut pauses = |app: &str, millis| {
        let due = index.pods_of(&app.into()).filter(|pod| !pacer.is_leaving(pod)).collect_vec();
        let admitted = pacer.admit(&drain, &index, due, NOW + SignedDuration::from_millis(millis));
        admitted.iter().map(|(_, pause)| pause.as_millis()).collect_vec()
    };

    assert_eq!(pauses("db", 0), (0..=1000).step_by(20).collect_vec());
    assert_eq!(pauses("db", 50), [970, 990]);
    assert_eq!(pauses("web", 50), [0, 0], "with no budget, nothing collides");
}
