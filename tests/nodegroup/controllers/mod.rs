//! Karpenter and Cluster API: the suite that all providers share, and what is particular to each.

mod capi;
mod karpenter;
mod stand_in;

use serde_json::json;

use self::stand_in::{DEPLOYMENTS, Flavour, KARPENTER, POOLS, Running};
use super::providers::{Platform, Size, suite};
use crate::support::Cluster;
use crate::support::command::Command;
use crate::support::objects::name_of;

suite!(static_pools, Karpenter);
suite!(machine_deployments, Deployments);
suite!(machine_pools, Pools);

pub type Karpenter = Controlled<0>;
pub type Deployments = Controlled<1>;
pub type Pools = Controlled<2>;

const FLAVOURS: [Flavour; 3] = [KARPENTER, DEPLOYMENTS, POOLS];

/// A cluster that holds its own groups.
pub struct Controlled<const FLAVOUR: usize>(Running);

impl<const FLAVOUR: usize> Platform for Controlled<FLAVOUR> {
    const PROVIDER: &str = FLAVOURS[FLAVOUR].provider;

    fn start(cluster: &Cluster) -> Self {
        Self(Running::start(FLAVOURS[FLAVOUR], cluster.api(), cluster.api()))
    }

    fn aim(&self, command: Command) -> Command {
        command
    }

    fn add_group(&self, name: &str, size: Size) {
        self.0.change(|it| _ = it.api.create(it.flavour.sized_group(name, size)));
    }

    fn size(&self, group: &str) -> Option<Size> {
        let it = self.0.lock();
        Some(it.flavour.size_of(&it.api.find(it.flavour.group, group)?))
    }

    fn machines(&self, group: &str) -> Vec<String> {
        self.0.lock().machines(group).iter().map(|it| name_of(it).into()).collect()
    }

    fn can_launch(&self, group: &str) -> bool {
        self.size(group).is_some_and(|[_, _, max]| max > 0)
    }

    fn autoscale(&self, group: &str, target: usize) {
        self.0.change(|it| {
            it.api.patch(it.flavour.group, group, json!({"spec": {"replicas": target}}));
            for newest in it.machines(group).iter().skip(target) {
                it.api.delete(it.flavour.machine, name_of(newest));
            }
        });
    }

    fn hold_boots(&self, held: bool) {
        self.0.change(|it| it.boots_held = held);
    }

    fn hold_departures(&self, held: bool) {
        self.0.change(|it| it.departures_held = held);
    }
}
