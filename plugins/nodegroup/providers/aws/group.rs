//! One group's machines.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use aws_sdk_autoscaling::types::ScalingActivityStatusCode;
use aws_sdk_eks::types::Cluster;
use futures::future::{OptionFuture, join_all};
use itertools::Itertools;
use teardown::error::Notice;
use teardown::run::Context;

use super::api::{Api, Failure};
use super::resources::{AwsResources, Nodegroup, Stack, name_of, scaling_names_of};
use super::role_sharers::RoleUsers;
use super::{AwsOptions, MANAGED, review};
use crate::model::{GroupId, GroupState, Machines, Member, PollStatus, Purpose, Resize, Reviewer};
use crate::providers::cloud::when_free;

/// What the groups of one survey share.
pub struct Account {
    pub api: Arc<Api>,
    pub options: AwsOptions,
    pub cluster: Option<Cluster>,
    pub role_users: RoleUsers,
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
        let mut resources = AwsResources { stack, managed, scaling: scaling? };
        let arn = then.managed.as_ref().and_then(Nodegroup::nodegroup_arn);
        resources.managed.take_if(|now| now.nodegroup_arn() != arn);
        resources.scaling.retain(|now| {
            let mut namesakes = then.scaling.iter().filter(|old| name_of(old) == name_of(now));
            namesakes.all(|old| old.created_time() == now.created_time())
        });
        Ok(resources)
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
        self.suspend_and_cap(context).await
    }

    async fn resume_launches(&self, context: &Context) -> Result<()> {
        self.uncap_and_resume(context).await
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
