//! Commands that change nothing, so one cluster serves every run.

use std::time::Duration;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::latency::Link;
use crate::measure::{self, Cost, Sample};
use crate::races::{self, POOL};
use crate::support::objects::*;
use crate::support::{Cluster, wait};
use crate::{Entrant, Options, Scale};

const ALL_PODS: &str = "kubectl get pods -A -o json";

pub struct Reads {
    pub name: &'static str,
    prepare: fn(&Cluster, Scale),
    commands: &'static [&'static str],
}

pub const ALL: [Reads; 5] = [
    Reads {
        name: "read-small",
        prepare: small,
        commands: &[
            "kubectl tfclean list",
            "kubectl tfclean --dry-run",
            "kubectl nodegroup list",
            "kubectl nodegroup describe old",
            "kubectl nodegroup drain old --dry-run",
            "kubectl uninstall list",
            "kubectl uninstall big --dry-run",
            "kubectl uninstall doctor",
            "kubectl get pods",
            "helm list",
        ],
    },
    Reads {
        name: "read-slow-credentials",
        prepare: |cluster, scale| {
            small(cluster, scale);
            let reply = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": cluster.admin().token}});
            cluster
                .home()
                .write_executable("login", &format!("#!/bin/sh\nsleep 0.5\necho '{reply}'\n"));
            let exec = json!({"apiVersion": reply["apiVersion"], "command": "./login", "interactiveMode": "Never"});
            cluster.home().write(
                "slow",
                json!({"users": [{"name": "test", "user": {"exec": exec}}]}).to_string(),
            );
        },
        commands: &[
            "KUBECONFIG=slow:$KUBECONFIG kubectl tfclean --dry-run",
            "KUBECONFIG=slow:$KUBECONFIG kubectl get pods",
        ],
    },
    Reads {
        name: "read-crowded",
        prepare: |cluster, scale| {
            races::crowd(cluster, scale);
            small(cluster, scale);
        },
        commands: &[
            "kubectl tfclean --dry-run",
            "kubectl uninstall big --dry-run",
            "kubectl uninstall -l app=part-0 --dry-run",
            "kubectl uninstall doctor",
        ],
    },
    Reads {
        name: "read-1000-nodes",
        prepare: many_nodes,
        commands: &[
            "kubectl nodegroup list",
            "kubectl nodegroup check",
            "kubectl nodegroup describe pool-0",
            "kubectl nodegroup drain pool-0 --dry-run",
            ALL_PODS,
        ],
    },
    Reads {
        name: "read-2000-jobs",
        prepare: many_jobs,
        commands: &["kubectl tfclean list -A", "kubectl tfclean -A --dry-run", ALL_PODS],
    },
];

impl Reads {
    pub fn run(&self, scale: Scale, options: &Options) {
        let cluster = Cluster::fresh();
        (self.prepare)(&cluster, scale);
        wait::until("every pod to start", || {
            std::thread::sleep(Duration::from_secs(1));
            let pending = cluster.call(
                "GET",
                "/api/v1/pods?fieldSelector=status.phase=Pending&limit=1",
                Value::Null,
            );
            pending["items"][0].is_null()
        });
        let commands = self.commands.iter().filter(|line| {
            let is_ours = measure::plugin_in(line).is_some();
            options.only.contains(if is_ours { &Entrant::Plugin } else { &Entrant::Peer })
        });
        for (round_trip, command) in options.round_trips().cartesian_product(commands) {
            let link = Link::to(cluster.port(), round_trip);
            let samples = (0..options.runs).map(|_| {
                Sample::take(&cluster, || Cost::of_command(&cluster, &link.url(), command))
            });
            measure::print_row(
                self.name,
                scale,
                round_trip,
                &format!("`{command}`"),
                samples.collect(),
            );
        }
    }
}

fn small(cluster: &Cluster, _: Scale) {
    cluster.create(node("old-0").label(POOL, "old"));
    cluster.create_all((0..3).flat_map(|index| races::classic_task(index, cluster.namespace())));
    races::install_release(cluster, 3);
    cluster.wait_for_ready_pods(9);
    cluster.create(node("new-0").label(POOL, "new"));
}

/// A pod with about as much in it as a real one has.
pub fn worker(name: &str, node: usize, owner: &Value) -> Object {
    let variables = Value::from_iter(
        (0..10)
            .map(|index| json!({"name": format!("SETTING_{index}"), "value": "a typical value"})),
    );
    pod(name)
        .namespace(owner["metadata"]["namespace"].as_str().expect("a namespaced owner"))
        .owned_by(owner)
        .label("app", name_of(owner))
        .on_node(&format!("node-{node}"))
        .pod_set("/spec/containers/0/env", variables)
        .pod_set("/spec/containers/0/resources/requests", json!({"cpu": "500m", "memory": "1Gi"}))
}

/// Twenty namespaces, with the controllers stopped so that the objects can be made directly.
fn teams(cluster: &Cluster) -> impl Iterator<Item = String> {
    let namespaces = (0..20)
        .map(|index| cluster.extra_namespace(&index.to_string()).namespace().to_owned())
        .collect_vec();
    cluster.stop_controllers();
    namespaces.into_iter().cycle()
}

/// 1,000 nodes in ten groups, and 20,000 pods of 1,000 ReplicaSets.
fn many_nodes(cluster: &Cluster, scale: Scale) {
    let (teams, count) = (teams(cluster), scale.of(1000));
    cluster.create_all(
        (0..count).map(|index| {
            node(&format!("node-{index}")).label(POOL, &format!("pool-{}", index % 10))
        }),
    );
    let sets = cluster.create_all(
        (0..count)
            .zip(teams)
            .map(|(index, team)| replica_set(&format!("app-{index}"), 20).namespace(&team)),
    );
    for (index, set) in sets.iter().enumerate() {
        cluster.create_all((0..20).map(|replica| {
            worker(&format!("app-{index}-{replica}"), (index + replica * 7) % count, set)
        }));
    }
}

/// 2,000 TFJobs of five running pods each. Half of the jobs have finished.
fn many_jobs(cluster: &Cluster, scale: Scale) {
    cluster.install_crd("kubeflow.org/v1", "TFJob");
    let (teams, nodes) = (teams(cluster), scale.of(100));
    cluster.create_all((0..nodes).map(|index| node(&format!("node-{index}"))));
    let jobs = cluster.create_all((0..scale.of(2000)).zip(teams).map(|(index, team)| {
        let state = if index / 20 % 2 == 0 { "Succeeded" } else { "Running" };
        let conditions = json!([{"type": state, "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}]);
        object("kubeflow.org/v1", "TFJob", &format!("job-{index}")).namespace(&team).status(json!({"conditions": conditions}))
    }));
    let pods = jobs.iter().enumerate().cartesian_product(0..5).map(|((index, job), replica)| {
        worker(&format!("job-{index}-worker-{replica}"), index % nodes, job)
            .label("training.kubeflow.org/job-name", name_of(job))
            .label("training.kubeflow.org/operator-name", "tfjob-controller")
            .label("training.kubeflow.org/replica-type", "worker")
    });
    cluster.create_all(pods);
}
