//! Full runs. Each entrant gets a cluster of its own, and the clock stops at the goal state.

use std::thread::sleep;
use std::time::Duration;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::latency::Link;
use crate::measure::{self, Cost, Sample};
use crate::support::api::{Api, is_ready};
use crate::support::objects::*;
use crate::support::rest::{Rest, elements};
use crate::support::{Cluster, kubelet, wait};
use crate::{Entrant, Options, Scale, bare, reads};

pub const POOL: &str = "eks.amazonaws.com/nodegroup";

pub struct Race {
    pub name: &'static str,
    prepare: fn(&Cluster, Scale) -> Course,
    plugin: &'static str,
    peers: &'static [&'static str],
    slow_peers: &'static [&'static str],
}

/// What a prepared cluster asks of an entrant.
struct Course {
    bare_client: Box<dyn Fn(&Rest)>,
    /// Lists that are empty in the goal state.
    goal: Vec<String>,
    /// How many pods are ready then. No entrant's clock stops before they are.
    ready: Option<usize>,
}

const DRAIN: Race = Race {
    name: "drain",
    prepare: |cluster, scale| {
        drain(
            cluster,
            scale.of(20),
            (0..scale.of(20)).map(|app| deployment(&format!("app-{app}"), 10)),
            None,
        )
    },
    plugin: "kubectl nodegroup drain old --yes",
    peers: &[
        "kubectl get nodes -l eks.amazonaws.com/nodegroup=old -o name | xargs -n1 -P0 kubectl drain",
    ],
    slow_peers: &["kubectl drain -l eks.amazonaws.com/nodegroup=old"],
};

const HELM: Race = Race {
    name: "helm",
    prepare: release,
    plugin: "kubectl uninstall helm/big --yes",
    peers: &["helm uninstall big --wait"],
    slow_peers: &[],
};

pub const ALL: [Race; 13] = [
    Race {
        name: "classic",
        prepare: |cluster, scale| classic(cluster, scale.of(200), &[cluster.api()]),
        plugin: "kubectl tfclean --yes",
        peers: &["kubectl get svc,rc -o name | xargs -n10 -P16 kubectl delete --wait=false"],
        slow_peers: &["kubectl delete svc,rc --all --wait=false"],
    },
    Race {
        name: "classic-many-namespaces",
        prepare: |cluster, scale| {
            let namespaces = (0..scale.of(50))
                .map(|index| cluster.extra_namespace(&index.to_string()))
                .collect_vec();
            classic(cluster, scale.of(200), &namespaces)
        },
        plugin: "kubectl tfclean -A --running --yes",
        peers: &[],
        slow_peers: &["kubectl delete svc,rc -A -l tf-worker --wait=false"],
    },
    DRAIN,
    Race {
        name: "drain-budgeted",
        prepare: |cluster, scale| {
            drain(
                cluster,
                scale.of(4),
                (0..scale.of(5)).map(|app| deployment(&format!("app-{app}"), 8)),
                Some(1),
            )
        },
        ..DRAIN
    },
    Race {
        name: "drain-slow-start",
        prepare: |cluster, scale| {
            let app = |app| {
                deployment(&format!("app-{app}"), 8).pod_annotation(kubelet::READY_AFTER, "3s")
            };
            let course = drain(cluster, scale.of(4), (0..scale.of(5)).map(app), Some(1));
            Course { ready: Some(8 * scale.of(5)), ..course }
        },
        ..DRAIN
    },
    Race {
        name: "drain-one-huge-budget",
        prepare: |cluster, scale| {
            drain(
                cluster,
                scale.of(20),
                [deployment("app", scale.of(200) as u32)],
                Some(scale.of(20)),
            )
        },
        ..DRAIN
    },
    Race {
        name: "drain-statefulsets",
        prepare: |cluster, scale| {
            drain(
                cluster,
                scale.of(4),
                (0..scale.of(10)).map(|app| stateful_set(&format!("db-{app}"), 3)),
                Some(1),
            )
        },
        ..DRAIN
    },
    Race {
        name: "drain-crowded",
        prepare: |cluster, scale| {
            let course = (DRAIN.prepare)(cluster, scale);
            bystanders(cluster, scale);
            course
        },
        ..DRAIN
    },
    HELM,
    Race {
        name: "helm-crowded",
        prepare: |cluster, scale| {
            crowd(cluster, scale);
            release(cluster, scale)
        },
        ..HELM
    },
    Race {
        name: "restore",
        prepare: removed_release,
        plugin: "kubectl uninstall restore --yes",
        peers: &["helm install big ./chart --wait"],
        slow_peers: &[],
    },
    Race {
        name: "node-cleanup",
        prepare: agents,
        plugin: "kubectl uninstall -f agents.yaml --node-cleanup ds/a --node-cleanup ds/b --node-cleanup ds/c --cleanup-env CLEAN=1 --yes",
        peers: &[],
        slow_peers: &[],
    },
    Race {
        name: "manifest-3mb",
        prepare: manifest,
        plugin: "kubectl uninstall -f big.yaml --yes",
        peers: &["kubectl delete -f big.yaml --wait=false"],
        slow_peers: &[],
    },
];

