//! What is left of a node, by the scheduler's filters NodePorts, NodeResourcesFit, NodeVolumeLimits
//! and DynamicResources.

use std::collections::HashMap;
use std::sync::Arc;

use teardown::object::Usage;

use crate::model::cluster::{ClusterIndex, HostPort, Node, Pod, Slot, Slots, WorkloadKind};
use crate::model::drain::placement::UnfitReason;

#[derive(Clone)]
pub struct Room {
    free: Usage,
    pods: i128,
    ports: Vec<HostPort>,
    slots: HashMap<Slot, isize>,
    pub lowest_priority: i32,
}

impl Room {
    /// `slots` are those that the residents have left.
    pub fn of<'a>(
        node: &Node,
        residents: impl Iterator<Item = &'a Arc<Pod>>,
        slots: HashMap<Slot, isize>,
    ) -> Self {
        let free = node.allocatable.clone();
        let mut room = Self {
            pods: free.get("pods") / 1000,
            free,
            ports: Vec::new(),
            slots,
            lowest_priority: i32::MAX,
        };
        for pod in residents.filter(|pod| pod.is_live() && !pod.is_placeholder()) {
            room.take(pod, &[]);
            room.lowest_priority = room.lowest_priority.min(pod.priority);
        }
        room
    }

    /// Of a new node like this one, with its DaemonSets' pods alone.
    pub fn of_copy(node: &Node, index: &ClusterIndex, slots: &Slots) -> Self {
        let is_daemon = |pod: &&Arc<Pod>| index.workload_of(pod).kind == WorkloadKind::Daemon;
        let others = index.pods_on(node).filter(|pod| !is_daemon(pod));
        Self::of(
            node,
            index.pods_on(node).filter(is_daemon),
            slots.free_without(node.name(), others),
        )
    }

    pub fn check(&self, pod: &Pod, needs: &[Slot]) -> Result<(), UnfitReason> {
        if self.pods <= 0 || pod.requests.iter().any(|(name, amount)| amount > self.free.get(name))
        {
            return Err(UnfitReason::Capacity);
        }
        if pod
            .placement
            .host_ports
            .iter()
            .any(|port| self.ports.iter().any(|taken| taken.clashes_with(port)))
        {
            return Err(UnfitReason::HostPort);
        }
        for slot in needs {
            let wanted = needs.iter().filter(|other| *other == slot).count() as isize;
            match (slot, self.slots.get(slot)) {
                (Slot::Volume(_), Some(free)) if *free < wanted => {
                    return Err(UnfitReason::VolumeLimit);
                }
                (Slot::Device(_), free) if free.is_none_or(|free| *free < wanted) => {
                    return Err(UnfitReason::Devices);
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub fn take(&mut self, pod: &Pod, needs: &[Slot]) {
        self.free -= &pod.requests;
        self.pods -= 1;
        self.ports.extend_from_slice(&pod.placement.host_ports);
        for slot in needs {
            self.slots.entry(slot.clone()).and_modify(|free| *free -= 1);
        }
    }

    /// As it would be if the scheduler preempted these.
    pub fn without<'a>(&self, victims: impl Iterator<Item = &'a Arc<Pod>>) -> Self {
        let mut room = self.clone();
        for victim in victims {
            room.free += &victim.requests;
            room.pods += 1;
        }
        room
    }
}
