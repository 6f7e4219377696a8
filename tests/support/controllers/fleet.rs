//! Simulated machines. Their nodes are `<group>-1`, `<group>-2` and so on, in the order of their launch.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::api::Api;
use crate::support::objects::{Object, name_of};
use crate::support::rest::elements;

/// Keeps a machine from going until the fleet lets it.
pub(super) const FINALIZER: &str = "example.test/machine";

pub struct Fleet {
    /// Where the groups are.
    pub api: Api,
    /// Where their nodes are.
    pub(super) workload: Api,
    launched: Vec<Launched>,
    pub boot_time: Duration,
    pub boots_held: bool,
    pub departures_held: bool,
}

struct Launched {
    group: String,
    node: String,
    provider_id: String,
    at: Instant,
    has_booted: bool,
}

impl Fleet {
    pub(super) fn new(api: Api, workload: Api) -> Self {
        Self {
            api,
            workload,
            launched: Vec::new(),
            boot_time: Duration::ZERO,
            boots_held: false,
            departures_held: false,
        }
    }

    /// How many machines the group has ever launched.
    pub fn launches(&self, group: &str) -> usize {
        self.launched.iter().filter(|it| it.group == group).count()
    }

    pub fn node_of(&self, provider_id: &str) -> Option<&str> {
        self.launched.iter().find(|it| it.provider_id == provider_id).map(|it| it.node.as_str())
    }

    /// Launches the machine if it is new, and once it has booted creates the node that `make` gives for its name.
    pub(super) fn run(
        &mut self,
        group: &str,
        provider_id: &str,
        make: impl FnOnce(&str) -> Object,
    ) {
        let known = self.launched.iter().position(|it| it.provider_id == provider_id);
        let place = known.unwrap_or_else(|| {
            let node = format!("{group}-{}", self.launches(group) + 1);
            let (group, provider_id) = (group.into(), provider_id.into());
            self.launched.push(Launched {
                group,
                node,
                provider_id,
                at: Instant::now(),
                has_booted: false,
            });
            self.launched.len() - 1
        });
        let machine = &mut self.launched[place];
        if !machine.has_booted && !self.boots_held && machine.at.elapsed() >= self.boot_time {
            if !self.workload.exists("Node", &machine.node) {
                self.workload.create(make(&machine.node).provider_id(provider_id));
            }
            machine.has_booted = true;
        }
    }

    /// Lets an object that is being deleted go, unless departures are held.
    pub(super) fn release(&self, api: &Api, object: &Value) {
        let (ours, others): (Vec<_>, Vec<_>) =
            elements(&object["metadata"]["finalizers"]).iter().partition(|it| *it == FINALIZER);
        if is_terminating(object) && !ours.is_empty() && !self.departures_held {
            let metadata = json!({"finalizers": others, "resourceVersion": object["metadata"]["resourceVersion"]});
            api.patch(
                object["kind"].as_str().expect("a kind"),
                name_of(object),
                json!({"metadata": metadata}),
            );
        }
    }
}

pub(super) fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}
