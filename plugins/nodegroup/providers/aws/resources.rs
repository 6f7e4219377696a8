//! The three things that a group is made of, read from AWS. Only "does not exist" reads as None.

use anyhow::Result;
pub use aws_sdk_autoscaling::types::AutoScalingGroup;
use aws_sdk_autoscaling::types::Instance;
pub use aws_sdk_cloudformation::types::Stack;
use aws_sdk_cloudformation::types::{ResourceStatus, StackResourceSummary, StackStatus};
use aws_sdk_eks::primitives::DateTime;
pub use aws_sdk_eks::types::Nodegroup;
use aws_sdk_eks::types::{Cluster, NodegroupScalingConfig, NodegroupStatus};
use futures::future::try_join_all;
use itertools::Itertools;
use jiff::Timestamp;
use teardown::text;

use super::api::{Api, Failure};
use super::template;
use crate::model::{GroupState, Headroom, Launches, Member, Size};

/// On an Auto Scaling group whose launches we suspended.
pub const FROZEN_TAG: &str = "teardown/suspended-launch";
/// On one whose maximum we lowered: its own, a space, and ours.
pub const CAP_TAG: &str = "teardown/capped-maximum";

/// What exists of one group.
#[derive(Clone, Default)]
pub struct AwsResources {
    pub stack: Option<Stack>,
    pub managed: Option<Nodegroup>,
    pub scaling: Vec<AutoScalingGroup>,
}

impl AwsResources {
    pub fn state(&self) -> GroupState {
        let stack = self.stack.as_ref().and_then(Stack::stack_status);
        let managed = self.managed.as_ref().and_then(Nodegroup::status);
        // Auto Scaling gives a group a status only while deleting it.
        let plain_deleting = self.scaling.iter().any(|group| group.status().is_some());
        let deleting = match (stack, managed) {
            (Some(stack), _) => *stack == StackStatus::DeleteInProgress,
            (_, Some(managed)) => *managed == NodegroupStatus::Deleting,
            _ => plain_deleting,
        };
        let stack = stack.map(StackStatus::as_str);
        let unsettled =
            stack.filter(|status| !["CREATE_COMPLETE", "UPDATE_COMPLETE"].contains(status));
        // A stack at rest in an odd state, such as UPDATE_ROLLBACK_COMPLETE, must not hide what EKS is doing.
        let is_eventful = |status: &&NodegroupStatus| **status != NodegroupStatus::Active;
        let at_rest = stack.is_none_or(|status| status.ends_with("_COMPLETE"));
        let eventful = managed.filter(is_eventful).filter(|_| at_rest).map(NodegroupStatus::as_str);
        let status = eventful.or(unsettled).or(managed.map(NodegroupStatus::as_str)).or(stack);
        let spread = self.scaling.iter().filter(|group| group.availability_zones().len() != 1);
        let rebalances = spread.clone().any(|group| !is_suspended(group, "AZRebalance"));
        let is_marked = |group| [FROZEN_TAG, CAP_TAG].iter().any(|key| tag(group, key).is_some());
        let is_stopped = |group: &AutoScalingGroup| {
            is_suspended(group, "Launch")
                && (own_maximum(group).is_some() || group.max_size() <= group.desired_capacity())
        };
        let members =
            self.scaling.iter().flat_map(|group| instances_of(group).map(|it| member(it, group)));
        GroupState {
            size: self.size(),
            members: members.collect(),
            status: status.unwrap_or(if deleting { "DELETING" } else { "ACTIVE" }).into(),
            deleting,
            launches: Launches::of(
                self.scaling.iter().any(is_marked),
                self.scaling.iter().all(is_stopped),
            ),
            spreads: spread.count() > 0,
            headroom: Headroom::RaisedMaximum,
            rebalancing: if rebalances { Some("AZRebalance") } else { None },
        }
    }

    fn instances(&self) -> impl Iterator<Item = &Instance> {
        self.scaling.iter().flat_map(instances_of)
    }

