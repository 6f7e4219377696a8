//! Reads what the planner needs: one list for each kind, all at once.

use anyhow::{Context, Result};
use futures::future::{join_all, try_join};
use itertools::Itertools;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Secret, Service};
use teardown::cluster::{ApiError, Cluster, Query};
use teardown::error::Notice;
use teardown::object::{Object, Resource};

use crate::args::{Args, Logs};
use crate::snapshot::{Digest, Life, PARTS, Snapshot, WORKLOAD_KINDS};
use crate::workloads::{EXPERIMENT, KINDS};
use crate::{actions, katib};

type Listed = (Query, Result<Vec<Digest>, ApiError>);

/// Enough for `list`.
pub async fn workloads(cluster: &Cluster, namespace: Option<&str>) -> Result<Snapshot> {
    survey(cluster, namespace, Vec::new()).await
}

/// With what only a plan needs.
pub async fn for_plan(cluster: &Cluster, namespace: Option<&str>, args: &Args) -> Result<Snapshot> {
    let baggage = vec![
        Query::of::<PersistentVolumeClaim>(namespace),
        Query::of::<ConfigMap>(namespace).metadata_only(),
        Query::of::<Secret>(namespace).metadata_only(),
    ];
    let mut snapshot = survey(cluster, namespace, baggage).await?;

    let has_experiments = snapshot.jobs.iter().any(|job| job.is(&EXPERIMENT));
    let katib = async { Ok(if has_experiments { katib::outage(cluster).await } else { None }) };
    let logs = actions::closed_logs(cluster, logging_namespaces(&snapshot, args.logs()?));
    (snapshot.katib_is_down, snapshot.closed_logs) = try_join(katib, logs).await?;
    Ok(snapshot)
}

async fn survey(
    cluster: &Cluster,
    namespace: Option<&str>,
    baggage: Vec<Query>,
) -> Result<Snapshot> {
    let mut snapshot = Snapshot { namespace: namespace.map(Into::into), ..Snapshot::default() };
    let kinds = WORKLOAD_KINDS.iter().cloned().chain([Resource::of::<Service>()]);
    let queries = kinds.map(|kind| Query::new(kind, namespace)).chain(baggage);
    let built_in = async { Ok(list(cluster, queries).await) };
    let custom = async { anyhow::Ok(list(cluster, discover(cluster, &mut snapshot).await?).await) };
    let (built_in, custom) = try_join(built_in, custom).await?;
    built_in.into_iter().chain(custom).try_for_each(|listed| absorb(&mut snapshot, listed))?;
    Ok(snapshot)
}

/// Each kind is looked up by itself, since one group serves different kinds in different versions.
async fn discover(cluster: &Cluster, snapshot: &mut Snapshot) -> Result<Vec<Query>> {
    let discovery = cluster.discover().await.context("cannot list the server's APIs")?;
    let mut queries = Vec::new();
    for (group, kind) in KINDS.iter().map(|kind| (kind.group, kind.name)).chain(PARTS) {
        if let Some(served) = discovery.find(group, kind) {
            queries.push(snapshot.query_for(&served.resource));
        } else if discovery.is_failing(group) {
            snapshot.unseen.insert(kind.into());
            snapshot.warnings.extend(discovery.warnings());
        }
    }
    Ok(queries)
}

async fn list(cluster: &Cluster, queries: impl IntoIterator<Item = Query>) -> Vec<Listed> {
    let lists = queries.into_iter().map(async |query| {
        let (digest, only_owned) = (Digest::for_kind(&query.resource), is_baggage(&query.resource));
        let keep = |object: Object| {
            (!only_owned || object.meta.owner().is_some()).then(|| digest(object)).transpose()
        };
        let digests = cluster.list_map(&query, keep).await;
        (query, digests)
    });
    join_all(lists).await
}

/// Such objects matter only for going along with their owner.
fn is_baggage(kind: &Resource) -> bool {
    kind.is::<PersistentVolumeClaim>() || kind.is::<ConfigMap>() || kind.is::<Secret>()
}

fn absorb(snapshot: &mut Snapshot, (query, digests): Listed) -> Result<()> {
    let kind = &query.resource;
    match digests {
        Err(error) if error.is_forbidden() && !kind.is::<Pod>() && !kind.is::<Service>() => {
            snapshot.unseen.insert(kind.kind.clone());
            // For baggage, the planner says so where it matters.
            if !is_baggage(kind) {
                let warning = format!("you may not list {query}, so those and their pods are kept");
                snapshot.warnings.push(Notice::new(warning));
            }
        }
        digests => {
            let digests = digests.with_context(|| format!("cannot list {query}"))?;
            digests.into_iter().for_each(|digest| snapshot.add(digest));
            snapshot.listed.push(query.resource);
        }
    }
    Ok(())
}

/// Where logs may have to be saved.
fn logging_namespaces(snapshot: &Snapshot, logs: Logs) -> Vec<&str> {
    let failed_jobs = snapshot.jobs.iter().filter(|job| job.has_failed()).map(|job| &job.object);
    let pods = snapshot.workloads.iter().filter(|it| logs == Logs::All || it.life == Life::Failed);
    let wanted = failed_jobs.chain(pods.map(|pod| &pod.object)).filter(|_| logs != Logs::None);
    wanted.filter_map(|object| object.namespace()).unique().collect()
}
