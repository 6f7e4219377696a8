//! Reads what a drain can do without, though not as well.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Namespace, PersistentVolume, Pod, Service};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::storage::v1::CSINode;
use kube::core::Selector;
use teardown::cluster::{Cluster, Query, Right};
use teardown::error::Notice;
use teardown::inventory::{Seen, list};
use teardown::object::{Labels, Malformed, Object, Resource};

use super::cluster::warning;
use crate::model::{
    ClusterIndex, IndexEntry, Namespaces, PodWebhook, SelectingService, Slots, SurgeRules,
    Surroundings, Volume, Volumes, names_hash,
};

/// What is read beside the pods.
pub struct Lists {
    volumes: Volumes,
    services: Seen<Vec<Arc<SelectingService>>>,
    deployments: Seen<Vec<IndexEntry>>,
    policies: Seen<Vec<Vec<Selector>>>,
    webhooks: [Seen<Vec<Vec<PodWebhook>>>; 2],
    namespaces: Seen<Vec<(String, Labels)>>,
    /// Of the rights that a surge needs everywhere.
    lacking: HashSet<Right>,
}

async fn all<K: k8s_openapi::Resource, T>(
    cluster: &Cluster,
    digest: impl Fn(Object) -> Result<Option<T>, Malformed>,
) -> Result<Seen<Vec<T>>> {
    // Many of these are joined, which would be too much for the stack.
    Box::pin(list(cluster, &Query::of::<K>(None), digest)).await
}

fn or_none<T>(seen: Seen<Vec<T>>) -> Vec<T> {
    seen.required().unwrap_or_default()
}

impl Lists {
    pub async fn read(cluster: &Cluster) -> Result<Self> {
        let (volumes, services, deployments, policies, mutating, validating, namespaces, lacking) =
            futures::try_join!(
                all::<PersistentVolume, _>(cluster, Volume::of),
                all::<Service, _>(cluster, SelectingService::of),
                all::<Deployment, _>(cluster, IndexEntry::digest),
                all::<NetworkPolicy, _>(cluster, SurgeRules::selectors_of),
                all::<MutatingWebhookConfiguration, _>(cluster, PodWebhook::all_of),
                all::<ValidatingWebhookConfiguration, _>(cluster, PodWebhook::all_of),
                all::<Namespace, _>(cluster, |it| Ok(Some((it.meta.name, it.meta.labels)))),
                denied(cluster, [patch_pods(None), watch_deployments()].into()),
            )?;
        let (volumes, webhooks) =
            (Volumes(volumes.map(HashMap::from_iter)), [mutating, validating]);
        Ok(Self { volumes, services, deployments, policies, webhooks, namespaces, lacking })
    }

    /// Reads what only some clusters need, and adds the Deployments to `index`.
    pub async fn complete(
        self,
        cluster: &Cluster,
        index: &mut ClusterIndex,
        warnings: &mut Vec<Notice>,
    ) -> Result<Surroundings> {
        let Self { volumes, services, deployments, policies, webhooks, namespaces, lacking } = self;
        warnings.extend(warning(&volumes.0, "volumes are not checked or awaited"));
        warnings.extend(warning(&services, "nodes stay in their load balancers"));
        warnings.extend(
            webhooks
                .iter()
                .find_map(|it| warning(it, "the pods behind webhooks get no special care")),
        );
        let obstacle =
            deployments.gap().or(services.gap()).or(policies.gap()).map(ToString::to_string);
        let obstacle = obstacle.or_else(|| {
            lacking.contains(&watch_deployments()).then(|| "you may not watch deployments".into())
        });
        or_none(deployments).into_iter().for_each(|deployment| index.insert(deployment));

        let may_patch_all = !lacking.contains(&patch_pods(None));
        let in_doubt: HashSet<_> =
            index.pods().filter(|_| !may_patch_all).map(|pod| pod.namespace()).collect();
        let (closed, slots) = futures::try_join!(
            denied(cluster, in_doubt.into_iter().map(Some).map(patch_pods).collect()),
            slots(cluster, index, &volumes, warnings)
        )?;
        let selecting = services.all().map_or(&[][..], Vec::as_slice);
        let by_revision =
            selecting.iter().map(|service| &service.selector).filter(|it| names_hash(it));
        let selectors =
            by_revision.cloned().chain(or_none(policies).into_iter().flatten()).collect();
        let webhooks = webhooks.into_iter().flat_map(or_none).flatten();
        Ok(Surroundings {
            admitters: webhooks.filter_map(|webhook| webhook.served_by(selecting)).collect(),
            surge: SurgeRules {
                obstacle,
                closed: closed.into_iter().filter_map(|right| right.namespace).collect(),
                selectors,
            },
            local_services: services
                .map(|all| all.into_iter().filter(|service| service.is_local).collect()),
            namespaces: Namespaces(or_none(namespaces).into_iter().collect()),
            volumes,
            slots,
        })
    }
}

fn patch_pods(namespace: Option<&str>) -> Right {
    Right::new("patch", Resource::of::<Pod>(), namespace)
}

fn watch_deployments() -> Right {
    Right::new("watch", Resource::of::<Deployment>(), None)
}

async fn denied(cluster: &Cluster, rights: HashSet<Right>) -> Result<HashSet<Right>> {
    match cluster.denied(rights).await {
        // The plan says that rights could not be checked, and a patch that is refused does no harm.
        Err(error) if error.is_forbidden() || error.is_unserved() => Ok(HashSet::new()),
        denied => Ok(denied?),
    }
}

async fn slots(
    cluster: &Cluster,
    index: &ClusterIndex,
    volumes: &Volumes,
    warnings: &mut Vec<Notice>,
) -> Result<Slots> {
    let read = async |is_needed: bool, resource: Resource| match is_needed {
        true => list(cluster, &Query::new(resource, None), |object| Ok(Some(object))).await,
        false => Ok(Seen::All(Vec::new())),
    };
    let has_drivers =
        volumes.0.all().is_some_and(|all| all.values().any(|volume| volume.driver.is_some()));
    let (has_devices, [slices, claims]) =
        (index.pods().any(|pod| pod.has_devices), Slots::device_resources());
    let (limits, slices, claims) = futures::try_join!(
        read(has_drivers, Resource::of::<CSINode>()),
        read(has_devices, slices),
        read(has_devices, claims)
    )?;
    warnings.extend(warning(&limits, "volume limits are not checked"));
    warnings.extend(
        [&slices, &claims].into_iter().find_map(|it| warning(it, "devices are not checked")),
    );
    let mut slots = Slots::default();
    slots.count_volumes(&or_none(limits), index, volumes)?;
    slots.count_devices(&or_none(slices), &or_none(claims))?;
    Ok(slots)
}
