//! Finds what the add-on's programs have made with no owner. Their roles say which kinds to look at.

use anyhow::Result;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Node, Pod, Secret, Service};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use teardown::cluster::{Cluster, Detail, Query};
use teardown::inventory::{self, Catalog};
use teardown::object::{Crd, Data, Key, Object, Resource, helm};

use crate::model::Evidence;

/// Each with its maker. A kind that may not be listed has none: nothing is deleted for want of them.
pub async fn find(
    cluster: &Cluster,
    catalog: &Catalog,
    evidence: &Evidence,
) -> Result<Vec<(Key, String)>> {
    let kinds = catalog.lasting().map(|kind| &kind.resource);
    let lists = kinds.filter(|kind| is_worth_a_look(kind, evidence)).map(async |kind| {
        let query = Query::new(kind.clone(), None).in_detail(Detail::Authors);
        let made = |object: Object| {
            let is_loose = object.meta.owner().is_none() && !object.meta.is_terminating();
            let counts = is_loose && Data::of(&object).is_none() && !helm::is_record(&object);
            Ok(counts.then(|| Some((Key::of(&object), evidence.sole_author(&object)?))).flatten())
        };
        anyhow::Ok(inventory::list(cluster, &query, made).await?.required().unwrap_or_default())
    });
    Ok(try_join_all(lists).await?.concat())
}

fn is_worth_a_look(kind: &Resource, evidence: &Evidence) -> bool {
    let usual = [
        Resource::is::<ConfigMap>,
        Resource::is::<Secret>,
        Resource::is::<Service>,
        Resource::is::<Crd>,
        Resource::is::<ClusterRole>,
        Resource::is::<ClusterRoleBinding>,
    ];
    let is_for_others = kind.is::<Pod>() || kind.is::<Node>() || kind.is::<Namespace>();
    let is_own = kind.is_custom() && evidence.owns_group(&kind.group);
    let is_named = evidence.creates.name(kind) && !is_for_others && !is_own;
    is_named || (evidence.creates.cover(kind) && usual.iter().any(|is| is(kind)))
}
