//! Kubernetes objects as planners see them. Nothing here does I/O.

mod data;
mod definition;
pub mod helm;
mod incidental;
mod key;
mod kinds;
pub mod marks;
mod meta;
mod resource;
pub mod selector;
pub mod status;
mod usage;
pub mod webhooks;

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::core::params::{DeleteParams, Preconditions};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use serde_json::value::RawValue;

pub use self::data::Data;
pub use self::definition::{Crd, Definition};
pub use self::key::Key;
pub use self::kinds::stored_as;
pub use self::meta::{Labels, Meta, Owner, Uid};

pub use self::resource::Resource;
pub use self::usage::Usage;

/// One object of any kind: typed metadata, and the server's JSON for views that need more.
#[derive(Clone)]
pub struct Object {
    pub resource: Resource,
    pub meta: Meta,
    body: Option<Box<RawValue>>,
}

/// An object that does not have the form that its kind promises. It never quotes a value.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot read {0}")]
pub struct Malformed(pub String);

impl Object {
    pub fn new(resource: Resource, json: Box<RawValue>) -> Result<Self, Malformed> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Meta,
        }
        let mut head: Head = read(&json, &format_args!("a {}", resource.kind))?;
        head.metadata.owner_references.shrink_to_fit();
        let may_be_argos =
            head.metadata.label(marks::INSTANCE).is_some() && json.get().contains("\"argocd-");
        let mut object = Self { resource, meta: head.metadata, body: Some(json) };
        if may_be_argos {
            let mut managers = object.managers().into_iter().filter_map(|entry| entry.manager);
            // Its server and its helpers write Argo CD's own configuration, which they do not sync.
            object.meta.is_synced_by_argo =
                managers.any(|name| name.starts_with("argocd-") && name.ends_with("controller"));
        }
        Ok(object)
    }

    pub fn from_slice(resource: Resource, json: &[u8]) -> Result<Self, Malformed> {
        let unreadable = |_| Malformed(format!("the server's answer about a {}", resource.kind));
        let json = serde_json::from_slice(json).map_err(unreadable)?;
        Self::new(resource, json)
    }

    pub fn from_value(resource: Resource, value: &Value) -> Result<Self, Malformed> {
        Self::new(
            resource,
            serde_json::value::to_raw_value(value).map_err(|error| Malformed(error.to_string()))?,
        )
    }

    /// Keeps the metadata alone, to save memory. A backup reads the rest again if it needs it.
    pub fn without_body(self) -> Self {
        Self { body: None, ..self }
    }

    /// Which field manager set which field, as the server wrote it.
    pub fn managed_fields(&self) -> Option<&RawValue> {
        #[derive(Deserialize)]
        struct Head<'a> {
            #[serde(borrow)]
            metadata: Managed<'a>,
        }
        #[derive(Deserialize)]
        struct Managed<'a> {
            #[serde(borrow, rename = "managedFields")]
            fields: Option<&'a RawValue>,
        }
        serde_json::from_str::<Head>(self.body.as_ref()?.get()).ok()?.metadata.fields
    }

    /// [`Self::managed_fields`], with their types.
    pub fn managers(&self) -> Vec<ManagedFieldsEntry> {
        self.managed_fields()
            .and_then(|all| serde_json::from_str(all.get()).ok())
            .unwrap_or_default()
    }

    /// They are often half of the body, and only a restore needs them.
    pub fn without_managed_fields(self) -> Self {
        let trimmed = self.body.as_ref().zip(self.managed_fields()).and_then(|(body, fields)| {
            let (body, fields) = (body.get(), fields.get());
            // It was borrowed from the body, so its address gives its place.
            let start = fields.as_ptr().addr() - body.as_ptr().addr();
            let (before, after) = (body.get(..start)?, body.get(start + fields.len()..)?);
            RawValue::from_string([before, "[]", after].concat()).ok()
        });
        Self { body: trimmed.or(self.body), ..self }
    }

    pub fn has_body(&self) -> bool {
        self.body.is_some()
    }

    /// A typed view of the whole object. A struct with few fields is the cheapest.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Malformed> {
        let body = self
            .body
            .as_ref()
            .ok_or_else(|| Malformed(format!("{self}: only its metadata was fetched")))?;
        read(body, self)
    }

    /// The spec and the status in one pass; a missing one is its default.
    pub fn spec_and_status<Spec, Status>(&self) -> Result<(Spec, Status), Malformed>
    where
        Spec: DeserializeOwned + Default,
        Status: DeserializeOwned + Default,
    {
        #[derive(Deserialize)]
        struct Parts<Spec, Status> {
            spec: Option<Spec>,
            status: Option<Status>,
        }
        let parts: Parts<Spec, Status> = self.parse()?;
        Ok((parts.spec.unwrap_or_default(), parts.status.unwrap_or_default()))
    }

    pub fn spec<Spec: DeserializeOwned + Default>(&self) -> Result<Spec, Malformed> {
        Ok(self.spec_and_status::<Spec, IgnoredAny>()?.0)
    }

    pub fn status<Status: DeserializeOwned + Default>(&self) -> Result<Status, Malformed> {
        Ok(self.spec_and_status::<IgnoredAny, Status>()?.1)
    }

    /// The whole object, with the `apiVersion` and `kind` that list items lack.
    pub fn to_value(&self) -> Result<Value, Malformed> {
        let mut fields: serde_json::Map<_, _> = self.parse()?;
        fields.insert("apiVersion".into(), self.resource.api_version().into());
        fields.insert("kind".into(), self.resource.kind.as_str().into());
        Ok(fields.into())
    }

    pub fn is<K: k8s_openapi::Resource>(&self) -> bool {
        self.resource.is::<K>()
    }

    pub fn name(&self) -> &str {
        &self.meta.name
    }

    pub fn namespace(&self) -> Option<&str> {
        self.meta.namespace.as_deref()
    }

    pub fn uid(&self) -> &Uid {
        &self.meta.uid
    }

    /// Makes a delete or an eviction spare a namesake.
    pub fn pin(&self, params: DeleteParams) -> DeleteParams {
        params.preconditions(Preconditions {
            uid: Some(self.uid().as_str().into()),
            resource_version: None,
        })
    }
}

