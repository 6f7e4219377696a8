//! Cluster API: MachineDeployments and MachinePools, which live in a management cluster.

mod group;
mod review;
mod state;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use itertools::Itertools;
use k8s_openapi::api::core::v1::Namespace;
use kube::core::Expression;
use teardown::cluster::config::{Config, ConnectionFlags};
use teardown::cluster::{Cluster, Query};
use teardown::error::Notice;
use teardown::inventory::Gap;
use teardown::object::{Object, Resource};

use self::group::CapiGroup;
use self::state::{CapiObjects, KINDS, OwnerKind, Spec, label_value};
use super::{Provider, Setup, objects};
use crate::model::{Backing, CAPI_CLUSTER, ClusterIndex, GroupId, Node, Notes, ProviderInventory};

const API_GROUP: &str = "cluster.x-k8s.io";
/// Like the cluster's name, an annotation on its nodes.
const CAPI_CLUSTERSPACE: &str = "cluster.x-k8s.io/cluster-namespace";
/// With those two, the keys of a group's [`Notes`].
const MANAGEMENT_NOTE: &str = "capi.management";

/// With neither, the cluster manages itself.
pub struct CapiOptions {
    pub management_context: Option<String>,
    pub management_kubeconfig: Option<PathBuf>,
}

pub struct ClusterApi {
    management: Cluster,
    /// The user said which cluster that is.
    named: bool,
}

/// The Cluster object that stands for the cluster whose nodes we see.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct WorkloadCluster<'a> {
    namespace: &'a str,
    name: &'a str,
}

impl<'a> WorkloadCluster<'a> {
    fn named_in(keys: &'a Notes) -> Option<Self> {
        Some(Self { namespace: keys.get(CAPI_CLUSTERSPACE)?, name: keys.get(CAPI_CLUSTER)? })
    }
}

impl ClusterApi {
    pub async fn connect(options: &CapiOptions, setup: &Setup<'_>) -> Result<Self> {
        if options.management_context.is_none() && options.management_kubeconfig.is_none() {
            return Ok(Self { management: setup.cluster.clone(), named: false });
        }
        // The other flags, --token and --server above all, are meant for the workload cluster.
        let given = &setup.session.flags.connection;
        let connection = ConnectionFlags {
            kubeconfig: options.management_kubeconfig.clone().or(given.kubeconfig.clone()),
            context: options.management_context.clone(),
            request_timeout: given.request_timeout,
            ..ConnectionFlags::default()
        };
        let config = Config::load(&connection).context("cannot find the management cluster")?;
        Ok(Self { management: setup.session.connect_to(config).await?, named: true })
    }

    /// The groups, and all of the cluster's Machines. None where Cluster API is not installed.
    async fn read(
        &self,
        workload: WorkloadCluster<'_>,
    ) -> Result<Option<(Vec<Backing>, Vec<String>)>> {
        let discovery = self.management.discover().await?;
        let query = |kind| {
            let served = discovery.find(API_GROUP, kind)?;
            Some(Query::new(served.resource.clone(), Some(workload.namespace)))
        };
        let Some(machines) = query("Machine") else { return Ok(None) };
        let machines =
            machines.labels(Expression::Equal(CAPI_CLUSTER.into(), workload.name.into()));
        let owners = futures::future::try_join_all(KINDS.iter().map(async |kind| {
            let Some(query) = query(kind.name) else { return Ok(None) };
            Ok(Some((kind, objects::list(&self.management, &query).await?, query.resource)))
        }));
        let (owners, all) = futures::try_join!(owners, objects::list(&self.management, &machines))?;
        let mut groups = Vec::new();
        for (kind, owners, resource) in owners.into_iter().flatten() {
            for (label, surveyed) in assemble(kind, workload, owners, &all)? {
                let name = surveyed.owner.as_ref().map_or(label, |owner| owner.name().into());
                let labels = [(CAPI_CLUSTER, workload.name), (kind.label, &label_value(&name))];
                let labels = labels.map(|(key, value)| Expression::Equal(key.into(), value.into()));
                let group = CapiGroup {
                    management: self.management.clone(),
                    id: GroupId::new(kind.provider, &name),
                    cluster_name: workload.name.into(),
                    resource: resource.clone(),
                    machines: machines.clone().labels(kube::core::Selector::from_iter(labels)),
                    surveyed,
                };
                groups.push(backing(workload, group)?);
            }
        }
        let members = groups.iter().flat_map(|group| group.state.members.clone()).map(Ok);
        let members = all.iter().map(state::member).chain(members);
        let ids = members.map_ok(|member| member.id).try_collect()?;
        Ok(Some((groups, ids)))
    }