    /// Autoscalers change the Auto Scaling group directly, and EKS's own figure only follows.
    fn size(&self) -> Option<Size> {
        let sum = |read: fn(&AutoScalingGroup) -> Option<i32>| {
            self.scaling.iter().filter_map(read).sum1::<i32>()
        };
        let config = self.managed.as_ref().and_then(Nodegroup::scaling_config).cloned();
        let config = config.unwrap_or_else(|| NodegroupScalingConfig::builder().build());
        let count = |number: Option<i32>| usize::try_from(number?).ok();
        let desired = sum(AutoScalingGroup::desired_capacity).or(config.desired_size);
        let min = config.min_size.or(sum(AutoScalingGroup::min_size));
        let max = config.max_size.or(sum(|group| own_maximum(group).or(group.max_size())));
        Some(Size { target: count(desired)?, min: count(min)?, max: count(max), step: 1 })
    }

    /// CloudFormation and EKS empty a group by scaling it in. Only a plain group is deleted by force.
    pub fn needs_unprotecting(&self) -> bool {
        (self.stack.is_some() || self.managed.is_some())
            && self.instances().any(|it| it.protected_from_scale_in() == Some(true))
    }

    pub fn role(&self) -> Option<&str> {
        self.managed
            .as_ref()
            .and_then(Nodegroup::node_role)
            .or_else(|| self.output("InstanceRoleARN"))
    }

    pub fn instance_profile(&self) -> Option<&str> {
        self.output("InstanceProfileARN")
    }

    fn output(&self, key: &str) -> Option<&str> {
        let mut outputs = self.stack.iter().flat_map(Stack::outputs);
        outputs.find(|output| output.output_key() == Some(key))?.output_value()
    }

    pub fn instance_types(&self) -> Vec<String> {
        let running = self.instances().filter_map(Instance::instance_type);
        let declared = self.managed.iter().flat_map(Nodegroup::instance_types).map(String::as_str);
        declared.chain(running).sorted().dedup().map_into().collect()
    }

    pub fn created(&self) -> Option<Timestamp> {
        let times = [
            self.stack.as_ref().and_then(Stack::creation_time),
            self.managed.as_ref().and_then(Nodegroup::created_at),
            self.scaling.first().and_then(AutoScalingGroup::created_time),
        ];
        Timestamp::from_second(times.into_iter().flatten().map(DateTime::secs).min()?).ok()
    }

    pub fn scaling_names(&self) -> Vec<String> {
        self.scaling.iter().map(|group| name_of(group).to_owned()).collect()
    }
}

/// Those that wait in a warm pool are no nodes, and its size does not count them.
fn instances_of(group: &AutoScalingGroup) -> impl Iterator<Item = &Instance> {
    let is_warm =
        |it: &&Instance| it.lifecycle_state().is_some_and(|it| it.as_str().starts_with("Warmed"));
    group.instances().iter().filter(move |instance| !is_warm(instance))
}

/// The maximum that we put aside. One that someone has set since is its own.
pub fn own_maximum(group: &AutoScalingGroup) -> Option<i32> {
    let (own, cap) = tag(group, CAP_TAG)?.split_once(' ')?;
    own.parse().ok().filter(|_| cap.parse().ok() == group.max_size())
}

fn member(instance: &Instance, group: &AutoScalingGroup) -> Member {
    let status = instance.lifecycle_state().map_or("", |state| state.as_str());
    Member {
        id: instance.instance_id().unwrap_or_default().into(),
        zone: instance.availability_zone().map(Into::into),
        status: status.into(),
        leaving: status.starts_with("Terminat"),
        protected: instance.protected_from_scale_in().unwrap_or_default(),
        outdated: template::is_outdated(instance, group),
    }
}

pub fn name_of(group: &AutoScalingGroup) -> &str {
    group.auto_scaling_group_name().unwrap_or_default()
}

pub fn tag<'a>(group: &'a AutoScalingGroup, key: &str) -> Option<&'a str> {
    let tag = group.tags().iter().find(|tag| tag.key() == Some(key))?;
    Some(tag.value().unwrap_or_default())
}

pub fn is_suspended(group: &AutoScalingGroup, process: &str) -> bool {
    group.suspended_processes().iter().any(|suspended| suspended.process_name() == Some(process))
}

pub fn scaling_names_of(managed: &Nodegroup) -> impl Iterator<Item = &str> {
    let groups = managed.resources().into_iter().flat_map(|made| made.auto_scaling_groups());
    groups.filter_map(|group| group.name())
}

