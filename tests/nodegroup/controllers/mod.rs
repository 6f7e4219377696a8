//! The real Karpenter and Cluster API: the suite that all providers share, and what is particular to each.

mod capi;
mod karpenter;
mod karpenter_capacity;

use itertools::Itertools;
use serde_json::{Value, json};

use super::providers::{Platform, Size, suite};
use super::scene::nodes_where;
use crate::support::api::Api;
use crate::support::command::Command;
use crate::support::controllers::capi::{CLUSTER_NAME, DELETE_MARK, DEPLOYMENT_NAME, POOL_NAME};
use crate::support::controllers::karpenter::{POOL_LABEL, node_pool};
use crate::support::controllers::{self, Controller};
use crate::support::objects::{Object, name_of};
use crate::support::{Cluster, wait};

suite!(static_pools, Karpenter, #[ignore = "needs root, for a real controller"]);
suite!(machine_deployments, Deployments, #[ignore = "needs root, for a real controller"]);
suite!(machine_pools, Pools, #[ignore = "needs root, for a real controller"]);

pub type Karpenter = Controlled<0>;
pub type Deployments = Controlled<1>;
pub type Pools = Controlled<2>;

const MIN: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size";
const MAX: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";

struct Flavour {
    provider: &'static str,
    group: &'static str,
    machine: &'static str,
    /// On a machine, with its group's name.
    label: &'static str,
}

const FLAVOURS: [Flavour; 3] = [
    Flavour { provider: "karpenter", group: "NodePool", machine: "NodeClaim", label: POOL_LABEL },
    Flavour {
        provider: "capi",
        group: "MachineDeployment",
        machine: "Machine",
        label: DEPLOYMENT_NAME,
    },
    Flavour { provider: "capi-pool", group: "MachinePool", machine: "Machine", label: POOL_NAME },
];

pub struct Controlled<const FLAVOUR: usize> {
    controller: Controller,
    /// Where the nodes are.
    workload: Api,
}

impl<const FLAVOUR: usize> Controlled<FLAVOUR> {
    const IT: &Flavour = &FLAVOURS[FLAVOUR];
    const IS_KARPENTER: bool = FLAVOUR == 0;

    fn api(&self) -> Api {
        self.controller.fleet().api.clone()
    }

    /// Each of the group's Machines or NodeClaims that has been launched, by the name of its node.
    fn launched(&self, group: &str) -> Vec<(String, Value)> {
        let fleet = self.controller.fleet();
        let machines = fleet.api.list(Self::IT.machine).into_iter().filter_map(|machine| {
            let id = machine["spec"]["providerID"]
                .as_str()
                .or(machine["status"]["providerID"].as_str())?;
            let is_member = machine["metadata"]["labels"][Self::IT.label] == group;
            Some((fleet.node_of(id).filter(|_| is_member)?.to_owned(), machine))
        });
        machines.sorted_by(|one, other| one.0.cmp(&other.0)).collect()
    }

    /// The name of the object behind a node.
    fn machine(&self, node: &str) -> String {
        let group = node.rsplit_once('-').expect("a node of a group").0;
        let (_, machine) =
            self.launched(group).into_iter().find(|(name, _)| name == node).expect("its machine");
        name_of(&machine).into()
    }

    fn sized(&self, name: &str, [target, min, max]: Size) -> Object {
        let (api, min, max) = (self.api(), min.to_string(), max.to_string());
        let group = match FLAVOUR {
            0 => {
                let pool = node_pool(name, &[8]).set("/spec/replicas", target);
                return pool.annotation("teardown/min-size", &min).set("/spec/limits/nodes", max);
            }
            1 => controllers::capi::machine_deployment(&api, name, target),
            _ => controllers::capi::machine_pool(&api, name, target, None),
        };
        group.annotation(MIN, &min).annotation(MAX, &max)
    }

    fn create(&self, group: Object) {
        let group = self.api().create(group);
        if Self::IS_KARPENTER {
            self.api()
                .wait_for("NodePool", name_of(&group), |it| it["status"]["conditions"].is_array());
        }
        self.wait_for_nodes(
            name_of(&group),
            group["spec"]["replicas"].as_u64().unwrap_or_default() as usize,
        );
    }

    /// Until the controller has taken that many nodes in.
    fn wait_for_nodes(&self, group: &str, count: usize) {
        wait::until(&format!("{count} nodes of {group}"), || {
            let adopted = nodes_where(&self.workload, |node| {
                let metadata = &node["metadata"];
                metadata["labels"]["karpenter.sh/initialized"] == "true"
                    || metadata["annotations"][CLUSTER_NAME] == "prod"
            });
            let machines = self.machines(group);
            machines.len() == count && machines.iter().all(|name| adopted.contains(name))
        });
    }
}

impl<const FLAVOUR: usize> Platform for Controlled<FLAVOUR> {
    const PROVIDER: &str = Self::IT.provider;

    fn start(cluster: &Cluster) -> Self {
        let controller = match Self::IS_KARPENTER {
            true => controllers::karpenter::start(cluster),
            false => controllers::capi::start(cluster, cluster.api()),
        };
        Self { controller, workload: cluster.api() }
    }

    fn aim(&self, command: Command) -> Command {
        command
    }

    fn add_group(&self, name: &str, size: Size) {
        self.create(self.sized(name, size));
    }

    /// A limit that is not set reads as 0.
    fn size(&self, group: &str) -> Option<Size> {
        let group = self.api().find(Self::IT.group, group)?;
        let (spec, annotations) = (&group["spec"], &group["metadata"]["annotations"]);
        let (min, max) = match Self::IS_KARPENTER {
            true => (&annotations["teardown/min-size"], &spec["limits"]["nodes"]),
            false => (&annotations[MIN], &annotations[MAX]),
        };
        Some(
            [&spec["replicas"], min, max]
                .map(|it| it.to_string().trim_matches('"').parse().unwrap_or(0)),
        )
    }

    fn machines(&self, group: &str) -> Vec<String> {
        self.launched(group).into_iter().map(|(node, _)| node).collect()
    }

    fn can_launch(&self, group: &str) -> bool {
        self.size(group).is_some_and(|[_, _, max]| max > 0)
    }

    /// The newest machines go.
    fn autoscale(&self, group: &str, target: usize) {
        let (api, surplus) =
            (self.api(), self.launched(group).into_iter().skip(target).collect_vec());
        let mut spec = json!({"replicas": target});
        for (_, machine) in &surplus {
            if Self::IS_KARPENTER {
                spec["limits"] = api.get("NodePool", group)["spec"]["limits"].take();
                api.patch("NodePool", group, json!({"spec": {"limits": {"nodes": "0"}}}));
                api.delete("NodeClaim", name_of(machine));
                api.wait_until_gone("NodeClaim", name_of(machine));
            } else {
                api.patch(
                    "Machine",
                    name_of(machine),
                    json!({"metadata": {"annotations": {DELETE_MARK: "true"}}}),
                );
            }
        }
        api.patch(Self::IT.group, group, json!({"spec": spec}));
        self.wait_for_nodes(group, target);
    }

    fn hold_boots(&self, held: bool) {
        self.controller.fleet().boots_held = held;
    }

    fn hold_departures(&self, held: bool) {
        self.controller.fleet().departures_held = held;
    }
}
