//! Stands in for the controllers of Karpenter and of Cluster API, on a real API server.
//!
//! The kinds have no schema, unless `NODE_CRDS` names a folder with the projects' own definitions.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use itertools::Itertools;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use crate::nodegroup::providers::Size;
use crate::support::api::Api;
use crate::support::objects::*;
use crate::support::rest::text;

pub const MIN: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size";
pub const MAX: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";
pub const DELETE_MARK: &str = "cluster.x-k8s.io/delete-machine";
const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";

#[derive(Clone, Copy, PartialEq)]
pub struct Flavour {
    pub provider: &'static str,
    api_version: &'static str,
    pub group: &'static str,
    pub machine: &'static str,
    label: &'static str,
}

pub const KARPENTER: Flavour = Flavour {
    provider: "karpenter",
    api_version: "karpenter.sh/v1",
    group: "NodePool",
    machine: "NodeClaim",
    label: "karpenter.sh/nodepool",
};
pub const DEPLOYMENTS: Flavour = Flavour {
    provider: "capi",
    api_version: "cluster.x-k8s.io/v1beta2",
    group: "MachineDeployment",
    machine: "Machine",
    label: "cluster.x-k8s.io/deployment-name",
};
pub const POOLS: Flavour = Flavour {
    provider: "capi-pool",
    group: "MachinePool",
    label: "cluster.x-k8s.io/pool-name",
    ..DEPLOYMENTS
};

impl Flavour {
    fn install(&self, api: &Api) {
        for kind in [self.group, self.machine] {
            let scope = if *self == KARPENTER { "Cluster" } else { "Namespaced" };
            let mut definition: Value =
                crd(self.api_version, kind).set("/spec/scope", scope).into();
            if let Ok(folder) = std::env::var("NODE_CRDS") {
                let (group, names) = (&definition["spec"]["group"], &definition["spec"]["names"]);
                let path = format!("{folder}/{}_{}.yaml", text(group), text(&names["plural"]));
                definition = serde_yaml::from_str(
                    &std::fs::read_to_string(path).expect("a file in NODE_CRDS"),
                )
                .expect("a definition");
            }
            api.install(definition);
        }
    }

    fn machine_spec(&self) -> Value {
        let reference =
            |key: &str| json!({key: "example.com", "kind": "Example", "name": "example"});
        match *self == KARPENTER {
            true => json!({"nodeClassRef": reference("group"), "requirements": []}),
            false => json!({
                "clusterName": "prod",
                "bootstrap": {"dataSecretName": "join"},
                "infrastructureRef": reference("apiGroup"),
            }),
        }
    }

    /// With no size and no limits.
    pub fn bare_group(&self, name: &str) -> Object {
        let group = object(self.api_version, self.group, name)
            .set("/spec/template/spec", self.machine_spec());
        match self.group {
            "NodePool" => group,
            "MachinePool" => group.set("/spec/clusterName", "prod"),
            _ => group
                .set("/spec/clusterName", "prod")
                .set("/spec/selector/matchLabels", json!({self.label: name})),
        }
    }

    pub fn sized_group(&self, name: &str, [target, min, max]: Size) -> Object {
        let group = self.bare_group(name).set("/spec/replicas", target);
        let (min, max) = (min.to_string(), max.to_string());
        match *self == KARPENTER {
            true => group.annotation("teardown/min-size", &min).set("/spec/limits/nodes", max),
            false => group.annotation(MIN, &min).annotation(MAX, &max),
        }
    }

    /// A limit that is not set reads as 0.
    pub fn size_of(&self, group: &Value) -> Size {
        let (spec, annotations) = (&group["spec"], &group["metadata"]["annotations"]);
        let (min, max) = match *self == KARPENTER {
            true => (&annotations["teardown/min-size"], &spec["limits"]["nodes"]),
            false => (&annotations[MIN], &annotations[MAX]),
        };
        [&spec["replicas"], min, max]
            .map(|it| it.to_string().trim_matches('"').parse().unwrap_or(0))
    }
}

pub struct Controller {
    pub flavour: Flavour,
    /// Where the groups are.
    pub api: Api,
    /// Where their nodes are.
    workload: Api,
    launched: BTreeMap<String, usize>,
    unbooted: Vec<Object>,
    pub boots_held: bool,
    pub departures_held: bool,
}

