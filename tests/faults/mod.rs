//! Drives a command through one seeded mishap, then runs it again, and compares with an undisturbed run.
//!
//! Each plugin's `under_faults.rs` has the scenarios. `FAULT_SEEDS=0..20 tests/run under_faults` picks the seeds.

mod mishap;
mod outcome;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

pub use self::mishap::Cloud;
use self::mishap::{Ambush, Ambushed, Mishap, is_write};
use self::outcome::{Before, Facts, written};
use crate::support::api::Api;
use crate::support::command::Command;
use crate::support::{Cluster, wait};

/// A command on a prepared cluster, and what must hold around it.
pub struct Trial {
    command: Command,
    cloud: Option<Cloud>,
    elsewhere: Box<dyn Fn() -> Vec<String>>,
    throughout: Box<dyn Fn(&Api) + Sync>,
    after_exit: Box<dyn Fn(&Api)>,
}

impl Trial {
    /// It must succeed when repeated, so a named target needs `--ignore-not-found`.
    pub fn new(command: Command) -> Self {
        Self {
            command,
            cloud: None,
            elsewhere: Box::new(Vec::new),
            throughout: Box::new(|_| ()),
            after_exit: Box::new(|_| ()),
        }
    }

    /// More of the goal state than which objects exist: a cloud group's size, or a field. What the
    /// closure owns, such as a stand-in controller, lives as long as the trial.
    pub fn also_comparing(self, facts: impl Fn() -> Vec<String> + 'static) -> Self {
        Self { elsewhere: Box::new(facts), ..self }
    }

    pub fn striking(self, cloud: Cloud) -> Self {
        Self { cloud: Some(cloud), ..self }
    }

    /// Asserted over and over while the command runs.
    pub fn throughout(self, invariant: impl Fn(&Api) + Sync + 'static) -> Self {
        Self { throughout: Box::new(invariant), ..self }
    }

    /// Asserted whenever the command has ended by itself, even in failure.
    pub fn after_exit(self, check: impl Fn(&Api) + 'static) -> Self {
        Self { after_exit: Box::new(check), ..self }
    }

    fn facts(&self, before: &Before, api: &Api) -> Facts {
        before.changes(api).into_iter().chain((self.elsewhere)()).collect()
    }
}

pub fn survives(set_up: impl Fn(&Cluster) -> Trial) {
    let (goal, allowed, requests, cloud) = {
        let cluster = Cluster::exclusive();
        let (trial, before) = (set_up(&cluster), Before::note(&cluster));
        cluster.forget_requests();
        let Ambushed { output, requests, .. } =
            Ambush::none().run(&cluster, trial.command.clone(), trial.cloud.as_ref());
        output.success();
        let writes = requests.iter().any(|request| is_write(request, trial.cloud.as_ref()));
        assert!(writes, "the scenario writes nothing");
        (trial.facts(&before, &cluster), written(&cluster), requests, trial.cloud.clone())
    };
    assert!(!goal.is_empty(), "the scenario changes nothing");

    for seed in seeds() {
        let mut ambush = Ambush::seeded(seed, &requests, cloud.as_ref());
        loop {
            eprintln!("FAULT_SEEDS={seed}..{}: {ambush:?}", seed + 1);
            let Ambushed { struck, requests, .. } = ride_out(ambush, &set_up, &goal, &allowed);
            if struck {
                break;
            }
            let next = ambush.after_a_miss(seed, &requests, cloud.as_ref());
            ambush = next.expect("the mishap never struck");
        }
    }
}

fn ride_out(
    ambush: Ambush,
    set_up: impl Fn(&Cluster) -> Trial,
    goal: &Facts,
    allowed: &Facts,
) -> Ambushed {
    let cluster = if ambush.mishap == Some(Mishap::ServerRestart) {
        Cluster::fresh()
    } else {
        Cluster::exclusive()
    };
    let (trial, before) = (set_up(&cluster), Before::note(&cluster));
    cluster.forget_requests();
    let (watching, api) = (AtomicBool::new(true), cluster.api());
    let ambushed = thread::scope(|scope| {
        let _stop = Lowered(&watching);
        // The harness's own client does not ride out a restart.
        let (invariant, watching, api) = (&trial.throughout, &watching, &api);
        if ambush.mishap != Some(Mishap::ServerRestart) {
            scope.spawn(move || {
                while watching.load(SeqCst) {
                    invariant(api);
                    thread::sleep(Duration::from_millis(50));
                }
            });
        }
        let ambushed = ambush.run(&cluster, trial.command.clone(), trial.cloud.as_ref());
        let first = &ambushed.output;
        assert!(ambush.allows(first.code), "{first}");
        if first.code == 0 {
            assert_eq!(trial.facts(&before, api), *goal, "exit 0 without the goal state\n{first}");
        }
        if first.code >= 0 {
            (trial.after_exit)(api);
        }
        let rerun = trial.command.clone().run();
        assert_eq!(rerun.code, 0, "the rerun failed\n{first}\n{rerun}");
        assert_eq!(trial.facts(&before, api), *goal, "the rerun ended elsewhere\n{first}\n{rerun}");
        (trial.after_exit)(api);
        ambushed
    });
    wait::until("our locks to go", || {
        cluster
            .list_everywhere("Lease")
            .iter()
            .all(|lease| lease["metadata"]["labels"]["teardown/lock"].is_null())
    });
    let stray: Vec<_> = written(&cluster).difference(allowed).cloned().collect();
    assert!(stray.is_empty(), "changed outside the plan: {stray:?}");
    ambushed
}

/// By default two, which differ from test to test and from commit to commit.
fn seeds() -> std::ops::Range<u64> {
    let Ok(stated) = std::env::var("FAULT_SEEDS") else {
        let mut git = std::process::Command::new("git");
        let commit =
            git.args(["rev-parse", "HEAD"]).current_dir(env!("CARGO_MANIFEST_DIR")).output();
        let mut hasher = DefaultHasher::new();
        (commit.expect("run git").stdout, thread::current().name()).hash(&mut hasher);
        let first = hasher.finish() % 1_000_000;
        return first..first + 2;
    };
    let bounds =
        stated.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    bounds.expect("FAULT_SEEDS should look like 0..20")
}

/// Ends the watcher even when an assertion fails.
struct Lowered<'a>(&'a AtomicBool);

impl Drop for Lowered<'_> {
    fn drop(&mut self) {
        self.0.store(false, SeqCst);
    }
}
