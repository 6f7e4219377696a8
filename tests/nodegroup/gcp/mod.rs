//! Google Cloud: the suite that all providers share, on each kind of group, and what is particular to it.

mod answers;
mod contract;
mod deletion;
mod fake;
mod gce;
mod gke;
mod project;
mod roll;

use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::Value;

use self::fake::Fake;
use self::project::PROJECT;
use super::providers::{Platform, Size, suite};
use crate::faults::Cloud;
use crate::support::Cluster;
use crate::support::command::Command;

suite!(zonal, Zonal);
suite!(regional, Regional);
suite!(pools, Gke);

pub type Zonal = Google<0>;
pub type Regional = Google<1>;
pub type Gke = Google<2>;

/// Where each kind's instance groups are. A pool chooses by itself.
const LOCATIONS: [Option<&str>; 3] = [Some("zones/eu-a"), Some("regions/eu"), None];

pub struct Google<const KIND: usize> {
    fake: Fake,
    /// The instance groups, as they were added.
    added: Mutex<Vec<(String, Size)>>,
}

impl<const KIND: usize> Platform for Google<KIND> {
    const PROVIDER: &str = if LOCATIONS[KIND].is_some() { "gce" } else { "gke" };

    fn start(cluster: &Cluster) -> Self {
        Self { fake: Fake::start(cluster), added: Mutex::default() }
    }

    /// No node leads to an empty instance group, so with one of those all are declared.
    fn aim(&self, command: Command) -> Command {
        let (added, location) = (self.added.lock(), LOCATIONS[KIND].unwrap_or_default());
        let declares = added.iter().any(|(_, [target, ..])| *target == 0);
        let flags = added.iter().filter(|_| declares).map(|(name, [_, min, max])| {
            format!("--group={min}:{max}:{PROJECT}/{location}/instanceGroups/{name}")
        });
        self.fake.aim(command).args(flags)
    }

    fn cloud(&self) -> Option<Cloud> {
        Some(self.fake.cloud())
    }

    fn add_group(&self, name: &str, size @ [target, min, max]: Size) {
        self.added.lock().extend(LOCATIONS[KIND].map(|_| (name.into(), size)));
        self.fake.change(|project| match LOCATIONS[KIND] {
            Some(location) => project.add_mig(name, location, target, Some([min, max])),
            None => project.add_pool(name, &[target], [min, max]),
        });
    }

    fn size(&self, group: &str) -> Option<Size> {
        let project = &mut self.fake.service().project;
        let target = project.migs_of(group).map(|(_, mig)| mig.target).sum1()?;
        let limits = match project.pools.get(group) {
            Some(pool) => ["minNodeCount", "maxNodeCount"].map(|key| pool.autoscaling[key].clone()),
            None => ["minNumReplicas", "maxNumReplicas"]
                .map(|key| self::policy(project, group)[key].clone()),
        };
        let [min, max] = limits.map(|limit| limit.as_u64().unwrap_or_default() as usize);
        Some([target, min, max])
    }

    fn machines(&self, group: &str) -> Vec<String> {
        let project = &mut self.fake.service().project;
        let instances = project.migs_of(group).flat_map(|(_, mig)| &mig.instances);
        instances.map(|instance| instance.name.clone()).sorted().collect()
    }

    fn can_launch(&self, group: &str) -> bool {
        let project = &self.fake.service().project;
        match project.pools.get(group) {
            Some(pool) => pool.autoscaling["totalMaxNodeCount"].is_null(),
            None => policy(project, group)["mode"] == "ONLY_SCALE_OUT",
        }
    }

    fn autoscale(&self, group: &str, target: usize) {
        self.fake.change(|project| {
            for (_, mig) in project.migs_of(group) {
                mig.target = target;
                mig.instances.truncate(target);
            }
        });
    }

    fn hold_boots(&self, held: bool) {
        self.fake.change(|project| project.boots_held = held);
    }

    fn hold_departures(&self, held: bool) {
        self.fake.change(|project| project.departures_held = held);
    }
}

fn policy(project: &project::Project, group: &str) -> Value {
    project.migs[group].autoscaler.clone().unwrap_or_default()["autoscalingPolicy"].take()
}