/// `Pod ml/worker-0`.
impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe(&self.resource.kind, self.namespace(), self.name()))
    }
}

/// Never the body, which may be a Secret's.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// How messages name an object: `Pod ml/worker-0`, `Node a1`.
pub fn describe(kind: &str, namespace: Option<&str>, name: &str) -> String {
    match namespace {
        Some(namespace) => format!("{kind} {namespace}/{name}"),
        None => format!("{kind} {name}"),
    }
}

fn read<T: DeserializeOwned>(json: &RawValue, what: &dyn fmt::Display) -> Result<T, Malformed> {
    // Tracking the path is slow, so only a failure is read again. serde's own message would quote the value.
    serde_json::from_str(json.get()).or_else(|_| {
        serde_path_to_error::deserialize(json)
            .map_err(|error| Malformed(format!("{what}: {} has an unexpected form", error.path())))
    })
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::{Pod, PodSpec};
    use serde_json::json;

    use super::*;

    #[test]
    fn an_odd_object_is_reported_without_its_values() {
        for odd in ["hunter2", r#"{"hunter2": 1}"#] {
            let value = json!({"metadata": {"name": "p"}, "spec": {"priority": odd}});
            let error = Object::from_value(Resource::of::<Pod>(), &value)
                .unwrap()
                .spec::<PodSpec>()
                .unwrap_err();

            assert_eq!(
                error.to_string(),
                "cannot read Pod p: spec.priority has an unexpected form"
            );
        }
    }

    #[test]
    fn only_the_managed_fields_are_trimmed() {
        let trimmed = |value: Value| {
            let object = Object::from_value(Resource::new("", "v1", "Thing", "things"), &value);
            object.unwrap().without_managed_fields().parse::<Value>().unwrap()
        };
        let with = |fields| json!({"a": [1], "metadata": {"name": "é", "managedFields": fields}});
        assert_eq!(trimmed(with(json!([1]))), with(json!([])));
        assert_eq!(trimmed(json!({"metadata": {}})), json!({"metadata": {}}));
    }
}
