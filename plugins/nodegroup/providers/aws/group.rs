//! One group's machines.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use aws_sdk_autoscaling::types::{ScalingActivityStatusCode, Tag};
use aws_sdk_eks::types::Cluster;
use futures::future::{OptionFuture, join_all};
use itertools::Itertools;
use teardown::error::Notice;
use teardown::run::Context;

use super::api::{Api, Failure};
use super::map_roles::same_role;
use super::resources::{
    AwsResources, FROZEN_TAG, Nodegroup, Stack, is_suspended, name_of, scaling_names_of, tag,
};
use super::{AwsOptions, MANAGED, review};
use crate::model::{GroupId, GroupState, Machines, Member, PollStatus, Purpose, Resize, Reviewer};
use crate::providers::cloud::when_free;

/// What the groups of one survey share.
pub struct Account {
    pub api: Arc<Api>,
    pub options: AwsOptions,
    pub cluster: Option<Cluster>,
    pub roles: Vec<(GroupId, String)>,
}

pub struct AwsGroup {
    pub account: Arc<Account>,
    pub id: GroupId,
    pub surveyed: AwsResources,
}

impl AwsGroup {
    pub fn api(&self) -> &Api {
        &self.account.api
    }

    pub fn cluster_name(&self) -> &str {
        self.account.cluster.as_ref().and_then(Cluster::name).unwrap_or_default()
    }

    /// The same stack and groups as they are now. A namesake made since is not them.
    pub async fn resources(&self) -> Result<AwsResources> {
        let (api, then) = (self.api(), &self.surveyed);
        let stack = then.stack.as_ref().and_then(Stack::stack_id).map(|id| api.stack(id));
        let managed =
            then.managed.as_ref().map(|_| api.managed_group(self.cluster_name(), &self.id.name));
        let declared = then.managed.iter().flat_map(scaling_names_of).map(Into::into);
        let scaling =
            api.scaling_groups(Some(declared.chain(then.scaling_names()).unique().collect()));
        let (stack, managed, scaling) =
            futures::join!(OptionFuture::from(stack), OptionFuture::from(managed), scaling);
        let (stack, managed) = (stack.transpose()?.flatten(), managed.transpose()?.flatten());
        let mut resources =
            AwsResources { stack, managed, scaling: scaling?, ..Default::default() };
        let arn = then.managed.as_ref().and_then(Nodegroup::nodegroup_arn);
        resources.managed.take_if(|now| now.nodegroup_arn() != arn);
        resources.scaling.retain(|now| {
            let mut namesakes = then.scaling.iter().filter(|old| name_of(old) == name_of(now));
            namesakes.all(|old| old.created_time() == now.created_time())
        });
        Ok(resources)
    }

    /// The other groups that deleting its role would cut off, unless the user has accepted that.
    pub fn role_sharers(&self) -> Vec<&GroupId> {
        if self.account.options.delete_shared_role {
            return Vec::new();
        }
        let is_ours = |role| self.surveyed.role().is_some_and(|own| same_role(role, own));
        let users = self.account.roles.iter().filter(|(id, role)| *id != self.id && is_ours(role));
        users.map(|(id, _)| id).collect()
    }

    fn frozen_tag(group: &str) -> Tag {
        let tag = Tag::builder().resource_id(group).resource_type("auto-scaling-group");
        tag.key(FROZEN_TAG).value("true").propagate_at_launch(false).build()
    }
}

#[async_trait]
impl Machines for AwsGroup {
    async fn read(&self) -> Result<Option<GroupState>> {
        let resources = self.resources().await?;
        let exists = resources.stack.is_some()
            || resources.managed.is_some()
            || (self.id.provider != MANAGED && !resources.scaling.is_empty());
        Ok(if exists { Some(resources.state()) } else { None })
    }

    async fn reviewer(&self, purpose: Purpose) -> Result<Reviewer<'_>> {
        review::reviewer(self, purpose).await
    }

    async fn stop_launches(&self, context: &Context) -> Result<()> {
        let (api, resources) = (self.api(), self.resources().await?);
        for group in resources.scaling.iter().filter(|group| !is_suspended(group, "Launch")) {
            // The tag goes first: a suspension without it would pass for somebody else's.
            let mark = api.scaling.create_or_update_tags().tags(Self::frozen_tag(name_of(group)));
            api.write(context, "autoscaling:CreateOrUpdateTags", mark.send()).await?;
            let suspend = api.scaling.suspend_processes().auto_scaling_group_name(name_of(group));
            let suspend = suspend.scaling_processes("Launch");
            api.write(context, "autoscaling:SuspendProcesses", suspend.send()).await?;
        }
        Ok(())
    }

    async fn resume_launches(&self, context: &Context) -> Result<()> {
        let (api, resources) = (self.api(), self.resources().await?);
        for group in resources.scaling.iter().filter(|group| tag(group, FROZEN_TAG).is_some()) {
            let resume = api.scaling.resume_processes().auto_scaling_group_name(name_of(group));
            let resume = resume.scaling_processes("Launch");
            api.write(context, "autoscaling:ResumeProcesses", resume.send()).await?;
            let unmark = api.scaling.delete_tags().tags(Self::frozen_tag(name_of(group)));
            api.write(context, "autoscaling:DeleteTags", unmark.send()).await?;
        }
        Ok(())
    }

    async fn resize(&self, resize: Resize, context: &Context) -> Result<()> {
        match self.surveyed.managed {
            Some(_) => self.resize_managed(resize, context).await,
            None => self.resize_unmanaged(resize, context).await,
        }
    }

    async fn terminate(&self, members: &[Member], shrink: bool, context: &Context) -> Result<()> {
        let calls = members.iter().map(|member| self.terminate_one(&member.id, shrink, context));
        join_all(calls).await.into_iter().collect()
    }

    async fn delete(&self, context: &Context) -> Result<()> {
        when_free(context, Failure::is_busy, || self.start_deletion(context)).await
    }

    async fn restore(&self, stack_id: &str, context: &Context) -> Result<()> {
        let resources = context.wait(self.resources()).await??;
        if resources.stack.as_ref().and_then(Stack::stack_id) == Some(stack_id)
            && !resources.state().deleting
        {
            self.protect(stack_id, true, context).await?;
        }
        Ok(())
    }

    async fn deletion(&self) -> Result<PollStatus> {
        self.deletion_progress().await
    }

    async fn launch_failure(&self) -> Option<Notice> {
        let request = self.api().scaling.describe_scaling_activities().max_records(1);
        let call = request.auto_scaling_group_name(self.surveyed.scaling_names().pop()?).send();
        let found = self.api().call("autoscaling:DescribeScalingActivities", call).await.ok()?;
        let latest = found.activities().first()?;
        if latest.status_code() != Some(&ScalingActivityStatusCode::Failed) {
            return None;
        }
        Some(Notice::new(format!("AWS could not launch an instance: {}", latest.status_message()?)))
    }
}
