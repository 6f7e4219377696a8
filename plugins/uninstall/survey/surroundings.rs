//! Reads what removing the add-on would affect, and no more than its kinds call for.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::apps::v1::{ControllerRevision, DaemonSet, StatefulSet};
use k8s_openapi::api::authentication::v1::{SelfSubjectReview, UserInfo};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{
    Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod, Service,
};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::rbac::v1::{ClusterRoleBinding, RoleBinding};
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::api::storage::v1::{CSIDriver, StorageClass};
use kube::core::params::PostParams;
use teardown::cluster::{Cluster, Query};
use teardown::object::{Object, Resource};
use teardown::run::actions::dependents_of;

use super::Snapshot;
use crate::model::{Crd, Definition, Footprint, is_workload};

/// Beyond this many, one list of each kind for the whole cluster is cheaper.
const FEW_NAMESPACES: usize = 3;

pub async fn read(cluster: &Cluster, snapshot: &mut Snapshot) -> Result<()> {
    let queries = queries(snapshot)?;
    let has_bindings =
        snapshot.parts().any(|part| part.is::<RoleBinding>() || part.is::<ClusterRoleBinding>());
    let homes = snapshot.homes();
    let Snapshot { world, catalog, .. } = snapshot;
    let lists = async {
        world.read(cluster, queries).await?;
        world.narrow(cluster, &homes, |kind| catalog.is_namespaced(kind)).await
    };
    let caller = async { Ok(if has_bindings { caller(cluster).await? } else { None }) };
    ((), snapshot.caller) = tokio::try_join!(lists, caller)?;
    Ok(())
}

pub fn leases() -> Query {
    Query::of::<Lease>(None).field_not("metadata.namespace", "kube-node-lease")
}

fn queries(snapshot: &Snapshot) -> Result<Vec<Query>> {
    let mut queries = snapshot.parts().flat_map(around).collect_vec();
    // Where every kind is listed, None being the whole cluster.
    let mut scanned = BTreeSet::new();
    for object in snapshot.candidates.iter().map(|candidate| &candidate.object) {
        if object.is::<Crd>() {
            queries.extend(Definition::of(object)?.resource().map(|it| Query::new(it, None)));
            queries.push(Query::of::<PersistentVolume>(None));
            scanned.insert(None);
        } else if object.is::<Namespace>() {
            let kinds = snapshot.catalog.stored().into_iter().filter(|kind| kind.namespaced);
            queries.extend(kinds.map(|kind| Query::new(kind.resource, Some(object.name()))));
        } else if snapshot.catalog.is_custom(&object.resource) {
            scanned.insert(object.namespace());
        }
    }
    if scanned.len() > FEW_NAMESPACES {
        scanned = [None].into();
    }
    for (scope, kind) in scanned.into_iter().cartesian_product(snapshot.catalog.stored()) {
        let query = Query::new(kind.resource, scope);
        if kind.namespaced || scope.is_none() {
            queries.push(if query.resource.is::<Pod>() { query } else { query.metadata_only() });
        }
    }
    Ok(without_overlaps(queries, snapshot))
}

/// What one object calls for.
fn around(part: &Object) -> Vec<Query> {
    let here = part.namespace();
    let mut queries = Vec::new();
    if is_workload(part) {
        let owned = dependents_of(&part.resource).into_iter().filter(|kind| !kind.is::<Pod>());
        queries.extend(owned.map(|kind| Query::new(kind, here).metadata_only()));
        queries.extend([Query::of::<Pod>(here), leases()]);
    }
    if part.is::<StatefulSet>() || part.is::<DaemonSet>() {
        queries.push(Query::of::<ControllerRevision>(here).metadata_only());
    }
    if part.is::<StatefulSet>() || part.is::<PersistentVolumeClaim>() {
        queries.extend([Query::of::<PersistentVolumeClaim>(here), Query::of::<Pod>(here)]);
    }
    if part.is::<Service>() {
        queries.extend([Query::of::<EndpointSlice>(here).metadata_only(), Query::of::<Pod>(here)]);
    }
    let is_network =
        part.is::<DaemonSet>() && Footprint::of(part).is_some_and(|it| it.is_network());
    if is_network || part.is::<PriorityClass>() || part.is::<RuntimeClass>() {
        queries.push(Query::of::<Pod>(None));
    }
    if part.is::<StorageClass>() {
        queries.extend([Query::of::<PersistentVolumeClaim>(None), Query::of::<Pod>(None)]);
    }
    if part.is::<CSIDriver>() {
        queries.push(Query::of::<PersistentVolume>(None));
    }
    if part.is::<IngressClass>() {
        // The built-in kinds that controllers with no CRD put their finalizers on.
        let finalized = [Query::of::<Service>(None), Query::of::<Node>(None)];
        queries.extend(finalized.map(Query::metadata_only));
        queries.push(Query::of::<Ingress>(None));
    }
    queries
}

/// Drops each query that a wider one, or an earlier round, answers.
fn without_overlaps(queries: Vec<Query>, snapshot: &Snapshot) -> Vec<Query> {
    let queries: HashSet<_> = queries.into_iter().collect();
    let is_answered = |query: &Query| {
        let whole = |scope| Query::new(query.resource.clone(), scope);
        let mut everywhere = query.clone();
        everywhere.namespace = None;
        let wider = [whole(None), whole(query.namespace.as_deref()), everywhere];
        wider.iter().any(|wider| wider != query && queries.contains(wider))
            || snapshot.world.covers(&query.resource, query.namespace.as_deref())
    };
    queries
        .iter()
        .filter(|query| !is_answered(query))
        .cloned()
        .sorted_by_cached_key(Query::to_string)
        .collect()
}

/// None on servers before 1.28, which do not tell.
async fn caller(cluster: &Cluster) -> Result<Option<UserInfo>> {
    let body = serde_json::to_vec(&SelfSubjectReview::default())?;
    let requests = Resource::of::<SelfSubjectReview>().requests(None);
    match cluster
        .send_json::<SelfSubjectReview>(requests.create(&PostParams::default(), body)?)
        .await
    {
        Err(error) if error.is_unserved() || error.is_forbidden() => Ok(None),
        review => Ok(review?.status.and_then(|status| status.user_info)),
    }
}
