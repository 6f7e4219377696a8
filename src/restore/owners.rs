//! Owner references, whose UIDs change when their owners are made again.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use crate::object::{Key, Owner, Uid};

/// The UID that each owner has now, by the one that it had. The steps of a restore share it.
#[derive(Clone, Default)]
pub struct Successors(Arc<Mutex<HashMap<Uid, Uid>>>);

impl Successors {
    pub fn insert(&self, old: &Uid, new: &Uid) {
        self.0.lock().insert(old.clone(), new.clone());
    }

    /// A reference to an owner that is not there would get the object collected, so it is dropped.
    pub fn relink(&self, owners: &[Owner]) -> Vec<Owner> {
        let all = self.0.lock();
        let relinked =
            |owner: &Owner| Some(Owner { uid: all.get(&owner.uid)?.clone(), ..owner.clone() });
        owners.iter().filter_map(relinked).collect()
    }

    /// Field managers name each reference by its UID.
    pub fn rename(&self, owners: &[Owner], managed_fields: &str) -> String {
        let all = self.0.lock();
        let known = owners.iter().filter_map(|owner| all.get_key_value(&owner.uid));
        known.fold(managed_fields.into(), |text: String, (old, new)| {
            text.replace(old.as_str(), new.as_str())
        })
    }
}

pub const REFERENCES: &str = "/metadata/ownerReferences";

/// Those in an object or a patch.
pub fn references(value: &Value) -> Vec<Owner> {
    value
        .pointer(REFERENCES)
        .and_then(|list| serde::Deserialize::deserialize(list).ok())
        .unwrap_or_default()
}

/// As [`crate::inventory::Catalog::locate`] takes it.
pub fn written_key(owner: &Owner, dependent: &Key) -> Key {
    Key::new(owner.group(), &owner.kind, dependent.namespace.as_deref(), &owner.name)
}