    /// Tells this management cluster from others, if possible whatever address it is reached at.
    async fn identity(&self, workload: WorkloadCluster<'_>) -> Result<String> {
        match self.management.get(&Resource::of::<Namespace>(), None, workload.namespace).await {
            Ok(Some(namespace)) => Ok(namespace.uid().as_str().into()),
            Err(error) if !error.is_forbidden() => Err(error.into()),
            _ => Ok(self.management.config().server.clone()),
        }
    }
}

fn backing(workload: WorkloadCluster, group: CapiGroup) -> Result<Backing> {
    let notes = [(CAPI_CLUSTERSPACE, workload.namespace), (CAPI_CLUSTER, workload.name)];
    Ok(Backing {
        id: group.id.clone(),
        state: group.surveyed.state()?.unwrap_or_default(),
        instance_types: Vec::new(),
        created: group.surveyed.owner.as_ref().and_then(|owner| owner.meta.creation_timestamp),
        notes: notes.map(|(key, value)| (key.into(), value.into())).into(),
        machines: Arc::new(group),
    })
}

/// By the value of their Machines' label.
fn assemble(
    kind: &'static OwnerKind,
    workload: WorkloadCluster,
    owners: Vec<Arc<Object>>,
    machines: &[Arc<Object>],
) -> Result<BTreeMap<String, CapiObjects>> {
    let mut found = BTreeMap::new();
    let empty = || CapiObjects { kind, owner: None, machines: Vec::new() };
    for owner in owners {
        if owner.spec::<Spec>()?.cluster_name == workload.name {
            found.insert(label_value(owner.name()), CapiObjects { owner: Some(owner), ..empty() });
        }
    }
    for machine in machines {
        if let Some(name) = machine.meta.label(kind.label) {
            found.entry(name.into()).or_insert_with(empty).machines.push(machine.clone());
        }
    }
    Ok(found)
}

#[async_trait]
impl Provider for ClusterApi {
    async fn survey(&self, index: &ClusterIndex, recorded: &[&Notes]) -> Result<ProviderInventory> {
        let annotations = index.nodes.values().map(|node| &node.object.meta.annotations);
        let signs = annotations.chain(recorded.iter().copied());
        let named: BTreeSet<_> = signs.filter_map(WorkloadCluster::named_in).collect();
        let workload = match named.into_iter().at_most_one() {
            Ok(None) => return Ok(ProviderInventory::default()),
            Ok(Some(workload)) => workload,
            Err(several) => {
                let names = several.map(|named| format!("{}/{}", named.namespace, named.name));
                let names = names.format(", ");
                let why = format!("the nodes name several clusters of Cluster API: {names}");
                return Ok(ProviderInventory::unavailable(Notice::new(why)));
            }
        };
        let read = futures::try_join!(self.read(workload), self.identity(workload));
        if let Err(error) = &read
            && error.is::<Gap>()
        {
            let why = Notice::new(format!("cannot read Cluster API's groups: {error}"));
            return Ok(ProviderInventory::unavailable(why));
        }
        let (found, identity) = read.context("cannot read Cluster API's groups")?;
        // Another management cluster may well have a cluster of the same name.
        let ours: HashSet<_> = index.nodes.values().map(|node| Node::machine(node)).collect();
        let known = recorded.iter().any(|notes| notes.get(MANAGEMENT_NOTE) == Some(&identity));
        let is_ours = |ids: &[String]| known || ids.iter().any(|id| ours.contains(id.as_str()));
        let Some((mut groups, _)) = found.filter(|(_, ids)| is_ours(ids)) else {
            let WorkloadCluster { namespace, name } = workload;
            let place = if self.named { &self.management.config().server } else { "this cluster" };
            let why =
                format!("the Machines of Cluster API's {namespace}/{name} are not in {place}");
            let hint = "name the management cluster with --management-context";
            return Ok(ProviderInventory::unavailable(Notice::new(why).hint(hint)));
        };
        for group in &mut groups {
            group.notes.insert(MANAGEMENT_NOTE.into(), identity.clone());
        }
        let complete = KINDS.iter().map(|kind| kind.provider).collect();
        Ok(ProviderInventory { groups, complete, ..ProviderInventory::default() })
    }
}
