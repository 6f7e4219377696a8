//! The rules of a drain. Its plan and its run judge by the same ones.

mod admitters;
mod autoscalers;
pub mod budgets;
mod limits;
mod load_balancers;
mod options;
pub mod placement;
pub mod scheduler;
mod scope;
mod surge;
mod surroundings;
pub mod verdict;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use teardown::object::Uid;

pub use self::admitters::{Admitter, PodWebhook};
pub use self::autoscalers::{AUTO_MODE, Autoscaler, Autoscalers, KarpenterPool};
pub use self::limits::Limit;
pub use self::load_balancers::LoadBalancers;
pub use self::options::{DrainOptions, Pacing};
pub use self::scope::Scope;
pub use self::surge::SurgeRules;
pub use self::surroundings::{SelectingService, Surroundings, not_read};
pub use self::verdict::PodVerdict;
use super::NodeInventory;
use super::cluster::{ClusterIndex, Health, Node, Pod};

/// One drain, as it was planned.
#[derive(Clone)]
pub struct Drain {
    pub scope: Scope,
    pub options: DrainOptions,
    /// Nodes of which the plan said that they cannot be drained.
    unreachable: HashSet<Uid>,
    /// Controllers whose replacements will stay Pending, so that waiting for them is pointless.
    pub unpaced: HashSet<Uid>,
    /// Controllers whose replacements cannot come while their old pods live.
    pub without_surge: HashSet<Uid>,
    /// Controllers for whose replacements an autoscaler is expected to add a node.
    pub autoscaled: HashSet<Uid>,
    /// Pods that wait until a placeholder has got room for their replacement.
    pub reserving: HashSet<Uid>,
    sizes: HashMap<Uid, usize>,
    pub surroundings: Arc<Surroundings>,
}

impl Drain {
    /// Nothing can be stopped on a node that is unreachable now; terminating its machine will do that.
    pub fn new(inventory: &NodeInventory, scope: Scope, options: DrainOptions) -> Self {
        let (index, surroundings) = (&inventory.index, inventory.surroundings.clone());
        let mut unreachable = HashSet::new();
        if options.removes_machines {
            let dead = index.nodes.values().filter(|node| node.health == Health::Unreachable);
            unreachable.extend(dead.map(|node| node.object.uid().clone()));
        }
        let (unpaced, without_surge, autoscaled, reserving, sizes) = Default::default();
        Self {
            scope,
            options,
            unreachable,
            unpaced,
            without_surge,
            autoscaled,
            reserving,
            sizes,
            surroundings,
        }
    }

    /// One that comes back to life is drained like any other.
    pub fn skips(&self, node: &Node) -> bool {
        node.health == Health::Unreachable && self.unreachable.contains(node.object.uid())
    }

    /// Whether a node's machine can go now, judged afresh after the drain.
    pub fn has_emptied(&self, node: &Node, index: &ClusterIndex, now: Timestamp) -> bool {
        let may_stay = |pod: &Arc<Pod>| {
            let returns = pod.owner().is_some() && placement::ignores_cordon(index, pod);
            pod.finished || returns || self.options.judge(index, pod, now).stays()
        };
        self.skips(node) || (node.cordoned && index.pods_on(node).all(may_stay))
    }
}
