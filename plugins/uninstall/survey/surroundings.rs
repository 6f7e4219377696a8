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
use teardown::object::Resource;
use teardown::run::actions::dependents_of;

use super::Snapshot;
use super::coverage::without_overlaps;
use crate::model::{Crd, Definition, Footprint, is_container, is_custom};

/// Beyond this many, one list of each kind for the whole cluster is cheaper.
const FEW_NAMESPACES: usize = 3;

/// A kind that the add-on has, and a namespace that it has it in.
pub type Presence = (Resource, Option<String>);

/// What manifests foretell can be read while their objects are, which saves a round trip.
pub async fn read_ahead(
    cluster: &Cluster,
    presences: &HashSet<Presence>,
    snapshot: &mut Snapshot,
) -> Result<()> {
    let definitions = needs_definitions(presences, snapshot).then(|| Query::of::<Crd>(None));
    let queries = presences.iter().flat_map(around).chain(definitions).collect();
    read_with_caller(cluster, queries, presences, snapshot).await
}

/// The rest, now that the add-on's objects are known.
pub async fn read(cluster: &Cluster, snapshot: &mut Snapshot) -> Result<()> {
    let presences = snapshot.parts().map(|it| (it.resource.clone(), it.meta.namespace.clone()));
    let presences = presences.collect();
    if needs_definitions(&presences, snapshot) {
        snapshot.read_definitions(cluster).await?;
    }
    let mut queries = presences.iter().flat_map(around).collect_vec();
    queries.extend(taken_along(snapshot)?);
    let agents = snapshot.parts().filter(|part| part.is::<DaemonSet>());
    if agents.filter_map(Footprint::of).any(|pods| pods.is_network()) {
        queries.push(Query::of::<Pod>(None));
    }
    read_with_caller(cluster, queries, &presences, snapshot).await?;
    let homes = snapshot.homes();
    let Snapshot { world, catalog, .. } = snapshot;
    world.narrow(cluster, &homes, |kind| catalog.is_namespaced(kind)).await
}

pub fn leases() -> Query {
    Query::of::<Lease>(None).field_not("metadata.namespace", "kube-node-lease")
}

async fn read_with_caller(
    cluster: &Cluster,
    queries: Vec<Query>,
    presences: &HashSet<Presence>,
    snapshot: &mut Snapshot,
) -> Result<()> {
    let is_binding = |kind: &Resource| kind.is::<RoleBinding>() || kind.is::<ClusterRoleBinding>();
    let asks = snapshot.caller.is_none() && presences.iter().any(|(kind, _)| is_binding(kind));
    let user = async { if asks { caller(cluster).await } else { Ok(None) } };
    let ((), user) = tokio::try_join!(snapshot.read(cluster, without_overlaps(queries)), user)?;
    snapshot.caller = user.or(snapshot.caller.take());
    Ok(())
}

/// A cluster's CRDs can add up to hundreds of megabytes, and many add-ons have nothing to do with them.
fn needs_definitions(presences: &HashSet<Presence>, snapshot: &Snapshot) -> bool {
    let mut kinds = presences.iter().map(|(kind, _)| kind);
    kinds.clone().any(|kind| is_custom(kind) || is_container(kind))
        || (kinds.any(Resource::is::<Service>) && snapshot.catalog.may_have_conversions())
        || snapshot.release.as_ref().is_some_and(|release| release.latest.has_subcharts())
}

/// What objects of one kind call for.
fn around((kind, namespace): &Presence) -> Vec<Query> {
    let (here, owned) = (namespace.as_deref(), dependents_of(kind));
    let mut queries = Vec::new();
    if kind.is::<Pod>() || !owned.is_empty() {
        let between = owned.into_iter().filter(|kind| !kind.is::<Pod>());
        queries.extend(between.map(|kind| Query::new(kind, here).metadata_only()));
        queries.extend([Query::of::<Pod>(here), leases()]);
    }
    if kind.is::<StatefulSet>() || kind.is::<DaemonSet>() {
        queries.push(Query::of::<ControllerRevision>(here).metadata_only());
    }
    if kind.is::<StatefulSet>() || kind.is::<PersistentVolumeClaim>() {
        queries.extend([Query::of::<PersistentVolumeClaim>(here), Query::of::<Pod>(here)]);
    }
    if kind.is::<Service>() {
        queries.extend([Query::of::<EndpointSlice>(here).metadata_only(), Query::of::<Pod>(here)]);
    }
    if kind.is::<PriorityClass>() || kind.is::<RuntimeClass>() {
        queries.push(Query::of::<Pod>(None));
    }
    if kind.is::<StorageClass>() {
        queries.extend([Query::of::<PersistentVolumeClaim>(None), Query::of::<Pod>(None)]);
    }
    if kind.is::<CSIDriver>() || kind.is::<Crd>() {
        queries.push(Query::of::<PersistentVolume>(None));
    }
    if kind.is::<IngressClass>() {
        // The built-in kinds that controllers with no CRD put their finalizers on.
        let finalized = [Query::of::<Service>(None), Query::of::<Node>(None)];
        queries.extend(finalized.map(Query::metadata_only));
        queries.push(Query::of::<Ingress>(None));
    }
    queries
}

/// What the add-on's CRDs and Namespaces hold, and whatever custom resources may own.
fn taken_along(snapshot: &Snapshot) -> Result<Vec<Query>> {
    let mut queries = Vec::new();
    // Where every kind is listed, None being the whole cluster.
    let mut scanned = BTreeSet::new();
    for object in snapshot.candidates.iter().map(|candidate| &candidate.object) {
        if object.is::<Crd>() {
            queries.extend(Definition::of(object)?.resource().map(|it| Query::new(it, None)));
            scanned.insert(None);
        } else if object.is::<Namespace>() {
            let kinds = snapshot.catalog.namespaced();
            queries.extend(kinds.map(|kind| Query::new(kind, Some(object.name()))));
        } else if is_custom(&object.resource) {
            scanned.insert(object.namespace());
        }
    }
    if scanned.len() > FEW_NAMESPACES {
        scanned = [None].into();
    }
    // A CRD that something owns may go along, and then its instances are judged by their authors.
    let owned = snapshot.world.every::<Crd>().filter(|crd| crd.meta.owner().is_some());
    for crd in owned.filter(|_| scanned.contains(&None)) {
        queries.extend(Definition::of(crd)?.resource().map(|it| Query::new(it, None)));
    }
    for (scope, kind) in scanned.into_iter().cartesian_product(snapshot.catalog.stored()) {
        if kind.namespaced || scope.is_none() {
            let query = Query::new(kind.resource.clone(), scope);
            let says_more = query.resource.is::<Pod>() || query.resource.is::<PersistentVolume>();
            queries.push(if says_more { query } else { query.metadata_only() });
        }
    }
    Ok(queries)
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
