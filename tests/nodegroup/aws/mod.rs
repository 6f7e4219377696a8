//! AWS: the suite that all providers share, on each kind of group, and what is particular to it.

mod account;
mod auth;
mod blockers;
mod changes;
mod deletion;
mod discovery;
mod eksctl;
mod layer;
mod moto;
mod shared_role;

use std::ops::Deref;

use itertools::Itertools;

use self::account::{Account, Kind};
use super::providers::{Platform, Size, suite};
use crate::faults::Cloud;
use crate::support::Cluster;
use crate::support::command::Command;

suite!(stack, Stacks);
suite!(managed, Managed);
suite!(plain, Plain);

pub type Stacks = Aws<0>;
pub type Managed = Aws<1>;
pub type Plain = Aws<2>;

const KINDS: [(Kind, &str); 3] =
    [(Kind::Stack, "eksctl"), (Kind::Managed, "eks"), (Kind::Plain, "asg")];

/// An account whose groups are of one of the [`KINDS`], unless a test says otherwise.
pub struct Aws<const KIND: usize>(Account);

impl<const KIND: usize> Deref for Aws<KIND> {
    type Target = Account;

    fn deref(&self) -> &Account {
        &self.0
    }
}

impl<const KIND: usize> Platform for Aws<KIND> {
    const PROVIDER: &str = KINDS[KIND].1;

    fn start(cluster: &Cluster) -> Self {
        Self(Account::new(cluster))
    }

    fn aim(&self, command: Command) -> Command {
        self.0.aim(command)
    }

    fn cloud(&self) -> Option<Cloud> {
        Some(self.0.cloud())
    }

    fn add_group(&self, name: &str, size: Size) {
        self.add(KINDS[KIND].0, name, size);
    }

    fn size(&self, group: &str) -> Option<Size> {
        self.layer().size(group)
    }

    fn machines(&self, name: &str) -> Vec<String> {
        let layer = self.layer();
        let group = &layer.groups[name];
        let members = layer.moto.describe(&group.scaling).values("InstanceId");
        let numbers = group.booted.iter().positions(|id| members.contains(id));
        numbers.map(|index| format!("{name}-{}", index + 1)).collect()
    }

    fn can_launch(&self, group: &str) -> bool {
        let layer = self.layer();
        let described = layer.moto.describe(&layer.groups[group].scaling);
        // cluster-autoscaler goes by the maximum alone.
        !described.values("ProcessName").contains(&"Launch".into())
            || described.values("MaxSize") != described.values("DesiredCapacity")
    }

    /// It grows by the target size, and shrinks by terminating the newest instances.
    fn autoscale(&self, name: &str, target: usize) {
        let mut layer = self.layer();
        let group = &layer.groups[name];
        for id in group.booted.iter().skip(target) {
            let parameters = [("InstanceId", &**id), ("ShouldDecrementDesiredCapacity", "true")];
            layer.moto.scaling("TerminateInstanceInAutoScalingGroup", &group.scaling, &parameters);
        }
        layer.moto.scaling(
            "SetDesiredCapacity",
            &group.scaling,
            &[("DesiredCapacity", &target.to_string())],
        );
        layer.settle();
    }

    fn hold_boots(&self, held: bool) {
        let mut layer = self.layer();
        layer.boots_held = held;
        layer.settle();
    }

    fn hold_departures(&self, held: bool) {
        let mut layer = self.layer();
        layer.departures_held = held;
        layer.settle();
    }
}
