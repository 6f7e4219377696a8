//! Reads what removing the add-on would affect, and no more than its kinds call for.

use std::collections::HashSet;

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::apps::v1::{DaemonSet, StatefulSet};
use k8s_openapi::api::authentication::v1::{SelfSubjectReview, UserInfo};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::api::storage::v1::{CSIDriver, StorageClass};
use kube::core::params::PostParams;
use teardown::cluster::{Cluster, Detail, Query};
use teardown::object::{Crd, Resource};

use super::outline;
use crate::model::{AddOn, Inventory, PodSummary, rbac};

/// Each kind that the add-on has, in each namespace that it has it in.
type OwnKinds = HashSet<Query>;

/// What manifests foretell can be read while their objects are, which saves a round trip.
pub async fn read_ahead(cluster: &Cluster, kinds: OwnKinds, add_on: &mut AddOn) -> Result<()> {
    let mut queries = kinds.iter().flat_map(around).collect_vec();
    if needs_crds(&kinds, add_on) {
        // They say in which version to list the other kinds.
        queries.push(outline::crds());
    } else {
        queries.extend(every_kind(&kinds, &add_on.inventory));
    }
    read_with_user(cluster, queries, &kinds, add_on).await
}

/// The rest, now that the add-on's objects are known.
pub async fn read(cluster: &Cluster, add_on: &mut AddOn) -> Result<()> {
    let kinds =
        add_on.parts().map(|part| Query::new(part.resource.clone(), part.namespace())).collect();
    if needs_crds(&kinds, add_on) {
        add_on.inventory.read(cluster, [outline::crds()]).await?;
    }
    let mut queries = kinds.iter().flat_map(around).collect_vec();
    queries.extend(every_kind(&kinds, &add_on.inventory));
    let candidates = add_on.candidates.iter().map(|candidate| &candidate.object);
    let roots = candidates.chain(add_on.records()).cloned().collect_vec();
    for container in roots.iter().filter(|root| root.resource.is_container()) {
        queries.extend(add_on.inventory.queries_for_contents(container));
    }
    let agents = add_on.parts().filter(|part| part.is::<DaemonSet>());
    if agents.filter_map(PodSummary::of).any(|pods| pods.is_network()) {
        queries.push(Query::of::<Pod>(None));
    }
    read_with_user(cluster, queries, &kinds, add_on).await?;
    add_on.inventory.narrow(cluster, &add_on.namespaces()).await?;
    add_on.inventory.read_cascade(cluster, &roots).await
}

pub fn leases() -> Query {
    Query::of::<Lease>(None).field_not("metadata.namespace", "kube-node-lease")
}

/// The add-on's bindings may be what gives us our own rights.
async fn read_with_user(
    cluster: &Cluster,
    queries: Vec<Query>,
    kinds: &OwnKinds,
    add_on: &mut AddOn,
) -> Result<()> {
    if add_on.user.is_some() || !kinds.iter().any(|kind| rbac::is_binding(&kind.resource)) {
        return add_on.inventory.read(cluster, queries).await;
    }
    ((), add_on.user) =
        tokio::try_join!(add_on.inventory.read(cluster, queries), who_am_i(cluster))?;
    Ok(())
}

fn needs_crds(kinds: &OwnKinds, add_on: &AddOn) -> bool {
    let mut kinds = kinds.iter().map(|kind| &kind.resource);
    kinds.clone().any(|kind| kind.is_custom() || kind.is_container())
        || (kinds.any(Resource::is::<Service>)
            && add_on.inventory.catalog().kinds().any(|kind| kind.may_convert))
        || add_on.release.as_ref().is_some_and(|release| release.latest.has_subcharts())
}

/// What objects of one kind call for.
fn around(own: &Query) -> Vec<Query> {
    let (kind, here) = (&own.resource, own.namespace.as_deref());
    let owned = kind.controlled_kinds();
    let mut queries = Vec::new();
    if kind.is::<Pod>() || !owned.is_empty() {
        let between = owned.into_iter().filter(|kind| !kind.is::<Pod>());
        queries.extend(between.map(|kind| Query::new(kind, here).metadata_only()));
        queries.extend([Query::of::<Pod>(here), leases()]);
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

/// Any kind may be a dependent. An operator may also put its finalizer on anything, and run pods anywhere.
fn every_kind(kinds: &OwnKinds, inventory: &Inventory) -> Vec<Query> {
    let mut queries =
        inventory.queries_for_dependents(kinds.iter().map(|own| own.namespace.as_deref()));
    let of_operator =
        kinds.iter().filter(|own| own.resource.is_custom() || own.resource.is::<Crd>());
    let reached = inventory.queries_for_dependents(of_operator.map(|own| own.namespace.as_deref()));
    queries.extend(reached.into_iter().map(|query| {
        let says_more = query.resource.is::<Pod>() || query.resource.is::<PersistentVolume>();
        query.in_detail(if says_more { Detail::Whole } else { Detail::Metadata })
    }));
    queries
}

/// As `kubectl auth whoami`. None on servers before 1.28, which do not tell.
async fn who_am_i(cluster: &Cluster) -> Result<Option<UserInfo>> {
    let body = serde_json::to_vec(&SelfSubjectReview::default())?;
    let requests = Resource::of::<SelfSubjectReview>().requests(None);
    let request = requests.create(&PostParams::default(), body)?;
    match cluster.send_json::<SelfSubjectReview>(request).await {
        Err(error) if error.is_unserved() || error.is_forbidden() => Ok(None),
        review => Ok(review?.status.and_then(|status| status.user_info)),
    }
}
