//! Reads what the planner needs: discovery, then one list for each kind, all at once.

pub mod katib;

use std::collections::HashSet;

use anyhow::{Context, Result};
use futures::future::try_join;
use itertools::Itertools;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Service};
use teardown::cluster::{Cluster, Query, Right};
use teardown::inventory::{Catalog, Inventory};
use teardown::object::Resource;

use crate::model::kinds::EXPERIMENT;
use crate::model::{Life, Logs, Summary, TrainingInventory};

pub async fn for_list(cluster: &Cluster, namespace: Option<&str>) -> Result<TrainingInventory> {
    read(cluster, namespace, |_| Vec::new()).await
}

/// With all that could go along with a job or a pod.
pub async fn for_plan(
    cluster: &Cluster,
    namespace: Option<&str>,
    logs: Logs,
) -> Result<TrainingInventory> {
    let dependents = |all: &Inventory<Summary>| {
        let mut queries = all.queries_for_namespaced_dependents(namespace);
        // Whole, so that a backup needs no right to get them.
        queries.push(Query::of::<PersistentVolumeClaim>(namespace));
        queries
    };
    let mut inventory = read(cluster, namespace, dependents).await?;
    let has_experiments = inventory.jobs().any(|job| job.is(&EXPERIMENT));
    let katib = async { Ok(if has_experiments { katib::outage(cluster).await } else { None }) };
    let logs = closed_logs(cluster, logging_namespaces(&inventory, logs));
    (inventory.katib_is_down, inventory.closed_logs) = try_join(katib, logs).await?;
    Ok(inventory)
}

async fn read(
    cluster: &Cluster,
    namespace: Option<&str>,
    more: impl Fn(&Inventory<Summary>) -> Vec<Query>,
) -> Result<TrainingInventory> {
    let discovery = cluster.discover().await.context("cannot list the server's APIs")?;
    let mut all = Inventory::new(Catalog::new(discovery));
    all.read(cluster, [TrainingInventory::queries(&all, namespace), more(&all)].concat()).await?;
    for essential in [Resource::of::<Pod>(), Resource::of::<Service>()] {
        all.of(&essential, namespace).required()?;
    }
    Ok(TrainingInventory::new(all, namespace))
}

/// Where logs may have to be saved.
fn logging_namespaces(inventory: &TrainingInventory, logs: Logs) -> Vec<&str> {
    if logs == Logs::None {
        return Vec::new();
    }
    let failed_jobs = inventory.jobs().filter(|job| job.has_failed()).map(|job| &job.object);
    let pods = inventory.workloads().filter(|pod| logs == Logs::All || pod.life == Life::Failed);
    let wanted = failed_jobs.chain(pods.map(|pod| &pod.object));
    wanted.filter_map(|object| object.namespace()).unique().collect()
}

/// Those of `namespaces` in which the user may not read logs.
async fn closed_logs(cluster: &Cluster, namespaces: Vec<&str>) -> Result<HashSet<String>> {
    let pods = Resource::of::<Pod>();
    let right =
        |namespace| Right::new("get", pods.clone(), Some(namespace)).subresource(Some("log"));
    match cluster.denied(namespaces.into_iter().map(right).collect()).await {
        // The attempt will tell, and no pod goes before it has succeeded.
        Err(error) if error.is_forbidden() => Ok(HashSet::new()),
        denied => {
            let denied = denied.context("cannot check your rights")?;
            Ok(denied.into_iter().filter_map(|right| right.namespace).collect())
        }
    }
}
