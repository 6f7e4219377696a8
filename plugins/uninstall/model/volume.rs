//! A PersistentVolume that has, or had, a claim.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{
    PersistentVolume, PersistentVolumeClaim, PersistentVolumeSpec, PersistentVolumeStatus,
};
use teardown::object::{Key, Object};

use super::Inventory;

pub struct Volume<'a> {
    pub object: &'a Arc<Object>,
    pub claim: Key,
    /// Its CSI driver, or nothing.
    pub driver: String,
    /// Its claim has gone.
    pub is_released: bool,
    pub is_bound: bool,
    /// Its disk is deleted once its claim has gone.
    pub is_reclaimed: bool,
}

impl<'a> Volume<'a> {
    pub fn all(inventory: &'a Inventory) -> impl Iterator<Item = Self> {
        inventory.seen::<PersistentVolume>().filter_map(Self::of)
    }

    fn of(object: &'a Arc<Object>) -> Option<Self> {
        let (spec, status) =
            object.spec_and_status::<PersistentVolumeSpec, PersistentVolumeStatus>().ok()?;
        let (claim, phase) = (spec.claim_ref?, status.phase.unwrap_or_default());
        Some(Self {
            object,
            claim: Key::named::<PersistentVolumeClaim>(claim.namespace.as_deref(), &claim.name?),
            driver: spec.csi.map(|csi| csi.driver).unwrap_or_default(),
            is_released: ["Released", "Failed"].contains(&&*phase),
            is_bound: phase == "Bound",
            is_reclaimed: is_reclaimed(object),
        })
    }
}

pub fn is_reclaimed(volume: &Object) -> bool {
    let policy =
        volume.spec::<PersistentVolumeSpec>().map(|it| it.persistent_volume_reclaim_policy);
    policy.is_ok_and(|policy| policy.is_some_and(|policy| policy != "Retain"))
}
