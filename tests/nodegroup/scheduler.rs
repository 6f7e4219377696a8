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

fn fits_once_the_old_pods_are_deleted(cluster: &Cluster, running: usize) -> bool {
    for node in nodes_where(cluster, |node| name_of(node).starts_with("old")) {
        cluster.patch("Node", &node, json!({"spec": {"unschedulable": true}}));
    }
    pods_on(cluster, "old").iter().for_each(|pod| cluster.delete("Pod", pod));
    wait::until("the old nodes to empty", || pods_on(cluster, "old").is_empty());
    comes_up(cluster, running, UNSCHEDULABLE_FOR)
}

fn try_seed(seed: u64) -> Ending {
    let cluster = Cluster::exclusive();
    let running = populate(&cluster, &mut Rng::with_seed(seed));
    let drain = cluster.kubectl("nodegroup drain old --yes --give-up-after 8s").run();
    let ending = match drain.code {
        0 => Ending::Drained,
        3 if fits_once_the_old_pods_are_deleted(&cluster, running) => Ending::FalseBlocker,
        3 => Ending::Foreseen,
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

/// Two pods on `old-1` each take one of something, and `offer` says how many a node has. The plan
/// and the scheduler must agree that one on `new-1` is too few, and that two are enough.
fn agrees_on_slots(prepare: fn(&Cluster), offer: fn(&str, usize) -> Object, why: &str) {
    for slots in [1, 2] {
        let cluster = Cluster::exclusive();
        cluster.create_all([member("old-1"), offer("old-1", 2)]);
        prepare(&cluster);
        cluster.wait_for_ready_pods(2);
        cluster.create_all([member("new-1"), offer("new-1", slots)]);

        let drain = cluster.kubectl("nodegroup drain old --yes").run();

        if slots == 1 {
            drain.exits(3).stderr_has(why);
            assert!(!fits_once_the_old_pods_are_deleted(&cluster, 2));
        } else {
            drain.success();
            assert_eq!(pods_on(&cluster, "new").len(), 2);
        }
    }
}

const DRIVER: &str = "example.test";

#[test]
fn volume_limits_count_as_for_the_scheduler() {
    fn with_volume(name: &str) -> [Object; 3] {
        let common = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": ""});
        let volume = object("v1", "PersistentVolume", name)
            .set("/spec", common.clone())
            .set("/spec/capacity/storage", "1Gi")
            .set("/spec/csi", json!({"driver": DRIVER, "volumeHandle": name}));
        let claim = object("v1", "PersistentVolumeClaim", name)
            .set("/spec", common)
            .set("/spec/volumeName", name)
            .set("/spec/resources/requests/storage", "1Gi");
        let mount = json!({"name": "data", "persistentVolumeClaim": {"claimName": name}});
        [volume, claim, deployment(name, 1).pod_set("/spec/volumes/-", mount)]
    }
    agrees_on_slots(
        |cluster| {
            ["a", "b"].into_iter().flat_map(with_volume).for_each(|it| _ = cluster.create(it))
        },
        |node, count| {
            let driver = json!({"name": DRIVER, "nodeID": node, "allocatable": {"count": count}});
            object("storage.k8s.io/v1", "CSINode", node).set("/spec/drivers/-", driver)
        },
        "can attach no more volumes",
    );
}

#[test]
fn devices_count_as_for_the_scheduler() {
    const API: &str = "resource.k8s.io/v1";
    let prepare = |cluster: &Cluster| {
        let request = json!({"name": "gpu", "exactly": {"deviceClassName": "gpu"}});
        let claim = json!({"name": "gpu", "resourceClaimTemplateName": "gpu"});
        cluster.create(object(API, "DeviceClass", "gpu").set("/spec", json!({})));
        let template = object(API, "ResourceClaimTemplate", "gpu");
        cluster.create(template.set("/spec/spec/devices/requests/-", request));
        cluster.create(deployment("model", 2).pod_set("/spec/resourceClaims/-", claim));
    };
    let offer = |node: &str, count| {
        let devices = (0..count).map(|it| json!({"name": format!("gpu-{it}")})).collect_vec();
        let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
        let spec = json!({"driver": DRIVER, "nodeName": node, "pool": pool, "devices": devices});
        object(API, "ResourceSlice", node).set("/spec", spec)
    };
    agrees_on_slots(prepare, offer, "lack a free device");
}

#[test]
fn a_pod_that_fits_by_preempting_is_a_warning_and_does_move() {
    let cluster = Cluster::exclusive();
    let big = |app: Object| app.pod_set("/spec/containers/0/resources/requests/cpu", "40");
    let class = |name, policy| {
        object("scheduling.k8s.io/v1", "PriorityClass", name)
            .set("/value", 1000)
            .set("/preemptionPolicy", policy)
    };
    cluster.create_all([class("high", "PreemptLowerPriority"), class("polite", "Never")]);
    cluster.create_all(["old-1", "other-1", "new-1"].map(member));
    let important = |name, node, class| {
        let preference = json!({"matchExpressions": [{"key": HOST, "operator": "In", "values": [node, "new-1"]}]});
        let terms = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/-";
        big(deployment(name, 1))
            .pod_set("/spec/priorityClassName", class)
            .pod_set(terms, preference)
    };
    cluster.create(big(pod("filler")).on_node("new-1"));
    cluster.create_all([important("api", "old-1", "high"), important("shy", "other-1", "polite")]);
    cluster.wait_for_ready_pods(3);

    cluster.kubectl("nodegroup drain other --yes").run().exits(3).stderr_has("lack room");
    cluster.kubectl("nodegroup drain old --yes").succeeds().stderr_has("only by preempting");

    assert!(pods_on(&cluster, "new").iter().exactly_one().is_ok_and(|it| it.starts_with("api")));
}
