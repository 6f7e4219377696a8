//! Karpenter: a group is a NodePool, and its machines are NodeClaims.

mod group;
mod pool;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use teardown::cluster::{Cluster, Query};
use teardown::error::Notice;
use teardown::inventory::Gap;
use teardown::object::Resource;

use self::group::KarpenterGroup;
use self::pool::KarpenterObjects;
use super::{Provider, Setup, objects};
use crate::model::{Backing, ClusterIndex, GroupId, KarpenterPool, Notes, ProviderInventory};

const PROVIDER: &str = "karpenter";
/// On NodeClaims and their nodes.
const POOL_LABEL: &str = "karpenter.sh/nodepool";
/// The key of a group's [`Notes`].
const NOTE: &str = "karpenter.pool";

fn claims() -> Resource {
    Resource::new("karpenter.sh", "v1", "NodeClaim", "nodeclaims")
}

pub struct Karpenter {
    cluster: Cluster,
    needed: bool,
}

impl Karpenter {
    pub fn new(setup: &Setup) -> Self {
        Self { cluster: setup.cluster.clone(), needed: setup.purpose.needs_provider() }
    }

    fn backing(&self, name: &str, surveyed: KarpenterObjects) -> Result<Backing> {
        let (cluster, id) = (self.cluster.clone(), GroupId::new(PROVIDER, name));
        Ok(Backing {
            id: id.clone(),
            state: surveyed.state()?.unwrap_or_default(),
            instance_types: Vec::new(),
            created: surveyed.pool.as_ref().and_then(|pool| pool.meta.creation_timestamp),
            notes: [(NOTE.into(), name.into())].into(),
            machines: Arc::new(KarpenterGroup { cluster, id, surveyed }),
        })
    }
}

#[async_trait]
impl Provider for Karpenter {
    async fn survey(&self, index: &ClusterIndex, recorded: &[&Notes]) -> Result<ProviderInventory> {
        let in_use = index.nodes.values().any(|node| node.labels().contains_key(POOL_LABEL))
            || recorded.iter().any(|notes| notes.contains_key(NOTE))
            || index.pods().any(|pod| pod.meta().label("app.kubernetes.io/name") == Some(PROVIDER));
        // Where Karpenter runs out of sight, only asking shows an empty pool.
        if !in_use && !self.needed {
            return Ok(ProviderInventory::default());
        }
        let [pools, claims] =
            [KarpenterPool::resource(), claims()].map(|kind| Query::new(kind, None));
        let list = |query| objects::list(&self.cluster, query);
        let (pools, claims) = match futures::try_join!(list(&pools), list(&claims)) {
            Ok(lists) => lists,
            Err(error) => {
                let gap = error.downcast::<Gap>()?;
                if gap.is_forbidden() && !in_use {
                    return Ok(ProviderInventory::default());
                }
                let why = Notice::new(format!("cannot read Karpenter's groups: {gap}"));
                return Ok(ProviderInventory::unavailable(why.hint("ask a cluster administrator")));
            }
        };
        let mut found = BTreeMap::<String, KarpenterObjects>::new();
        for pool in pools {
            let surveyed = found.entry(pool.name().into()).or_default();
            surveyed.pool = Some(pool);
        }
        for claim in claims {
            if let Some(name) = claim.meta.label(POOL_LABEL) {
                found.entry(name.into()).or_default().claims.push(claim);
            }
        }
        let groups = found.into_iter().map(|(name, surveyed)| self.backing(&name, surveyed));
        let groups = groups.collect::<Result<_>>()?;
        Ok(ProviderInventory { groups, complete: vec![PROVIDER], ..ProviderInventory::default() })
    }
}
