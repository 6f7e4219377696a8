//! The record of a change to an object that may stay.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::is_confidential;
use crate::object::{Key, Malformed, Object, Owner, Uid};

/// It is written before the patch is sent, so the patch may never have been applied.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Edit {
    pub key: Key,
    pub uid: Uid,
    /// The patch went to the subresource `status`.
    pub is_of_status: bool,
    /// The edit before this one met a conflict, and most likely was not applied.
    pub is_retry: bool,
    /// The fields that the patch names. Null stands for an absent one, as it does in the patch.
    pub before: Value,
    pub after: Value,
    /// Confidential fields that the patch names too. Only the saved object has their values.
    pub withheld: Vec<String>,
    /// Who had the fields that the patch names.
    pub managers: Vec<ManagedFieldsEntry>,
}

impl Edit {
    /// `patch` is a JSON merge patch. If only the object's metadata was read, it changes only that.
    pub fn new(
        object: &Object,
        patch: &Value,
        subresource: Option<&str>,
    ) -> Result<Self, Malformed> {
        let (mut after, mut withheld) = (patch.clone(), Vec::new());
        if let Some(fields) = after.as_object_mut().filter(|_| is_confidential(object)) {
            withheld.extend(fields.keys().filter(|name| *name != "metadata").cloned());
            fields.retain(|name, _| name == "metadata");
        }
        let meta = &object.meta;
        let current = if object.has_body() {
            object.to_value()?
        } else {
            json!({"metadata": {
                "labels": meta.labels,
                "annotations": meta.annotations,
                "ownerReferences": meta.owner_references,
                "finalizers": meta.finalizers,
            }})
        };
        let edit = Self {
            key: Key::of(object),
            uid: object.uid().clone(),
            is_of_status: subresource == Some("status"),
            is_retry: false,
            before: named_by(&after, &current),
            after,
            withheld,
            managers: Vec::new(),
        };
        Ok(edit.with_managers_of(object))
    }

    /// What the garbage collector does to a dependent that outlives `owners`.
    pub fn orphaning(saved: &Object, owners: &[&Owner]) -> Result<Self, Malformed> {
        let edit = Self::new(saved, &json!({"metadata": {"ownerReferences": []}}), None)?;
        Ok(Self { before: json!({"metadata": {"ownerReferences": owners}}), ..edit })
    }

    pub(super) fn with_managers_of(self, whole: &Object) -> Self {
        let mut patch = self.after.clone();
        self.withheld.iter().for_each(|field| patch[field] = Value::Null);
        let managers = whole.managers().into_iter().filter_map(|entry| {
            let fields = owned_among(&entry.fields_v1.as_ref()?.0, &patch)?;
            Some(ManagedFieldsEntry { fields_v1: Some(FieldsV1(fields)), ..entry })
        });
        Self { managers: managers.collect(), ..self }
    }
}

/// The part of a manager's set of fields that `patch` names. None if there is none.
fn owned_among(fields: &Value, patch: &Value) -> Option<Value> {
    let Some(names) = patch.as_object().filter(|_| *fields != json!({})) else {
        return Some(fields.clone());
    };
    let below = names.iter().filter_map(|(name, patch)| {
        let name = format!("f:{name}");
        Some((name.clone(), owned_among(fields.get(name)?, patch)?))
    });
    let owned: Map<_, _> = below.collect();
    (!owned.is_empty()).then(|| owned.into())
}

fn named_by(patch: &Value, current: &Value) -> Value {
    match patch {
        Value::Object(fields) => {
            fields.iter().map(|(name, patch)| (name, named_by(patch, &current[name]))).collect()
        }
        _ => current.clone(),
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Secret;

    use super::*;
    use crate::object::Resource;

    #[test]
    fn the_record_of_an_edit_to_a_secret_holds_none_of_its_data() {
        let value = json!({"metadata": {"labels": {"a": "1", "b": "2"}}, "data": {"key": "b2xk"}});
        let secret = Object::from_value(Resource::of::<Secret>(), &value).unwrap();
        let patch = json!({"metadata": {"labels": {"a": null, "c": "3"}}, "data": {"key": "bmV3"}});

        let edit = Edit::new(&secret, &patch, None).unwrap();

        assert_eq!(edit.before, json!({"metadata": {"labels": {"a": "1", "c": null}}}));
        assert_eq!(edit.after, json!({"metadata": patch["metadata"]}));
        assert_eq!(edit.withheld, ["data"]);
    }
}