pub fn has_failed(stack: &Stack) -> bool {
    stack.stack_status() == Some(&StackStatus::DeleteFailed)
}

/// The resources that could not be deleted, or else what the stack itself says.
pub fn why_failed(stack: &Stack, resources: &[StackResourceSummary]) -> String {
    let mut failed = resources.to_vec();
    failed.retain(|resource| resource.resource_status() == Some(&ResourceStatus::DeleteFailed));
    if failed.is_empty() {
        return stack.stack_status_reason().unwrap_or("no reason given").into();
    }
    text::some_of(failed.iter().map(|part| {
        let ids = [part.resource_type(), part.logical_resource_id(), part.physical_resource_id()];
        let why = part.resource_status_reason().unwrap_or("no reason given");
        format!("{} ({why})", ids.into_iter().flatten().join(" "))
    }))
}

/// CloudFormation has no code for a missing stack, so its message has to tell.
fn unless_missing<T>(result: Result<Option<T>, Failure>) -> Result<Option<T>> {
    let is_missing = |Failure { code, message, .. }: &Failure| {
        code == "ResourceNotFoundException"
            || (code == "ValidationError" && message.contains("does not exist"))
    };
    if result.as_ref().is_err_and(is_missing) { Ok(None) } else { Ok(result?) }
}

impl Api {
    pub async fn cluster(&self, name: &str) -> Result<Option<Cluster>> {
        let call = self.eks.describe_cluster().name(name).send();
        unless_missing(self.call("eks:DescribeCluster", call).await.map(|answer| answer.cluster))
    }

    pub async fn managed_groups(&self, cluster: &str) -> Result<Vec<Nodegroup>> {
        let request = self.eks.list_nodegroups().cluster_name(cluster).max_results(100);
        let pages = request.into_paginator().items().send();
        let names: Vec<_> = self.call("eks:ListNodegroups", pages.try_collect()).await?;
        let groups = try_join_all(names.iter().map(|name| self.managed_group(cluster, name)));
        Ok(groups.await?.into_iter().flatten().collect())
    }

    pub async fn managed_group(&self, cluster: &str, name: &str) -> Result<Option<Nodegroup>> {
        let call = self.eks.describe_nodegroup().cluster_name(cluster).nodegroup_name(name).send();
        let found = self.call("eks:DescribeNodegroup", call).await;
        unless_missing(found.map(|answer| answer.nodegroup))
    }

    /// They come without their termination protection, which only [`Self::stack`] reports.
    pub async fn all_stacks(&self) -> Result<Vec<Stack>> {
        let pages = self.stacks.describe_stacks().into_paginator().items().send();
        let stacks = self.call("cloudformation:DescribeStacks", pages.try_collect()).await?;
        Ok(stacks.into_iter().filter(exists).collect())
    }

    pub async fn stack(&self, id: &str) -> Result<Option<Stack>> {
        let call = self.stacks.describe_stacks().stack_name(id).send();
        let found = self.call("cloudformation:DescribeStacks", call).await;
        unless_missing(found.map(|answer| answer.stacks.into_iter().flatten().find(exists)))
    }

    pub async fn stack_resources(&self, stack: &Stack) -> Result<Vec<StackResourceSummary>> {
        let id = stack.stack_id().unwrap_or_default();
        let pages =
            self.stacks.list_stack_resources().stack_name(id).into_paginator().items().send();
        let found = self.call("cloudformation:ListStackResources", pages.try_collect()).await;
        Ok(unless_missing(found.map(Some))?.unwrap_or_default())
    }

    /// With no names, all of the region's.
    pub async fn scaling_groups(
        &self,
        names: Option<Vec<String>>,
    ) -> Result<Vec<AutoScalingGroup>> {
        if names.as_ref().is_some_and(Vec::is_empty) {
            return Ok(Vec::new());
        }
        let request =
            self.scaling.describe_auto_scaling_groups().set_auto_scaling_group_names(names);
        let pages = request.max_records(100).into_paginator().items().send();
        Ok(self.call("autoscaling:DescribeAutoScalingGroups", pages.try_collect()).await?)
    }
}

fn exists(stack: &Stack) -> bool {
    stack.stack_status() != Some(&StackStatus::DeleteComplete)
}
