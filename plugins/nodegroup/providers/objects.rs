//! What the providers share whose groups are Kubernetes objects, in this cluster or in another.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use futures::future::join_all;
use kube::core::params::DeleteParams;
use serde::de::DeserializeOwned;
use serde_json::Value;
use teardown::cluster::{Cluster, Query};
use teardown::error::Notice;
use teardown::inventory;
use teardown::object::Object;
use teardown::run::{Context, stuck};

use crate::model::{GroupState, PollStatus};

/// The annotation that holds, as JSON, the settings that stopping launches replaced.
pub const FROZEN: &str = "teardown/frozen";

/// Where the objects are unknown, the error is a [gap](inventory::Gap).
pub async fn list(cluster: &Cluster, query: &Query) -> Result<Vec<Arc<Object>>> {
    Ok(inventory::list(cluster, query, |object| Ok(Some(object.into()))).await?.required()?)
}

/// One of our own annotations.
pub fn noted<T: DeserializeOwned>(object: &Object, key: &str) -> Result<Option<T>> {
    let parsed = object.meta.annotation(key).map(serde_json::from_str).transpose();
    parsed.with_context(|| format!("cannot read the annotation {key} of {object}"))
}

/// Starts the deletion of these very objects. Their controllers take care of what they own.
pub async fn delete(cluster: &Cluster, due: Vec<&Arc<Object>>, context: &Context) -> Result<()> {
    let deletes = due.into_iter().map(|object| async move {
        let _slot = context.slot().await?;
        let sent = context.other_cluster(cluster).delete(object, DeleteParams::background()).await;
        sent.with_context(|| format!("cannot delete {object}"))
    });
    join_all(Vec::from_iter(deletes)).await.into_iter().collect()
}

/// How far a deletion has come, and what holds the `first` of the objects that are left.
pub fn deletion(name: &str, state: Option<GroupState>, first: Option<&Arc<Object>>) -> PollStatus {
    let mut progress = PollStatus::of_deletion(name, state);
    if let (PollStatus::Waiting(causes), Some(object)) = (&mut progress, first) {
        causes.push(stuck::explain(object, |_| false, jiff::Timestamp::now()));
    }
    progress
}

pub fn annotate(patch: &mut Option<Value>, key: &str, count: usize) {
    patch.get_or_insert_default()["metadata"]["annotations"][key] = count.to_string().into();
}

/// The patch that takes the replica count from `from` to `to`. None where an earlier try did.
pub fn replicas(now: Option<usize>, from: usize, to: Option<usize>) -> Result<Option<Value>> {
    let Some(to) = to else { return Ok(None) };
    match now {
        Some(now) if now == to => Ok(None),
        Some(now) if now != from => bail!(
            Notice::new(format!("something else has just changed its size from {from} to {now}"))
                .hint("run the command again for a new plan")
        ),
        _ => Ok(Some(serde_json::json!({"spec": {"replicas": to}}))),
    }
}