impl Race {
    pub fn run(&self, scale: Scale, options: &Options) {
        let plugin = [(Entrant::Plugin, Some(self.plugin)), (Entrant::Bare, None)];
        let peers = self.peers.iter().map(|&line| (Entrant::Peer, Some(line)));
        let slow_peers = self.slow_peers.iter().map(|&line| (Entrant::SlowPeer, Some(line)));
        let entrants = plugin.into_iter().chain(peers).chain(slow_peers);
        let commands = entrants.filter(|(who, _)| options.only.contains(who)).map(|(_, line)| line);
        for (round_trip, command) in options.round_trips().cartesian_product(commands) {
            let samples =
                (0..options.runs).map(|_| self.sample(scale, round_trip, command)).collect();
            let entrant = command.map_or("bare client".into(), |line| format!("`{line}`"));
            measure::print_row(self.name, scale, round_trip, &entrant, samples);
        }
    }

    fn sample(&self, scale: Scale, round_trip: Duration, command: Option<&str>) -> Sample {
        let cluster = Cluster::fresh();
        let mut course = (self.prepare)(&cluster, scale);
        let link = Link::to(cluster.port(), round_trip);
        sleep(Duration::from_secs(1)); // The controllers finish writing statuses.
        let is_plugin = command == Some(self.plugin);
        let sample = Sample::take(&cluster, || {
            let rest = Rest::new(link.url(), Some(cluster.admin().token.clone()));
            let mut cost = match command {
                Some(line) => Cost::of_command(&cluster, &link.url(), line),
                None => Cost::of(|| (course.bare_client)(&rest)),
            };
            if !is_plugin || course.ready.is_some() {
                let finish = || wait::until("the goal state", || course.is_reached(&cluster));
                cost.seconds += Cost::of(finish).seconds;
            }
            cost
        });
        assert!(course.is_reached(&cluster), "the plugin exited before the goal state");
        sample
    }
}

impl Course {
    fn is_reached(&mut self, api: &Api) -> bool {
        let is_empty = |list: &mut String| {
            elements(&api.call("GET", &format!("{list}&limit=1"), Value::Null)["items"]).is_empty()
        };
        while self.goal.pop_if(is_empty).is_some() {}
        // Deployments are fewer to list than their pods, and are what Helm waits for.
        let ready = || {
            api.list("Deployment")
                .iter()
                .filter_map(|it| it["status"]["readyReplicas"].as_u64())
                .sum::<u64>()
        };
        self.goal.is_empty() && self.ready.is_none_or(|wanted| ready() == wanted as u64)
    }

    fn deleting(objects: Vec<Value>, goal: &[&str]) -> Self {
        Self {
            bare_client: Box::new(move |rest| bare::delete(rest, &objects)),
            goal: goal.iter().map(|&list| list.into()).collect(),
            ready: None,
        }
    }
}

