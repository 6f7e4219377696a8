//! The fit check beside the real scheduler, on small clusters that are drawn from seeds.
//!
//! `FIT_CLUSTERS` says how many.

use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

use super::scene::*;
use crate::support::api::is_ready;
use crate::support::objects::*;
use crate::support::{Cluster, wait};

/// Longer than the scheduler's first two backoffs together.
const UNSCHEDULABLE_FOR: Duration = Duration::from_secs(4);
const AT_ONCE: u64 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Ending {
    Drained,
    Foreseen,
    Unforeseen,
    FalseBlocker,
}

fn machine(name: &str, random: &mut Rng) -> Object {
    let zone = ["a", "b", "c"][random.usize(..3)];
    member(name).label(ZONE, zone).capacity("cpu", &random.u8(3..=8).to_string())
}

fn app(number: usize, random: &mut Rng) -> Object {
    let (name, replicas) = (format!("app{number}"), random.u32(1..=3));
    let app = match random.u8(..3) {
        0 => stateful_set(&name, replicas).set("/spec/podManagementPolicy", "Parallel"),
        _ => deployment(&name, replicas),
    };
    let app = app.pod_set(
        "/spec/containers/0/resources/requests/cpu",
        format!("{}m", random.u32(1..=6) * 250),
    );
    let key = if random.bool() { HOST } else { ZONE };
    match random.u8(..8) {
        0 | 1 => apart(app, key),
        2 | 3 => spread(app, key),
        4 => app.pod_set(
            "/spec/containers/0/ports",
            json!([{"containerPort": 80, "hostPort": random.u16(80..=81)}]),
        ),
        5 if number > 0 => {
            let term =
                json!([{"topologyKey": key, "labelSelector": {"matchLabels": {"app": "app0"}}}]);
            app.pod_set(
                "/spec/affinity/podAffinity/requiredDuringSchedulingIgnoredDuringExecution",
                term,
            )
        }
        _ => app,
    }
}

fn is_unschedulable(pod: &Value) -> bool {
    pod["status"]["conditions"]
        .as_array()
        .is_some_and(|all| all.iter().any(|it| it["reason"] == "Unschedulable"))
}

/// Whether `wanted` pods become ready, and not one stays unschedulable for `patience`.
fn comes_up(cluster: &Cluster, wanted: usize, patience: Duration) -> bool {
    let (mut ready, mut changed) = (0, Instant::now());
    wait::until_ok("the scheduler's answer", || {
        let pods = cluster.list("Pod");
        let now_ready = pods.iter().filter(|pod| is_ready(pod)).count();
        if now_ready != ready {
            (ready, changed) = (now_ready, Instant::now());
        }
        let stuck = pods.iter().filter(|pod| is_unschedulable(pod)).count();
        let is_over = ready == wanted || (ready + stuck == wanted && changed.elapsed() >= patience);
        if is_over { Ok(ready == wanted) } else { Err(format!("{ready} of {wanted} are ready")) }
    })
}

/// Returns how many pods run. An app that does not fit from the start is left out.
fn populate(cluster: &Cluster, random: &mut Rng) -> usize {
    let names = (0..random.usize(1..=2)).map(|it| format!("old-{it}"));
    let names = names.chain((0..random.usize(1..=4)).map(|it| format!("new-{it}"))).collect_vec();
    cluster.create_all(names.iter().map(|name| machine(name, random)).collect_vec());
    wait::until("the nodes to take pods", || {
        nodes_where(cluster, |node| node["spec"]["taints"].is_array()).is_empty()
    });
    let mut running = 0;
    for number in 0..random.usize(2..=4) {
        let app = cluster.create(app(number, random));
        let replicas = app["spec"]["replicas"].as_u64().expect("replicas") as usize;
        if comes_up(cluster, running + replicas, Duration::from_millis(300)) {
            running += replicas;
        } else {
            cluster.delete(app["kind"].as_str().expect("a kind"), name_of(&app));
            wait::until("its pods to go", || cluster.list("Pod").len() == running);
        }
    }
    running
}

fn try_seed(seed: u64) -> Ending {
    let cluster = Cluster::exclusive();
    let running = populate(&cluster, &mut Rng::with_seed(seed));
    let drain = cluster.kubectl("nodegroup drain old --yes --give-up-after 8s").run();
    let ending = match drain.code {
        0 => Ending::Drained,
        3 => {
            for node in nodes_where(&cluster, |node| name_of(node).starts_with("old")) {
                cluster.patch("Node", &node, json!({"spec": {"unschedulable": true}}));
            }
            let old = cluster.list("Pod").into_iter().filter(|pod| {
                pod["spec"]["nodeName"].as_str().is_some_and(|it| it.starts_with("old"))
            });
            old.for_each(|pod| cluster.delete("Pod", name_of(&pod)));
            wait::until("the old nodes to empty", || pods_on(&cluster, "old").is_empty());
            if comes_up(&cluster, running, UNSCHEDULABLE_FOR) {
                Ending::FalseBlocker
            } else {
                Ending::Foreseen
            }
        }
        _ => Ending::Unforeseen,
    };
    if ending == Ending::Drained {
        let ready = cluster.list("Pod").iter().filter(|pod| is_ready(pod)).count();
        assert!(ready >= running && pods_on(&cluster, "old").is_empty(), "seed {seed}: {drain}");
    } else if ending != Ending::Foreseen {
        println!("seed {seed}: {ending:?}\n{drain}");
    }
    ending
}

#[test]
fn it_never_blocks_a_drain_that_would_succeed_and_foresees_most_stalls() {
    let clusters: u64 = std::env::var("FIT_CLUSTERS")
        .map_or(6, |count| count.parse().expect("FIT_CLUSTERS should be a number"));
    let lane = |first| {
        thread::spawn(move || {
            (first..clusters).step_by(AT_ONCE as usize).map(try_seed).collect_vec()
        })
    };
    let lanes = (0..AT_ONCE).map(lane).collect_vec();
    let endings = lanes.into_iter().flat_map(|lane| lane.join().unwrap()).counts();
    println!("{endings:?}");

    let count = |ending| endings.get(&ending).copied().unwrap_or_default();
    assert_eq!(count(Ending::FalseBlocker), 0);
    // Which node the scheduler picks is partly chance, so a small sample may hold one miss.
    let stalls = count(Ending::Foreseen) + count(Ending::Unforeseen);
    assert!(count(Ending::Unforeseen) <= (stalls / 20).max(1), "{endings:?}");
}
