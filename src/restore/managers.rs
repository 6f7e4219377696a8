//! Gives an object's fields back to the field managers that had them, so that their next apply
//! meets no conflict. The server gives each field to whoever writes it, so this takes a last patch.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry as Entry;
use serde_json::{Value, json};

use crate::object::Object;
use crate::object::marks::Manager;

/// Our field manager. While an object has it, a restore has begun on it and is not done.
pub const RESTORING: &str = "kubectl-teardown-restore";

fn is_ours(entry: &Entry) -> bool {
    entry.manager.as_deref() == Some(RESTORING)
}

pub fn is_being_restored(object: &Object) -> bool {
    object.managers().iter().any(is_ours)
}

/// The patch that replaces our entry with `saved`. None if `live` has them so already.
pub fn handing_back(live: &Object, saved: Vec<Entry>) -> Option<Value> {
    let (current, mut entries) = (live.managers(), saved);
    // No status comes back.
    entries.retain(|entry| entry.subresource.as_deref() != Some("status"));
    for entry in current.iter().filter(|entry| !is_ours(entry)) {
        let id = |it: &Entry| {
            (
                it.manager.clone(),
                it.operation.clone(),
                it.api_version.clone(),
                it.subresource.clone(),
            )
        };
        match entries.iter_mut().find(|saved| id(saved) == id(entry)) {
            Some(Entry { fields_v1: Some(saved), .. }) => {
                entry.fields_v1.iter().for_each(|since| unite(&mut saved.0, &since.0))
            }
            _ => entries.push(entry.clone()),
        }
    }
    (entries != current).then(|| replacing(&entries))
}

/// For format 1, which records no managers: all goes to Helm, or as if kubectl had applied it.
pub fn guess(live: &Object) -> Vec<Entry> {
    let manager =
        if live.meta.annotation(Manager::HELM_RELEASE).is_some() { "helm" } else { "kubectl" };
    let applied =
        |entry| Entry { manager: Some(manager.into()), operation: Some("Apply".into()), ..entry };
    live.managers().into_iter().filter(is_ours).take(1).map(applied).collect()
}

fn replacing(entries: &[Entry]) -> Value {
    // The server ignores an empty list, and takes one empty entry to mean that.
    let entries = if entries.is_empty() { json!([{}]) } else { json!(entries) };
    json!({"metadata": {"managedFields": entries}})
}

fn unite(fields: &mut Value, others: &Value) {
    let (Some(fields), Some(others)) = (fields.as_object_mut(), others.as_object()) else { return };
    for (name, below) in others {
        unite(fields.entry(name).or_insert(json!({})), below);
    }
}
