//! Cluster API's core manager and its webhooks, for the Cluster `prod`. The fleet is its infrastructure provider.

use std::fs;
use std::net::TcpStream;

use base64::prelude::*;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::fleet::{FINALIZER, is_terminating};
use super::{Controller, Fleet, install_definitions, kubeconfig_of, spawn};
use crate::support::api::Api;
use crate::support::control_plane::free_port;
use crate::support::home::Home;
use crate::support::objects::{Object, crd, name_of, node, object, secret};
use crate::support::rest::{elements, text};
use crate::support::{Cluster, pki, tools, wait};

pub const CORE: &str = "cluster.x-k8s.io/v1beta2";
pub const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
pub const DEPLOYMENT_NAME: &str = "cluster.x-k8s.io/deployment-name";
pub const POOL_NAME: &str = "cluster.x-k8s.io/pool-name";
pub const DELETE_MARK: &str = "cluster.x-k8s.io/delete-machine";
const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io/v1";
const CONTROL_PLANE: &str = "controlplane.cluster.x-k8s.io/v1";
const TOOL: &str = "cluster-api";

pub fn start(management: &Cluster, workload: Api) -> Controller {
    install_definitions(management, TOOL, "config/crd/bases");
    let kinds =
        ["ExampleCluster", "ExampleMachine", "ExampleMachinePool", "ExampleMachineTemplate"];
    for (api, kind) in kinds
        .map(|kind| (INFRASTRUCTURE, kind))
        .into_iter()
        .chain([(CONTROL_PLANE, "ExamplePlane")])
    {
        management.install(crd(api, kind).label(CORE, "v1"));
    }
    let (home, port, identity) = (Home::new(), free_port(), pki::server_identity());
    home.write("tls.crt", identity.certificate);
    home.write("tls.key", identity.key);
    let process = spawn(TOOL, management, &home, |command| {
        command.arg(format!("--webhook-port={port}")).args([
            "--webhook-cert-dir=.",
            "--health-addr=0",
            "--diagnostics-address=0",
            "--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields",
        ])
    });
    management.restart_controllers();
    wait::until("Cluster API's webhooks", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    management.create_all(webhooks(port));
    adopt(management, &workload);
    Controller::start(process, home, Fleet::new(management.api(), workload), settle)
}

fn webhooks(port: u16) -> Vec<Value> {
    let file = fs::read_to_string(tools::installed_file(TOOL, "config/webhook/manifests.yaml"));
    let file = file.expect("the webhooks' configurations");
    let documents = serde_yaml::Deserializer::from_str(&file);
    let on_loopback = |mut configuration: Value| {
        for webhook in configuration["webhooks"].as_array_mut().expect("a list of webhooks") {
            let url = format!(
                "https://127.0.0.1:{port}{}",
                text(&webhook["clientConfig"]["service"]["path"])
            );
            webhook["clientConfig"] =
                json!({"url": url, "caBundle": BASE64_STANDARD.encode(pki::ca_pem())});
        }
        configuration
    };
    documents
        .map(|document| on_loopback(Value::deserialize(document).expect("a configuration")))
        .collect()
}

fn adopt(management: &Api, workload: &Api) {
    let access = secret("prod-kubeconfig").label(CLUSTER_NAME, "prod");
    management.create(access.set("/stringData/value", kubeconfig_of(workload)));
    let infrastructure = object(INFRASTRUCTURE, "ExampleCluster", "prod")
        .set("/spec/controlPlaneEndpoint", json!({"host": "127.0.0.1", "port": 1}))
        .status(json!({"initialization": {"provisioned": true}}));
    let control_plane = object(CONTROL_PLANE, "ExamplePlane", "prod")
        .set("/spec", json!({}))
        .status(json!({"initialization": {"controlPlaneInitialized": true}, "externalManagedControlPlane": true}));
    let [infrastructure, control_plane] =
        [infrastructure, control_plane].map(|it| reference(&management.create(it)));
    let spec = json!({"infrastructureRef": infrastructure, "controlPlaneRef": control_plane});
    management.create(object(CORE, "Cluster", "prod").set("/spec", spec));
}

fn reference(object: &Value) -> Value {
    let group = text(&object["apiVersion"]).split('/').next();
    json!({"apiGroup": group, "kind": object["kind"], "name": name_of(object)})
}

/// Returns a reference to it. Its machines' nodes are labelled `image=<name>`.
pub fn create_template(api: &Api, name: &str) -> Value {
    let template = object(INFRASTRUCTURE, "ExampleMachineTemplate", name);
    reference(&api.create(template.set("/spec/template/spec/image", name)))
}

fn group(kind: &str, name: &str, replicas: usize, infrastructure: Value) -> Object {
    let machine = json!({"clusterName": "prod", "bootstrap": {"dataSecretName": "join"}, "infrastructureRef": infrastructure});
    object(CORE, kind, name).set(
        "/spec",
        json!({"clusterName": "prod", "replicas": replicas, "template": {"spec": machine}}),
    )
}

/// Creates its template, and returns it for the caller to create.
pub fn machine_deployment(api: &Api, name: &str, replicas: usize) -> Object {
    group("MachineDeployment", name, replicas, create_template(api, name))
        .set("/spec/selector/matchLabels/group", name)
        .set("/spec/template/metadata/labels/group", name)
}

/// Likewise. Without Machines, its instances are only these ids.
pub fn machine_pool(
    api: &Api,
    name: &str,
    replicas: usize,
    without_machines: Option<&[&str]>,
) -> Object {
    let pool = object(INFRASTRUCTURE, "ExampleMachinePool", name).set("/spec", json!({}));
    let pool = match without_machines {
        Some(ids) => pool
            .set("/spec/providerIDList", ids)
            .status(json!({"ready": true, "replicas": ids.len()})),
        None => pool
            .finalizer(FINALIZER)
            .status(json!({"ready": true, "infrastructureMachineKind": "ExampleMachine"})),
    };
    group("MachinePool", name, replicas, reference(&api.create(pool)))
}

fn settle(fleet: &mut Fleet) {
    let api = fleet.api.clone();
    api.list("ExampleMachinePool").iter().for_each(|pool| size_pool(fleet, pool));
    let machines = api.list("ExampleMachine").into_iter();
    for machine in machines.sorted_by_key(|it| it["metadata"]["creationTimestamp"].to_string()) {
        if is_terminating(&machine) {
            fleet.release(&api, &machine);
            continue;
        }
        let (name, labels) = (name_of(&machine), &machine["metadata"]["labels"]);
        let Some(group) = labels[DEPLOYMENT_NAME].as_str().or(labels[POOL_NAME].as_str()) else {
            continue;
        };
        let provider_id = format!("example://{name}");
        if machine["status"].is_null() {
            let launched = json!({"metadata": {"finalizers": [FINALIZER]}, "spec": {"providerID": provider_id}});
            api.patch("ExampleMachine", name, launched);
            api.patch_status(
                "ExampleMachine",
                name,
                json!({"initialization": {"provisioned": true}}),
            );
        }
        let image = machine["spec"]["image"].as_str().unwrap_or(group);
        fleet.run(group, &provider_id, |name| {
            let is_calm = |kind| json!({"type": format!("{kind}Pressure"), "status": "False"});
            let node = node(name).label("image", image);
            ["Memory", "Disk", "PID"]
                .iter()
                .fold(node, |node, kind| node.set("/status/conditions/-", is_calm(kind)))
        });
    }
}

/// A pool's size is its provider's business. Of a surplus, this one deletes the marked Machines and then any.
fn size_pool(fleet: &Fleet, infrastructure: &Value) {
    let (api, name) = (&fleet.api, name_of(infrastructure));
    if infrastructure["status"]["infrastructureMachineKind"].is_null() {
        return;
    }
    let pool = api.find("MachinePool", name).filter(|_| !is_terminating(infrastructure));
    let replicas =
        pool.and_then(|pool| pool["spec"]["replicas"].as_u64()).unwrap_or_default() as usize;
    let of_pool = |kind| {
        api.list(kind)
            .into_iter()
            .filter(|it| it["metadata"]["labels"][POOL_NAME] == name)
            .collect_vec()
    };
    let (machines, instances) = (of_pool("Machine"), of_pool("ExampleMachine"));
    let machine_of = |instance: &Value| {
        machines.iter().find(|it| it["spec"]["infrastructureRef"]["name"] == name_of(instance))
    };
    let live = instances
        .iter()
        .filter(|it| !is_terminating(it) && !machine_of(it).is_some_and(is_terminating));
    let live = live.collect_vec();
    for _ in live.len()..replicas {
        let instance = format!("{name}-{:08x}", fastrand::u32(..));
        let made = object(INFRASTRUCTURE, "ExampleMachine", &instance)
            .label(POOL_NAME, name)
            .label(CLUSTER_NAME, "prod");
        api.create(made.set("/spec/providerID", format!("example://{instance}")));
    }
    let victims = live.iter().filter_map(|it| machine_of(it));
    let victims = victims.sorted_by_key(|it| it["metadata"]["annotations"][DELETE_MARK].is_null());
    victims
        .take(live.len().saturating_sub(replicas))
        .for_each(|it| api.delete("Machine", name_of(it)));

    let ids = instances.iter().map(|it| it["spec"]["providerID"].clone()).collect_vec();
    if ids != elements(&infrastructure["spec"]["providerIDList"]) {
        api.patch_status("ExampleMachinePool", name, json!({"replicas": ids.len()}));
        api.patch("ExampleMachinePool", name, json!({"spec": {"providerIDList": ids}}));
    } else if ids.is_empty() {
        fleet.release(api, infrastructure);
    }
}
