//! Reads what removing the add-on would affect, and no more than its kinds call for.

use std::collections::HashSet;

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::apps::v1::{DaemonSet, StatefulSet};
use k8s_openapi::api::authentication::v1::{SelfSubjectReview, UserInfo};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{
    Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod, Service,
};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::api::storage::v1::{CSIDriver, StorageClass};
use kube::core::params::PostParams;
use teardown::cluster::{Cluster, Detail, Query};
use teardown::object::{Crd, Key, Resource};

use super::{by_products, outline, read_named};
use crate::model::{AddOn, Evidence, Inventory, Options, PodSummary, Profile, rbac, traces};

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
pub async fn read(cluster: &Cluster, options: &Options, add_on: &mut AddOn) -> Result<()> {
    let evidence = Profile::of(add_on).evidence;
    let mut kinds: OwnKinds =
        add_on.parts().map(|part| Query::new(part.resource.clone(), part.namespace())).collect();
    let has_subcharts = add_on.release.as_ref().is_some_and(|it| it.latest.has_subcharts());
    if options.purge && (has_subcharts || evidence.creates.cover(&Resource::of::<Crd>())) {
        kinds.insert(outline::crds());
    }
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
    queries.extend(written_to(&evidence));
    if options.delete_data {
        queries.push(Query::of::<PersistentVolume>(None));
    }
    let catalog = add_on.inventory.catalog().clone();
    let ((), made) = tokio::try_join!(
        read_with_user(cluster, queries, &kinds, add_on),
        by_products::find(cluster, &catalog, &evidence)
    )?;
    add_on.inventory.narrow(cluster, &add_on.namespaces()).await?;
    read_on(cluster, made, add_on).await?;
    add_on.inventory.read_cascade(cluster, &roots).await
}

/// What only some findings call for, so that most add-ons cost no further round.
async fn read_on(cluster: &Cluster, made: Vec<(Key, String)>, add_on: &mut AddOn) -> Result<()> {
    let roles: HashSet<_> = add_on.parts().filter(|it| rbac::is_role(it)).map(Key::of).collect();
    let sharers = rbac::bindings(&add_on.inventory).filter(|(_, it)| roles.contains(&it.role));
    let mut keys = sharers.flat_map(|(_, binding)| binding.accounts().collect_vec()).collect_vec();
    keys.retain(|account| !add_on.absent.iter().any(|absent| Key::of(absent) == *account));
    keys.extend(made.iter().map(|(key, _)| key.clone()));
    read_named(cluster, add_on, &keys).await?;
    let live = |(key, maker): (Key, String)| Some((add_on.inventory.get(&key)?.clone(), maker));
    add_on.by_products = made.into_iter().filter_map(live).collect();

    let mut queries = Vec::new();
    if !add_on.by_products.is_empty() {
        queries.push(Query::of::<Pod>(None));
    }
    let has_hooks = add_on.release.as_ref().is_some_and(|release| release.has_delete_hooks());
    let has_operated = add_on.parts().any(|it| it.resource.is_custom() || it.is::<Crd>());
    if (has_hooks || has_operated)
        && add_on.inventory.seen::<PersistentVolumeClaim>().next().is_some()
    {
        queries.push(Query::of::<PersistentVolume>(None));
        queries.extend(rbac::queries().into_iter().filter(|_| has_hooks));
    }
    add_on.inventory.read(cluster, queries).await
}

/// Other people's objects on which its programs may have left something.
fn written_to(evidence: &Evidence) -> Vec<Query> {
    let mut queries = Vec::new();
    if traces::may_write(evidence, &Resource::of::<Node>()) {
        queries.extend([Query::of::<Node>(None), Query::of::<Pod>(None)]);
    }
    if traces::may_write(evidence, &Resource::of::<Namespace>()) {
        queries.push(Query::of::<Namespace>(None));
    }
    let addressed = [Query::of::<Service>(None), Query::of::<Ingress>(None)].into_iter();
    queries.extend(addressed.filter(|query| evidence.edits.name_status_of(&query.resource)));
    queries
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
    if kind.is::<Role>() || kind.is::<ClusterRole>() {
        queries.push(Query::of::<RoleBinding>(here));
    }
    if kind.is::<ClusterRole>() {
        queries.push(Query::of::<ClusterRoleBinding>(None));
    }
    if kind.is::<Crd>() {
        queries.extend(rbac::queries());
    }
    let reaches_all_pods = kind.is::<CSIDriver>() || kind.is::<MutatingWebhookConfiguration>();
    if reaches_all_pods || kind.is::<PriorityClass>() || kind.is::<RuntimeClass>() {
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
        let telling = [
            Resource::is::<Pod>,
            Resource::is::<StatefulSet>,
            Resource::is::<PersistentVolume>,
            Resource::is::<PersistentVolumeClaim>,
        ];
        let says_more = telling.iter().any(|is| is(&query.resource));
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
