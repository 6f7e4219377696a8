//! Owner references, whose UIDs change when their owners are made again.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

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
    pub fn rename(&self, mut managers: Vec<ManagedFieldsEntry>) -> Vec<ManagedFieldsEntry> {
        let all = self.0.lock();
        let renamed = |name: String| {
            let old =
                name.strip_prefix(r#"k:{"uid":""#).and_then(|rest| rest.strip_suffix(r#""}"#));
            let new = old.and_then(|old| all.get(&old.into()));
            new.map_or(name, |new| format!("k:{}", json!({"uid": new})))
        };
        for fields in managers.iter_mut().filter_map(|entry| entry.fields_v1.as_mut()) {
            if let Some(Value::Object(names)) =
                fields.0.pointer_mut("/f:metadata/f:ownerReferences")
            {
                *names = std::mem::take(names)
                    .into_iter()
                    .map(|(name, below)| (renamed(name), below))
                    .collect();
            }
        }
        managers
    }
}

pub const REFERENCES: &str = "/metadata/ownerReferences";

/// Those in an object or a patch.
pub fn references(value: &Value) -> Vec<Owner> {
    value.pointer(REFERENCES).and_then(|list| Vec::deserialize(list).ok()).unwrap_or_default()
}

/// As [`crate::inventory::Catalog::locate`] takes it.
pub fn written_key(owner: &Owner, dependent: &Key) -> Key {
    Key::new(owner.group(), &owner.kind, dependent.namespace.as_deref(), &owner.name)
}