fn add_nodes(api: &Api, group: &str, count: usize) -> Vec<Value> {
    api.create_all((0..count).map(|index| node(&format!("{group}-{index}")).label(POOL, group)))
}

fn ready_pods(api: &Api, count: usize) -> Vec<Value> {
    wait::until_ok("the pods", || {
        sleep(Duration::from_millis(300));
        let pods = api.list_everywhere("Pod");
        if pods.iter().filter(|pod| is_ready(pod)).count() == count {
            Ok(pods)
        } else {
            Err("not ready".into())
        }
    })
}

pub fn classic_task(index: usize, namespace: &str) -> [Object; 2] {
    let (name, labels) = (format!("tf-worker{index}"), json!({"tf-worker": index.to_string()}));
    let parts = [
        replication_controller(&name, 1).pod_set("/metadata/labels", labels.clone()),
        service(&name).set("/spec/selector", labels.clone()),
    ];
    parts.map(|part| part.namespace(namespace).set("/metadata/labels", labels.clone()))
}

fn classic(cluster: &Cluster, tasks: usize, namespaces: &[Api]) -> Course {
    add_nodes(cluster, "any", tasks / 50 + 1);
    let objects = cluster.create_all(
        (0..tasks)
            .zip(namespaces.iter().cycle())
            .flat_map(|(index, api)| classic_task(index, api.namespace())),
    );
    ready_pods(cluster, tasks);
    Course::deleting(
        objects,
        &[
            "/api/v1/services?labelSelector=tf-worker",
            "/api/v1/replicationcontrollers?",
            "/api/v1/pods?",
        ],
    )
}

/// Pods take 1 s to stop and, under a budget, 0.5 s to start.
fn drain(
    cluster: &Cluster,
    nodes: usize,
    apps: impl IntoIterator<Item = Object>,
    max_unavailable: Option<usize>,
) -> Course {
    let old = add_nodes(cluster, "old", nodes);
    let start = if max_unavailable.is_some() { "500ms" } else { "0s" };
    let apps = cluster.create_all(apps.into_iter().map(|app| {
        let own = app["spec"]["template"]["metadata"]["annotations"][kubelet::READY_AFTER].as_str();
        let start = own.unwrap_or(start).to_owned();
        app.pod_annotation(kubelet::STOP_AFTER, "1s").pod_annotation(kubelet::READY_AFTER, &start)
    }));
    let pods = ready_pods(
        cluster,
        apps.iter().filter_map(|app| app["spec"]["replicas"].as_u64()).sum::<u64>() as usize,
    );
    // So that one cheap list tells whether they have gone.
    for pod in &pods {
        cluster.patch("Pod", name_of(pod), json!({"metadata": {"labels": {"moving": "true"}}}));
    }
    add_nodes(cluster, "new", nodes);
    cluster.create_all(
        apps.iter().filter_map(|app| Some(pdb(name_of(app), "maxUnavailable", max_unavailable?))),
    );

    // A budget gets as many lanes as it allows evictions at once.
    let lane = |(index, pod): &(usize, Value)| {
        (
            pod["metadata"]["labels"]["app"].to_string(),
            index % max_unavailable.unwrap_or(usize::MAX),
        )
    };
    let lanes = pods.into_iter().enumerate().into_group_map_by(lane).into_values();
    let as_pod = |(_, pod)| Object::from(pod).set("/apiVersion", "v1").set("/kind", "Pod").into();
    let lanes = lanes.map(|pods| pods.into_iter().map(as_pod).collect_vec()).collect_vec();
    Course {
        goal: vec![format!("/api/v1/namespaces/{}/pods?labelSelector=moving", cluster.namespace())],
        ready: None,
        bare_client: Box::new(move |rest| bare::drain(rest, &old, &lanes)),
    }
}

