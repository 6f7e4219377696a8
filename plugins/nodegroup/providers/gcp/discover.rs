//! Finds this cluster's node pools and instance groups.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use anyhow::Result;
use futures::future::try_join_all;
use itertools::Itertools;
use teardown::error::Notice;

use super::api::Api;
use super::cluster::GkeCluster;
use super::gce::GceGroup;
use super::gke::GkeGroup;
use super::mig::Mig;
use super::names::{Declared, GkeClusterName, InstanceName, MigName};
use super::pool::GkePool;
use super::{CLUSTER_NOTE, GCE, GKE, MIG_NOTE, POOL_LABEL};
use crate::model::{Backing, ClusterIndex, GroupId, GroupState, Node, Notes, ProviderInventory};
use crate::providers::objects::{FROZEN, noted};

pub struct Search<'a> {
    pub api: &'a Arc<Api>,
    pub index: &'a ClusterIndex,
    pub recorded: &'a [&'a Notes],
    pub declared: &'a [Declared],
    /// What the name of the kubeconfig's context suggests.
    pub context: Option<&'a GkeClusterName>,
}

impl Search<'_> {
    pub async fn run(&self) -> Result<ProviderInventory> {
        let (pools, migs) = futures::try_join!(self.pools(), self.migs())?;
        let complete = if pools.is_some() { vec![GCE, GKE] } else { vec![GCE] };
        let mut listed = ProviderInventory { complete, ..ProviderInventory::default() };
        let pools = pools.unwrap_or_default();
        let namesakes =
            migs.iter().map(|group| group.mig.name.name.clone()).duplicates().collect_vec();
        for group in migs {
            let name = &group.mig.name;
            let owns =
                |pool: &&GkeGroup| pool.surveyed.groups.iter().any(|(mig, _)| mig.name == *name);
            if let Some(owner) = pools.iter().find(owns) {
                let why = format!(
                    "{} is part of GKE's node pool {}",
                    name.name, owner.surveyed.pool.name
                );
                let hint = "leave out its --group, and name the pool";
                listed.refusals.push(Notice::new(why).hint(hint));
            } else {
                listed.groups.push(self.mig_backing(group, &namesakes));
            }
        }
        listed.groups.extend(pools.into_iter().map(|pool| self.pool_backing(pool)));
        Ok(listed)
    }

    /// The instances of the nodes that are GKE's, or of the others.
    fn instances(&self, of_gke: bool) -> Vec<InstanceName> {
        let is_wanted = |node: &&Arc<Node>| node.labels().contains_key(POOL_LABEL) == of_gke;
        let nodes = self.index.nodes.values().filter(is_wanted);
        let ready_first = nodes.sorted_by_key(|node| !node.is_ready());
        ready_first.filter_map(|node| InstanceName::in_provider_id(&node.provider_id)).collect()
    }

    fn notes(&self, key: &str) -> impl Iterator<Item = &String> {
        self.recorded.iter().filter_map(move |notes| notes.get(key))
    }

    /// Empty for an instance that has gone.
    async fn metadata(&self, instance: &InstanceName) -> Result<BTreeMap<String, String>> {
        let get = self.api.instances.get().set_project(&instance.project).set_zone(&instance.zone);
        let found = self.api.find("instances.get", get.set_instance(&instance.name).send()).await?;
        let items = found.and_then(|found| found.metadata).unwrap_or_default().items;
        Ok(items.into_iter().filter_map(|item| item.key.zip(item.value)).collect())
    }

    /// The nodes' word counts before that of a context's name, which anyone can choose.
    async fn cluster(&self) -> Result<Option<GkeClusterName>> {
        for instance in self.instances(true) {
            let metadata = self.metadata(&instance).await?;
            let place = metadata.get("cluster-location").zip(metadata.get("cluster-name"));
            if let Some((location, name)) = place {
                return Ok(GkeClusterName::new([&instance.project, location, name]));
            }
        }
        let recorded = self.notes(CLUSTER_NOTE).find_map(|path| GkeClusterName::in_url(path));
        Ok(recorded.or(self.context.cloned()))
    }

    async fn pools(&self) -> Result<Option<Vec<GkeGroup>>> {
        let Some(name) = self.cluster().await? else { return Ok(None) };
        let list = self.api.gke.list_node_pools().set_parent(name.to_string()).send();
        let pools = self.api.call("nodePools.list", list).await?.node_pools;
        let pools = try_join_all(pools.into_iter().map(|pool| GkePool::read(self.api, pool)));
        let cluster =
            Arc::new(GkeCluster { api: self.api.clone(), name, latest: Default::default() });
        let groups = pools.await?.into_iter().map(|surveyed| {
            let state = surveyed.state(None);
            let nodes = self.nodes_of(&state).map(|node| node.object.clone()).collect_vec();
            let saved =
                nodes.iter().find_map(|node| noted(node, FROZEN).transpose()).transpose()?;
            let (cluster, deletion) = (cluster.clone(), Default::default());
            Ok(GkeGroup { cluster, surveyed, nodes, saved, foreign: None, deletion })
        });
        groups.collect::<Result<_>>().map(Some)
    }

    async fn migs(&self) -> Result<Vec<GceGroup>> {
        let recorded = self.notes(MIG_NOTE).filter_map(|path| MigName::in_url(path));
        let declared = self.declared.iter().map(|declared| declared.mig.clone());
        let mut asked: BTreeSet<_> = declared.chain(recorded).collect();
        let mut groups = self.survey(asked.iter().cloned().collect()).await?;
        let mut unplaced =
            if self.declared.is_empty() { self.instances(false) } else { Vec::new() };
        // A group's instances nearly always share a prefix, so the first round asks about one of each.
        for sampling in [true, false] {
            let members = groups.iter().flat_map(|group| group.surveyed().members);
            let placed: HashSet<_> = members.map(|member| member.id).collect();
            unplaced.retain(|instance| !placed.contains(&instance.provider_id()));
            let mut batch = std::mem::take(&mut unplaced);
            if sampling {
                let mut prefixes = HashSet::new();
                (batch, unplaced) =
                    batch.into_iter().partition(|instance| prefixes.insert(instance.prefix()));
            }
            let creators = try_join_all(batch.iter().map(|instance| self.creator(instance)));
            let new = creators.await?.into_iter().flatten().filter(|name| !asked.contains(name));
            let new = new.unique().collect_vec();
            asked.extend(new.clone());
            // An instance that was abandoned may still name its old group.
            let found = self.survey(new).await?.into_iter();
            groups.extend(found.filter(|group| self.nodes_of(&group.surveyed()).next().is_some()));
        }
        Ok(groups)
    }

    async fn creator(&self, instance: &InstanceName) -> Result<Option<MigName>> {
        let metadata = self.metadata(instance).await?;
        let creator = metadata.get("created-by").and_then(|url| MigName::in_url(url));
        // There, the project goes by its number.
        Ok(creator.map(|name| MigName { project: instance.project.clone(), ..name }))
    }

    async fn survey(&self, names: Vec<MigName>) -> Result<Vec<GceGroup>> {
        let groups = names.into_iter().map(|name| {
            let declared = self.declared.iter().find(|declared| declared.mig == name).cloned();
            GceGroup::survey(Mig { api: self.api.clone(), name }, declared)
        });
        Ok(try_join_all(groups).await?.into_iter().flatten().collect())
    }

    fn nodes_of(&self, state: &GroupState) -> impl Iterator<Item = &Arc<Node>> {
        let members: HashSet<_> = state.members.iter().map(|member| member.id.clone()).collect();
        self.index.nodes.values().filter(move |node| members.contains(node.machine()))
    }

    /// A flag or a context may name a group of another cluster, whose nodes we could not drain.
    fn foreign(&self, name: &str, state: &GroupState) -> Option<Notice> {
        let running = state.staying().any(|member| member.status == "RUNNING");
        if !running || self.nodes_of(state).next().is_some() {
            return None;
        }
        let why = format!("no machine of {name} is a node of this cluster, so none can be drained");
        let hint = "check the context; if they serve no cluster, delete them with gcloud";
        Some(Notice::new(why).hint(hint))
    }

    fn mig_backing(&self, mut group: GceGroup, namesakes: &[String]) -> Backing {
        let (state, mig) = (group.surveyed(), group.mig.name.clone());
        let mut name = mig.name.clone();
        if namesakes.contains(&name) {
            name = format!("{name}.{}", mig.location.name());
        }
        group.foreign = self.foreign(&name, &state);
        Backing {
            id: GroupId::new(GCE, &name),
            state,
            instance_types: Vec::new(),
            created: group.created(),
            notes: [(MIG_NOTE.into(), mig.to_string())].into(),
            machines: Arc::new(group),
        }
    }

    fn pool_backing(&self, mut group: GkeGroup) -> Backing {
        let (state, pool) = (group.surveyed.state(group.saved.as_ref()), &group.surveyed.pool);
        group.foreign = self.foreign(&pool.name, &state);
        Backing {
            id: GroupId::new(GKE, &pool.name),
            state,
            instance_types: pool.config.iter().map(|config| config.machine_type.clone()).collect(),
            created: None,
            notes: [(CLUSTER_NOTE.into(), group.cluster.name.to_string())].into(),
            machines: Arc::new(group),
        }
    }
}
