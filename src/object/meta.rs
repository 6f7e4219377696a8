//! The part of `metadata` that matters for removing things. `managedFields` is most of the rest.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub type Labels = BTreeMap<String, String>;

/// Tells an object from an earlier or later one of the same name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Uid(Arc<str>);

impl Uid {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Uid {
    fn from(uid: &str) -> Self {
        Self(uid.into())
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: String,
    pub namespace: Option<String>,
    pub uid: Uid,
    pub resource_version: String,
    pub generation: Option<i64>,
    pub labels: Labels,
    pub annotations: Labels,
    pub owner_references: Vec<Owner>,
    pub finalizers: Vec<String>,
    pub creation_timestamp: Option<Timestamp>,
    /// For a pod, the end of its grace period.
    pub deletion_timestamp: Option<Timestamp>,
    pub deletion_grace_period_seconds: Option<i64>,
    /// All that is kept of `managedFields`.
    #[serde(skip)]
    pub is_synced_by_argo: bool,
}

impl Meta {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    pub fn controller(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    /// The controller, or else the first owner: many operators leave the flag out.
    pub fn owner(&self) -> Option<&Owner> {
        self.controller().or(self.owner_references.first())
    }

    pub fn is_terminating(&self) -> bool {
        self.deletion_timestamp.is_some()
    }
}

/// It has every field of an owner reference, so that it can be written back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: Uid,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub controller: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

impl Owner {
    /// A reference to `owner` that claims no control.
    pub fn to(owner: &super::Object) -> Self {
        Self {
            api_version: owner.resource.api_version().into(),
            kind: owner.resource.kind.clone(),
            name: owner.name().into(),
            uid: owner.uid().clone(),
            ..Self::default()
        }
    }

    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn is_custom(&self) -> bool {
        super::kinds::is_custom_group(self.group())
    }

    pub fn is<K: k8s_openapi::Resource>(&self) -> bool {
        self.kind == K::KIND && self.group() == K::GROUP
    }
}