/// 10,000 pods on 100 nodes that take no part.
fn bystanders(cluster: &Cluster, scale: Scale) {
    let (others, nodes) = (cluster.extra_namespace("others"), scale.of(100));
    let closed = |index| node(&format!("node-{index}")).set("/spec/unschedulable", true);
    cluster.create_all((0..nodes).map(closed));
    let owner = others.create(config_map("owner"));
    cluster.create_all((0..nodes * 100).map(|index| {
        reads::worker(&format!("other-{index}"), index % nodes, &owner)
            .status(json!({"phase": "Running"}))
    }));
}

/// 300 CRDs and 2,000 Secrets that have nothing to do with the work.
pub fn crowd(cluster: &Cluster, scale: Scale) {
    cluster.create_all((0..scale.of(300)).map(|index| {
        crd(&format!("group{}.example.test/v1", index / 10), &format!("Kind{index}"))
    }));
    cluster.create_all(
        (0..scale.of(2000)).map(|index| {
            secret(&format!("other-{index}")).set("/stringData/key", "x".repeat(1000))
        }),
    );
}

pub fn install_release(cluster: &Cluster, parts: usize) -> Vec<Value> {
    let objects = (0..parts).flat_map(|index| {
        let name = &format!("part-{index}");
        let namespaced = [
            deployment(name, 2),
            service(name),
            config_map(name),
            secret(name),
            object("v1", "ServiceAccount", name),
        ];
        namespaced.map(|object| object.namespace(cluster.namespace())).into_iter().chain([role(
            "ClusterRole",
            name,
            vec![],
        )])
    });
    let objects = objects.map(Value::from).collect_vec();
    cluster.home().write("chart/Chart.yaml", "{apiVersion: v2, name: big, version: 1.0.0}");
    cluster.home().write("chart/templates/all.yaml", objects.iter().join("\n---\n"));
    cluster.helm(4, "install big ./chart").succeeds();
    objects
}

fn release(cluster: &Cluster, scale: Scale) -> Course {
    add_nodes(cluster, "any", scale.of(50) / 25 + 1);
    let objects = install_release(cluster, scale.of(50));
    ready_pods(cluster, 2 * scale.of(50));
    Course::deleting(
        objects,
        &["/api/v1/services?labelSelector=app.kubernetes.io/managed-by", "/api/v1/pods?"],
    )
}

fn removed_release(cluster: &Cluster, scale: Scale) -> Course {
    add_nodes(cluster, "any", scale.of(50) / 25 + 1);
    let objects = install_release(cluster, scale.of(50));
    ready_pods(cluster, 2 * scale.of(50));
    cluster.kubectl("uninstall helm/big --yes").succeeds();
    Course {
        bare_client: Box::new(move |rest| bare::create(rest, &objects)),
        goal: Vec::new(),
        ready: Some(2 * scale.of(50)),
    }
}

/// Three components on 100 nodes.
fn agents(cluster: &Cluster, scale: Scale) -> Course {
    let nodes = scale.of(100);
    add_nodes(cluster, "any", nodes);
    let agents = ["a", "b", "c"].map(daemon_set);
    cluster
        .home()
        .write("agents.yaml", agents.iter().map(|agent| agent.to_string()).join("\n---\n"));
    let agents = cluster.create_all(agents);
    ready_pods(cluster, 3 * nodes);
    Course {
        bare_client: Box::new(move |rest| bare::clean_nodes(rest, &agents, nodes)),
        goal: vec!["/api/v1/pods?".into()],
        ready: None,
    }
}

fn manifest(cluster: &Cluster, scale: Scale) -> Course {
    let settings = || {
        Value::from_iter(
            (0..200).map(|key| (format!("setting-{key}"), "a value of about thirty bytes...")),
        )
    };
    let maps = (0..scale.of(300)).map(|index| {
        config_map(&format!("map-{index}")).label("big", "true").set("/data", settings())
    });
    let maps = maps.map(Value::from).collect_vec();
    cluster.home().write(
        "big.yaml",
        maps.iter().map(|map| serde_yaml::to_string(map).expect("YAML")).join("---\n"),
    );
    Course::deleting(cluster.create_all(maps), &["/api/v1/configmaps?labelSelector=big"])
}
