//! Who would be cut off if a stack took its node role, its instance profile or its access entry along.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use serde::Deserialize;
use teardown::cluster::{Cluster, Query};
use teardown::inventory::list;
use teardown::object::{Object, Resource};

use super::resources::AwsResources;
use super::role_user::instances_outside;
use crate::model::{AUTO_MODE, ClusterIndex, GroupId};

/// Each by its name or its ARN, if it is known.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity {
    role: Option<String>,
    instance_profile: Option<String>,
}

impl Identity {
    fn of(group: &AwsResources) -> Self {
        Self {
            role: group.role().map(Into::into),
            instance_profile: group.instance_profile().map(Into::into),
        }
    }

    /// None if it may: only IAM knows which role another profile holds.
    fn shares_role(&self, ours: &Self) -> Option<bool> {
        self.shares_profile(ours).filter(|same| *same).or(is_same(&self.role, &ours.role))
    }

    /// EKS and Karpenter make a profile of their own for a role that they are given.
    fn shares_profile(&self, ours: &Self) -> Option<bool> {
        match (&self.instance_profile, &self.role) {
            (None, Some(_)) => Some(false),
            (own, _) => is_same(own, &ours.instance_profile),
        }
    }
}

fn is_same(one: &Option<String>, other: &Option<String>) -> Option<bool> {
    let name = |arn: &Option<String>| Some(arn.as_ref()?.rsplit('/').next()?.to_lowercase());
    Some(name(one)? == name(other)?)
}

pub struct RoleUsers {
    groups: Vec<(GroupId, Identity)>,
    /// The live instances that are in no group, and whether each is Karpenter's.
    strangers: Vec<(String, bool)>,
    cluster: Cluster,
}

pub struct Sharer {
    pub name: String,
    pub group: Option<GroupId>,
    pub is_certain: bool,
    /// False where it has the same role through a profile of its own.
    pub may_share_profile: bool,
}

impl RoleUsers {
    pub fn new(
        groups: &BTreeMap<GroupId, AwsResources>,
        index: &ClusterIndex,
        cluster: &Cluster,
    ) -> Self {
        let members: Vec<_> = groups.values().flat_map(|group| group.state().members).collect();
        let known: HashSet<_> = members.iter().map(|member| member.id.as_str()).collect();
        let strangers = instances_outside(index, &known).filter(|node| node.is_ready());
        Self {
            groups: groups.iter().map(|(id, group)| (id.clone(), Identity::of(group))).collect(),
            strangers: strangers
                .map(|it| (it.name().into(), it.labels().contains_key("karpenter.sh/nodepool")))
                .collect(),
            cluster: cluster.clone(),
        }
    }

    pub async fn sharers_of(&self, id: &GroupId, group: &AwsResources) -> Result<Vec<Sharer>> {
        let (ours, classes) = (Identity::of(group), self.node_classes().await?);
        let groups = self.groups.iter().filter(|(other, _)| other != id);
        let groups =
            groups.map(|(id, identity)| (id.name.clone(), Some(id.clone()), identity.clone()));
        // A node class tells for its nodes, and for those that are yet to be launched.
        let strangers =
            self.strangers.iter().filter(|(_, is_karpenters)| !is_karpenters || classes.is_empty());
        let strangers =
            strangers.map(|(name, _)| (format!("node {name}"), None, Identity::default()));
        let classes = classes.iter().map(|(name, identity)| (name.clone(), None, identity.clone()));
        let sharers =
            groups.chain(strangers).chain(classes).filter_map(|(name, group, identity)| {
                let shares = identity.shares_role(&ours);
                let may_share_profile = identity.shares_profile(&ours) != Some(false);
                (shares != Some(false)).then_some(Sharer {
                    name,
                    group,
                    is_certain: shares.is_some(),
                    may_share_profile,
                })
            });
        Ok(sharers.collect())
    }

    /// None at all unless both kinds could be listed.
    async fn node_classes(&self) -> Result<Vec<(String, Identity)>> {
        let read = async |group, kind, plural| {
            let query = Query::new(Resource::new(group, "v1", kind, plural), None);
            list(&self.cluster, &query, |class: Object| {
                Ok(Some((class.to_string(), class.spec()?)))
            })
            .await
        };
        let (own, auto) = futures::try_join!(
            read("karpenter.k8s.aws", "EC2NodeClass", "ec2nodeclasses"),
            read(AUTO_MODE, "NodeClass", "nodeclasses")
        )?;
        Ok(own
            .all()
            .zip(auto.all())
            .map(|(own, auto)| [&own[..], auto].concat())
            .unwrap_or_default())
    }
}
