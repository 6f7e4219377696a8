//! Changes an object as it is now, working the change out again after a conflict.

use std::sync::Arc;

use anyhow::Result;
use kube::core::params::{Patch, PatchParams};
use serde_json::Value;

use super::{ApiError, Cluster, backoff};
use crate::object::{Object, Resource};

/// A conflict is usually one controller's one write, so the first few are worth no pause.
const FREE_CONFLICTS: u32 = 3;

#[derive(Clone, Copy, Default)]
pub(crate) struct Via<'a> {
    pub subresource: Option<&'a str>,
    /// The field manager. By default the server takes the plugin's name.
    pub manager: Option<&'a str>,
}

pub(crate) enum Patched {
    /// None if the object has gone.
    Done(Option<Object>),
    /// It has changed, and is now this.
    Stale(Object),
}

impl Cluster {
    /// Sends the JSON merge patch that `change` makes of the object, if any, with the object's UID
    /// and version as preconditions. An object that has gone needs no change.
    pub async fn edit(
        &self,
        object: &Arc<Object>,
        change: impl FnMut(&Arc<Object>) -> Result<Option<Value>>,
    ) -> Result<()> {
        self.edited(object, change).await.map(drop)
    }

    /// Like [`Self::edit`], and returns the changed object if a patch went through.
    pub(crate) async fn edited(
        &self,
        object: &Arc<Object>,
        mut change: impl FnMut(&Arc<Object>) -> Result<Option<Value>>,
    ) -> Result<Option<Object>> {
        let (mut current, mut conflicts) = (object.clone(), 0);
        while let Some(patch) = change(&current)? {
            match self.try_patch(&current, patch, Via::default(), &mut conflicts).await? {
                Patched::Done(changed) => return Ok(changed),
                Patched::Stale(fresh) => current = fresh.into(),
            }
        }
        Ok(None)
    }

    /// One round of [`Self::edit`], for a caller that has more to do before each patch.
    pub(crate) async fn try_patch(
        &self,
        object: &Object,
        mut patch: Value,
        via: Via<'_>,
        conflicts: &mut u32,
    ) -> Result<Patched, ApiError> {
        patch["metadata"]["resourceVersion"] = object.meta.resource_version.as_str().into();
        let error = match self.patch(object, patch, via).await {
            Ok(changed) => return Ok(Patched::Done(changed)),
            Err(error) => error,
        };
        self.pause_after_conflict(conflicts).await?;
        // A namesake may answer with "uid is immutable" rather than with a conflict.
        match self.refresh(object).await {
            Ok(None) => Ok(Patched::Done(None)),
            Ok(Some(fresh)) if error.is_conflict() => Ok(Patched::Stale(fresh)),
            Err(unread) if error.is_conflict() => Err(unread),
            _ => Err(error),
        }
    }

    /// Counts a conflict, and backs off from an object that keeps changing.
    pub(crate) async fn pause_after_conflict(&self, conflicts: &mut u32) -> Result<(), ApiError> {
        *conflicts += 1;
        if *conflicts <= FREE_CONFLICTS {
            return Ok(());
        }
        let pause = tokio::time::sleep(backoff(*conflicts - FREE_CONFLICTS));
        self.stop.run_until_cancelled(pause).await.ok_or(ApiError::Stopped)
    }

    /// Patches this very object, whatever its version. None if it has gone.
    pub(crate) async fn patch(
        &self,
        object: &Object,
        mut patch: Value,
        Via { subresource, manager }: Via<'_>,
    ) -> Result<Option<Object>, ApiError> {
        patch["metadata"]["uid"] = object.uid().as_str().into();
        let (name, patch) = (object.name(), Patch::Merge(patch));
        let params =
            PatchParams { field_manager: manager.map(Into::into), ..PatchParams::default() };
        let request = |resource: &Resource| {
            let requests = resource.requests(object.namespace());
            match subresource {
                Some(subresource) => requests.patch_subresource(subresource, name, &params, &patch),
                None => requests.patch(name, &params, &patch),
            }
        };
        let answer = self.send_to_object(&object.resource, request).await?;
        Ok(answer.map(|(resource, body)| Object::from_slice(resource, &body)).transpose()?)
    }
}
