//! What a Google Cloud project holds: instance groups, their autoscalers, and one GKE cluster's pools.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::nodegroup::scene::ZONE;
use crate::support::api::Api;
use crate::support::objects::{Object, node};

pub const PROJECT: &str = "https://www.googleapis.com/compute/v1/projects/shop";
pub const CLUSTER: &str = "/v1/projects/shop/locations/eu/clusters/prod";

#[derive(Default)]
pub struct Instance {
    pub name: String,
    pub zone: String,
    pub deleting: bool,
    pub template: usize,
}

impl Instance {
    pub fn url(&self) -> String {
        format!("{PROJECT}/zones/{}/instances/{}", self.zone, self.name)
    }
}

#[derive(Default)]
pub struct Mig {
    /// The node group that it is, or is part of.
    pub group: String,
    /// `zones/eu-a` or `regions/eu`.
    pub location: String,
    /// A regional group that uses two zones, not one.
    pub spread: bool,
    /// The most by which its two zones have differed. Past 1, Google deletes an instance of its own choice.
    pub worst_skew: usize,
    pub template: usize,
    pub updates_proactively: bool,
    pub target: usize,
    pub instances: Vec<Instance>,
    pub autoscaler: Option<Value>,
    /// The backend service that it is in.
    pub backend_of: Option<&'static str>,
    pub deleting: bool,
}

impl Mig {
    fn count_in(&self, zone: &str) -> usize {
        self.instances.iter().filter(|it| !it.deleting && it.zone == zone).count()
    }

    fn next_zone(&self) -> String {
        let is_behind = self.spread && self.count_in("eu-b") < self.count_in("eu-a");
        let emptiest = if is_behind { "eu-b" } else { "eu-a" };
        self.location.strip_prefix("zones/").unwrap_or(emptiest).into()
    }

    /// None unless it has an autoscaler that is fully on.
    pub fn enforced_minimum(&self) -> Option<usize> {
        let policy = self.autoscaler.as_ref().map(|it| &it["autoscalingPolicy"]);
        Some(policy.filter(|it| it["mode"] == "ON")?["minNumReplicas"].as_u64()? as usize)
    }
}

pub struct Pool {
    pub autoscaling: Value,
    pub reconciling: bool,
    pub deleting: bool,
}

pub struct Project {
    api: Api,
    pub migs: BTreeMap<String, Mig>,
    pub pools: BTreeMap<String, Pool>,
    launched: BTreeMap<String, usize>,
    unbooted: Vec<Object>,
    pub boots_held: bool,
    pub departures_held: bool,
}

impl Project {
    pub fn new(api: Api) -> Self {
        let (migs, pools, launched, unbooted) = Default::default();
        Self { api, migs, pools, launched, unbooted, boots_held: false, departures_held: false }
    }

    /// With `limits`, it has an autoscaler.
    pub fn add_mig(
        &mut self,
        name: &str,
        location: &str,
        target: usize,
        limits: Option<[usize; 2]>,
    ) {
        let autoscaler = limits.map(|[min, max]| {
            let policy =
                json!({"minNumReplicas": min, "maxNumReplicas": max, "mode": "ONLY_SCALE_OUT"});
            let target = format!("{PROJECT}/{location}/instanceGroupManagers/{name}");
            json!({"name": name, "description": "for the shop", "target": target, "autoscalingPolicy": policy})
        });
        let mig = Mig {
            group: name.into(),
            location: location.into(),
            target,
            autoscaler,
            ..Mig::default()
        };
        self.migs.insert(name.into(), mig);
    }

    /// With one zone for each of `targets`, and limits by zone.
    pub fn add_pool(&mut self, name: &str, targets: &[usize], [min, max]: [usize; 2]) {
        for (zone, &target) in ('a'..).zip(targets) {
            let mig = Mig {
                group: name.into(),
                location: format!("zones/eu-{zone}"),
                target,
                ..Mig::default()
            };
            self.migs.insert(format!("gke-prod-{name}-{zone}-grp"), mig);
        }
        let autoscaling = json!({"enabled": true, "minNodeCount": min, "maxNodeCount": max});
        self.pools.insert(name.into(), Pool { autoscaling, reconciling: false, deleting: false });
    }

    pub fn migs_of(&mut self, group: &str) -> impl Iterator<Item = (&String, &mut Mig)> {
        self.migs.iter_mut().filter(move |(_, mig)| mig.group == group)
    }

    /// A group that is too large loses its oldest instances, drained or not.
    pub fn settle(&mut self) {
        for mig in self.migs.values_mut() {
            mig.target = mig.target.max(mig.enforced_minimum().unwrap_or_default());
            let staying = mig.instances.iter_mut().rev().filter(|it| !it.deleting);
            staying.skip(mig.target).for_each(|surplus| surplus.deleting = true);
            for _ in mig.instances.iter().filter(|it| !it.deleting).count()..mig.target {
                let number = self.launched.entry(mig.group.clone()).or_default();
                *number += 1;
                let name = format!("{}-{number}", mig.group);
                let zone = mig.next_zone();
                let node = node(&name)
                    .provider_id(&format!("gce://shop/{zone}/{name}"))
                    .label(ZONE, &zone);
                self.unbooted.push(match self.pools.contains_key(&mig.group) {
                    true => node.label("cloud.google.com/gke-nodepool", &mig.group),
                    false => node,
                });
                mig.instances.push(Instance {
                    name,
                    zone,
                    deleting: false,
                    template: mig.template,
                });
            }
            mig.worst_skew =
                mig.worst_skew.max(mig.count_in("eu-a").abs_diff(mig.count_in("eu-b")));
            mig.instances.retain(|it| !it.deleting || self.departures_held);
        }
        self.migs.retain(|_, mig| !mig.deleting || self.departures_held);
        self.pools.retain(|_, pool| !pool.deleting || self.departures_held);
        if !self.boots_held {
            self.api.create_all(self.unbooted.drain(..));
        }
    }
}
