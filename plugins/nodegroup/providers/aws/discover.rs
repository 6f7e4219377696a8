//! Finds a cluster's groups, and makes sure that it is the cluster which the kubeconfig points at.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, bail};
use aws_sdk_eks::types::Cluster;
use futures::future::try_join_all;
use itertools::Itertools;
use teardown::error::Notice;

use super::api::Api;
use super::group::{Account, AwsGroup};
use super::resources::{
    AutoScalingGroup, AwsResources, Nodegroup, Stack, name_of, scaling_names_of, tag,
};
use super::role_sharers::RoleUsers;
use super::target::Target;
use super::{Aws, CLUSTER_NOTE, KINDS, MANAGED, PLAIN, ROLE_NOTE, UNMANAGED};
use crate::model::{Backing, ClusterIndex, GroupId, Notes, ProviderInventory};

/// eksctl's tags, the current one first.
const CLUSTER_TAGS: [&str; 2] =
    ["alpha.eksctl.io/cluster-name", "eksctl.cluster.k8s.io/v1alpha1/cluster-name"];
const NAME_TAGS: [&str; 3] = [
    "alpha.eksctl.io/nodegroup-name",
    "eksctl.io/v1alpha2/nodegroup-name",
    "eksctl.cluster.k8s.io/v1alpha1/nodegroup-id",
];

/// What EKS and CloudFormation know.
#[derive(Default)]
struct Eks {
    cluster: Option<Cluster>,
    managed: Vec<Nodegroup>,
    stacks: Vec<Stack>,
}

pub async fn discover(
    aws: &Aws,
    api: &Arc<Api>,
    target: &Target,
    index: &ClusterIndex,
    recorded: &[&Notes],
) -> Result<ProviderInventory> {
    let machines: HashSet<_> = index.nodes.values().map(|node| node.machine()).collect();
    let runs_our_nodes = |group: &AutoScalingGroup| {
        let mut ids = group.instances().iter().filter_map(|instance| instance.instance_id());
        ids.any(|id| machines.contains(id))
    };
    let (scaling, mut eks) =
        futures::try_join!(api.scaling_groups(None), eks_side(api, target.cluster.as_deref()))?;
    let mut name = target.cluster.clone();
    if name.is_none() {
        let ours = scaling.iter().filter(|group| runs_our_nodes(group));
        name = ours.flat_map(clusters_of).next().map(Into::into);
        eks = eks_side(api, name.as_deref()).await?;
    }
    let cluster = eks.cluster.take();
    let (mut groups, loose) = assemble(api, eks, scaling).await?;

    let is_tagged =
        |group: &AutoScalingGroup| clusters_of(group).any(|tagged| Some(tagged) == name.as_deref());
    let mut named = groups.values().flat_map(|resources| &resources.scaling);
    let mut maybe_named = loose.iter().filter(|group| name.is_none() || is_tagged(group));
    let endpoint = cluster.as_ref().and_then(Cluster::endpoint);
    let arn = cluster.as_ref().and_then(Cluster::arn);
    let mut noted = recorded.iter().filter_map(|notes| notes.get(CLUSTER_NOTE));
    let confirmed = endpoint.is_some_and(|url| same_server(url, &aws.cluster.config().server))
        || named.any(runs_our_nodes)
        || maybe_named.any(runs_our_nodes)
        || noted.any(|noted| Some(noted.as_str()) == arn);
    if !confirmed {
        return Ok(target.unconfirmed(mismatch(name.as_deref(), cluster.as_ref(), &api.region)));
    }
    // One that EKS manages is changed through EKS or not at all.
    for group in loose {
        if (is_tagged(&group) || runs_our_nodes(&group))
            && tag(&group, "eks:nodegroup-name").is_none()
        {
            let id = GroupId::new(PLAIN, name_of(&group));
            groups.insert(id, AwsResources { scaling: vec![group], ..Default::default() });
        }
    }

    let role_users = RoleUsers::new(&groups, index, &aws.cluster);
    let complete = if cluster.is_some() { KINDS.into() } else { vec![PLAIN] };
    let (api, options) = (api.clone(), aws.options.clone());
    let account = Arc::new(Account { api, options, role_users, cluster });
    let groups = groups.into_iter().map(|(id, resources)| backing(&account, id, resources));
    Ok(ProviderInventory { groups: groups.collect(), complete, ..ProviderInventory::default() })
}

async fn eks_side(api: &Api, name: Option<&str>) -> Result<Eks> {
    let Some(name) = name else { return Ok(Eks::default()) };
    // Without one it is no EKS cluster, though it may have Auto Scaling groups.
    let Some(cluster) = api.cluster(name).await? else { return Ok(Eks::default()) };
    let (managed, mut stacks) = futures::try_join!(api.managed_groups(name), api.all_stacks())?;
    stacks.retain(|stack| stack_tag(stack, &CLUSTER_TAGS) == Some(name));
    // A nested stack inherits its parent's tags.
    stacks.retain(|stack| stack_tag(stack, &NAME_TAGS).is_some() && stack.parent_id().is_none());
    Ok(Eks { cluster: Some(cluster), managed, stacks })
}

