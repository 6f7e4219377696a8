//! What nodes have few of, and no request mentions: attachments of volumes, and DRA's devices.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::api::storage::v1::CSINodeSpec;
use serde::Deserialize;
use teardown::object::{Malformed, Object, Resource, Uid};

use super::{ClusterIndex, Pod, Volumes};

/// Each with its driver.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Slot {
    Volume(String),
    Device(String),
}

#[derive(Default)]
pub struct Slots {
    /// By node. Volumes are unlimited where there is no entry, and devices absent.
    free: HashMap<String, HashMap<Slot, isize>>,
    /// By pod, one entry for each that it takes.
    needs: HashMap<Uid, Vec<Slot>>,
}

impl Slots {
    pub fn free_on(&self, node: &str) -> HashMap<Slot, isize> {
        self.free.get(node).cloned().unwrap_or_default()
    }

    /// What would be free if these pods were not there.
    pub fn free_without<'a>(
        &self,
        node: &str,
        pods: impl Iterator<Item = &'a Arc<Pod>>,
    ) -> HashMap<Slot, isize> {
        let mut free = self.free_on(node);
        for slot in pods.flat_map(|pod| self.needs_of(pod)) {
            free.entry(slot.clone()).and_modify(|free| *free += 1);
        }
        free
    }

    pub fn needs_of(&self, pod: &Pod) -> &[Slot] {
        self.needs.get(pod.uid()).map_or(&[], Vec::as_slice)
    }

    /// `limits` are the CSINodes. A volume that pods share takes one slot for all, so it is left out.
    pub fn count_volumes(
        &mut self,
        limits: &[Object],
        index: &ClusterIndex,
        volumes: &Volumes,
    ) -> Result<(), Malformed> {
        for node in limits {
            let drivers = node.spec::<CSINodeSpec>()?.drivers.into_iter();
            let limits = drivers
                .filter_map(|it| Some((Slot::Volume(it.name), it.allocatable?.count? as isize)));
            self.free.entry(node.name().into()).or_default().extend(limits);
        }
        let mut counted = HashSet::new();
        for pod in index.pods().filter(|pod| pod.is_live()) {
            let claims = pod.claims.iter().chain(&pod.ephemeral_claims);
            for volume in claims.filter_map(|claim| volumes.of_claim(pod, claim)) {
                let (Some(driver), Some(node)) = (&volume.driver, &pod.node) else { continue };
                if !volume.is_shareable && counted.insert(&volume.name) {
                    self.take(node, Slot::Volume(driver.clone()), Some(pod.uid()));
                }
            }
        }
        Ok(())
    }

    /// Selectors are in CEL, so any free device of the same driver is taken to do.
    pub fn count_devices(&mut self, slices: &[Object], claims: &[Object]) -> Result<(), Malformed> {
        let (mut pools, mut unlimited) = (HashMap::new(), HashSet::new());
        for slice in slices {
            let SliceSpec { driver, node_name, pool, devices } = slice.spec()?;
            let Some(node) =
                node_name.filter(|_| devices.iter().all(|it| !it.allow_multiple_allocations))
            else {
                unlimited.insert(driver);
                continue;
            };
            *self
                .free
                .entry(node.clone())
                .or_default()
                .entry(Slot::Device(driver.clone()))
                .or_default() += devices.len() as isize;
            pools.insert((driver, pool.name), node);
        }
        for claim in claims {
            let ClaimStatus { allocation, reserved_for } = claim.status()?;
            for Allocated { driver, pool, admin_access } in allocation.devices.results {
                let is_counted = !admin_access && !unlimited.contains(&driver);
                if let Some(node) = pools.get(&(driver.clone(), pool)).filter(|_| is_counted) {
                    self.take(node, Slot::Device(driver), reserved_for.first().map(|pod| &pod.uid));
                }
            }
        }
        Ok(())
    }

    fn take(&mut self, node: &str, slot: Slot, pod: Option<&Uid>) {
        if let Some(free) = self.free.get_mut(node).and_then(|free| free.get_mut(&slot)) {
            *free -= 1;
        }
        if let Some(pod) = pod {
            self.needs.entry(pod.clone()).or_default().push(slot);
        }
    }

    /// ResourceSlices and ResourceClaims.
    pub fn device_resources() -> [Resource; 2] {
        [("ResourceSlice", "resourceslices"), ("ResourceClaim", "resourceclaims")]
            .map(|(kind, plural)| Resource::new("resource.k8s.io", "v1", kind, plural))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SliceSpec {
    driver: String,
    node_name: Option<String>,
    pool: Pool,
    devices: Vec<Device>,
}

#[derive(Default, Deserialize)]
struct Pool {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Device {
    allow_multiple_allocations: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimStatus {
    allocation: Allocation,
    reserved_for: Vec<teardown::object::Owner>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Allocation {
    devices: Results,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Results {
    results: Vec<Allocated>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Allocated {
    driver: String,
    pool: String,
    admin_access: bool,
}