impl Controller {
    pub fn machines(&self, group: &str) -> Vec<Value> {
        let mut machines = self.api.list(self.flavour.machine);
        machines.retain(|it| it["metadata"]["labels"][self.flavour.label] == group);
        machines
    }

    pub fn launch(&mut self, group: &Value) {
        let (flavour, count) =
            (self.flavour, self.launched.entry(name_of(group).into()).or_default());
        *count += 1;
        let name = format!("{}-{count}", name_of(group));
        let id = format!("example://{name}");
        let machine = object(flavour.api_version, flavour.machine, &name)
            .label(flavour.label, name_of(group))
            .owned_by(group)
            .finalizer("example.com/termination")
            .set("/spec", flavour.machine_spec());
        let node = node(&name).provider_id(&id);
        let (machine, node) = match flavour == KARPENTER {
            true => (
                machine.status(json!({"providerID": id})),
                node.label(flavour.label, name_of(group)),
            ),
            false => (
                machine.label(CLUSTER_NAME, "prod").set("/spec/providerID", id),
                node.annotation(CLUSTER_NAME, "prod")
                    .annotation("cluster.x-k8s.io/cluster-namespace", self.api.namespace()),
            ),
        };
        self.api.create(machine);
        self.unbooted.push(node);
    }

    pub fn settle(&mut self) {
        let Flavour { group, machine, .. } = self.flavour;
        let (groups, machines) = (self.api.list(group), self.api.list(machine));
        // The two lists must show one moment.
        if groups != self.api.list(group) {
            return self.settle();
        }
        let owner =
            |machine: &Value| text(&machine["metadata"]["ownerReferences"][0]["uid"]).to_owned();
        let mut owned =
            machines.iter().filter(|it| !is_terminating(it)).into_group_map_by(|it| owner(it));
        for group in &groups {
            self.scale(group, owned.remove(uid_of(group)).unwrap_or_default());
        }
        // The garbage collector takes half a minute to notice a new kind.
        owned.remove("");
        owned.values().flatten().for_each(|it| self.api.delete(machine, name_of(it)));
        if !self.departures_held {
            for gone in self.api.list(machine).iter().filter(|it| is_terminating(it)) {
                self.api.patch(machine, name_of(gone), json!({"metadata": {"finalizers": null}}));
            }
        }
        if !self.boots_held {
            self.workload.create_all(self.unbooted.drain(..));
        }
    }

    /// Of a surplus it deletes the marked machines and then the oldest, drained or not.
    fn scale(&mut self, group: &Value, mut machines: Vec<&Value>) {
        if group["spec"]["replicas"].is_null() || !group["spec"]["providerIDList"].is_null() {
            return;
        }
        let [target, _, max] = self.flavour.size_of(group);
        let allowed = if self.flavour == KARPENTER { target.min(max) } else { target };
        (machines.len()..allowed).for_each(|_| self.launch(group));
        machines.sort_by_key(|it| it["metadata"]["annotations"][DELETE_MARK].is_null());
        for surplus in &machines[..machines.len().saturating_sub(target)] {
            self.api.delete(self.flavour.machine, name_of(surplus));
        }
    }
}

fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// A controller that settles over and over, until this is dropped.
pub struct Running {
    controller: Arc<Mutex<Controller>>,
    thread: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Running {
    pub fn start(flavour: Flavour, api: Api, workload: Api) -> Self {
        flavour.install(&api);
        let controller = Arc::new(Mutex::new(Controller {
            flavour,
            api,
            workload,
            launched: BTreeMap::new(),
            unbooted: Vec::new(),
            boots_held: false,
            departures_held: false,
        }));
        let ((stop, stopped), shared) = (mpsc::channel(), controller.clone());
        let thread = thread::spawn(move || {
            while stopped.recv_timeout(Duration::from_millis(150)) == Err(RecvTimeoutError::Timeout)
            {
                // Like a real one, it tries again while the API server restarts.
                _ = catch_unwind(AssertUnwindSafe(|| shared.lock().settle()));
            }
        });
        Self { controller, thread: Some((stop, thread)) }
    }

    pub fn lock(&self) -> MutexGuard<'_, Controller> {
        self.controller.lock()
    }

    /// Returns once the controller has acted on the change.
    pub fn change(&self, change: impl FnOnce(&mut Controller)) {
        let mut controller = self.lock();
        change(&mut controller);
        controller.settle();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}