/// Joins stacks, managed groups and their Auto Scaling groups. Returns the other Auto Scaling groups too.
async fn assemble(
    api: &Api,
    eks: Eks,
    mut loose: Vec<AutoScalingGroup>,
) -> Result<(BTreeMap<GroupId, AwsResources>, Vec<AutoScalingGroup>)> {
    let mut groups = BTreeMap::<_, AwsResources>::new();
    for managed in eks.managed {
        let names = scaling_names_of(&managed).collect_vec();
        let scaling = loose.extract_if(.., |group| names.contains(&name_of(group))).collect();
        let id = GroupId::new(MANAGED, managed.nodegroup_name().unwrap_or_default());
        groups.insert(id, AwsResources { managed: Some(managed), scaling, ..Default::default() });
    }
    let made = try_join_all(eks.stacks.iter().map(|stack| made_by(api, stack, &loose))).await?;
    for (stack, made) in eks.stacks.into_iter().zip(made) {
        let provider = if is_managed(&stack) { MANAGED } else { UNMANAGED };
        let id = GroupId::new(provider, stack_tag(&stack, &NAME_TAGS).unwrap_or_default());
        let resources = groups.entry(id.clone()).or_default();
        let is_made = |group: &mut AutoScalingGroup| made.iter().any(|name| name == name_of(group));
        resources.scaling.extend(loose.extract_if(.., is_made));
        if let Some(twin) = resources.stack.replace(stack) {
            let twin = twin.stack_name().unwrap_or_default();
            bail!("two stacks are tagged as node group {id}; one is {twin}");
        }
    }
    Ok((groups, loose))
}

/// A stack's Auto Scaling groups. CloudFormation's tag nearly always tells, and saves a call.
async fn made_by(api: &Api, stack: &Stack, all: &[AutoScalingGroup]) -> Result<Vec<String>> {
    let id = Some(stack.stack_id().unwrap_or_default());
    let tagged = all.iter().filter(|group| tag(group, "aws:cloudformation:stack-id") == id);
    let names = tagged.map(|group| name_of(group).to_owned()).collect_vec();
    if is_managed(stack) || !names.is_empty() {
        return Ok(names);
    }
    let resources = api.stack_resources(stack).await?.into_iter();
    let groups = resources
        .filter(|resource| resource.resource_type() == Some("AWS::AutoScaling::AutoScalingGroup"));
    Ok(groups.filter_map(|resource| resource.physical_resource_id).collect())
}

fn backing(account: &Arc<Account>, id: GroupId, resources: AwsResources) -> Backing {
    let arn = account.cluster.as_ref().and_then(Cluster::arn);
    let notes = [(CLUSTER_NOTE, arn), (ROLE_NOTE, resources.role())].into_iter();
    let group = AwsGroup { account: account.clone(), id: id.clone(), surveyed: resources.clone() };
    Backing {
        id,
        state: resources.state(),
        instance_types: resources.instance_types(),
        created: resources.created(),
        notes: notes.filter_map(|(key, value)| Some((key.into(), value?.into()))).collect(),
        machines: Arc::new(group),
    }
}

fn stack_tag<'a>(stack: &'a Stack, keys: &[&str]) -> Option<&'a str> {
    keys.iter().find_map(|key| stack.tags().iter().find(|tag| tag.key() == Some(key))?.value())
}

fn is_managed(stack: &Stack) -> bool {
    stack_tag(stack, &["alpha.eksctl.io/nodegroup-type"]) == Some("managed")
}

/// The clusters that an Auto Scaling group's tags name.
fn clusters_of(group: &AutoScalingGroup) -> impl Iterator<Item = &str> {
    let by_value =
        ["eks:cluster-name"].into_iter().chain(CLUSTER_TAGS).filter_map(|key| tag(group, key));
    let keys = group.tags().iter().filter_map(|tag| tag.key());
    by_value.chain(keys.filter_map(|key| key.strip_prefix("kubernetes.io/cluster/")))
}

fn same_server(one: &str, other: &str) -> bool {
    let host = |url: &str| {
        let host = url.trim_start_matches("https://").trim_end_matches('/');
        host.trim_end_matches(":443").to_lowercase()
    };
    host(one) == host(other)
}

fn mismatch(name: Option<&str>, cluster: Option<&Cluster>, region: &str) -> Notice {
    Notice::new(match (name, cluster) {
        (Some(name), Some(cluster)) => format!(
            "EKS cluster {name} is not the cluster that the kubeconfig points at: its endpoint is {}, and none of its instances is a node here",
            cluster.endpoint().unwrap_or("unknown")
        ),
        (Some(name), None) => format!("this AWS account has no cluster {name} in {region}"),
        (None, _) => format!("no Auto Scaling group of this AWS account in {region} runs a node of this cluster"),
    })
    .hint("check --context against --cluster-name, --region and --profile")
}
