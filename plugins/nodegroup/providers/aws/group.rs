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

use super::api::{Api, when_free};
use super::map_roles::same_role;
use super::resources::{
    AwsResources, FROZEN_TAG, Nodegroup, Stack, has_failed, is_suspended, name_of,
    scaling_names_of, tag,
};
use super::review::review;
use super::{AwsOptions, MANAGED};
use crate::model::group::{
    GroupId, GroupState, Machines, Member, PollStatus, Purpose, Resize, Reviewer,
};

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
    pub async fn parts(&self) -> Result<AwsResources> {
        let (api, then) = (self.api(), &self.surveyed);
        let stack = then.stack.as_ref().and_then(Stack::stack_id).map(|id| api.stack(id));
        let managed =
            then.managed.as_ref().map(|_| api.managed_group(self.cluster_name(), &self.id.name));
        let declared = then.managed.iter().flat_map(scaling_names_of).map(Into::into);
        let scaling =
            api.scaling_groups(Some(declared.chain(then.scaling_names()).unique().collect()));
        let (stack, managed, scaling) =
            futures::join!(OptionFuture::from(stack), OptionFuture::from(managed), scaling);
        let mut parts = AwsResources {
            stack: stack.transpose()?.flatten(),
            managed: managed.transpose()?.flatten(),
            scaling: scaling?,
        };
        let arn = then.managed.as_ref().and_then(Nodegroup::nodegroup_arn);
        parts.managed.take_if(|now| now.nodegroup_arn() != arn);
        parts.scaling.retain(|now| {
            then.scaling
                .iter()
                .all(|it| name_of(it) != name_of(now) || it.created_time() == now.created_time())
        });
        Ok(parts)
    }

    /// The other groups that deleting its role would cut off, unless the user has accepted that.
    pub fn role_sharers(&self) -> Vec<&GroupId> {
        match self.surveyed.role() {
            Some(role) if !self.account.options.delete_shared_role => {
                let roles = self.account.roles.iter();
                roles
                    .filter(|(id, other)| *id != self.id && same_role(other, role))
                    .map(|(id, _)| id)
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    fn frozen_tag(group: &str) -> Tag {
        let tag = Tag::builder().resource_id(group).resource_type("auto-scaling-group");
        tag.key(FROZEN_TAG).value("true").propagate_at_launch(false).build()
    }
}

#[async_trait]
impl Machines for AwsGroup {
    async fn read(&self) -> Result<Option<GroupState>> {
        let parts = self.parts().await?;
        let exists = parts.stack.is_some()
            || parts.managed.is_some()
            || (self.id.provider != MANAGED && !parts.scaling.is_empty());
        Ok(exists.then(|| parts.state()))
    }

    async fn reviewer(&self, purpose: Purpose) -> Result<Reviewer<'_>> {
        // Only a stack that is asked for by its id shows its termination protection.
        let parts =
            if purpose == Purpose::Delete { self.parts().await? } else { self.surveyed.clone() };
        let mut stack_resources = Vec::new();
        if let Some(stack) = &parts.stack
            && purpose == Purpose::Delete
            && (has_failed(stack) || !self.role_sharers().is_empty())
        {
            stack_resources = self.api().stack_resources(stack).await?;
        }
        Ok(Box::new(move |intent| Ok(review(self, &parts, &stack_resources, intent))))
    }

    async fn stop_launches(&self, context: &Context) -> Result<()> {
        let api = self.api();
        for group in self.parts().await?.scaling.iter().filter(|it| !is_suspended(it, "Launch")) {
            // The tag goes first: a suspension without it would pass for somebody else's.
            let mark = api.scaling.create_or_update_tags().tags(Self::frozen_tag(name_of(group)));
            api.write(context, "autoscaling:CreateOrUpdateTags", mark.send()).await?;
            let suspend = api.scaling.suspend_processes().auto_scaling_group_name(name_of(group));
            api.write(
                context,
                "autoscaling:SuspendProcesses",
                suspend.scaling_processes("Launch").send(),
            )
            .await?;
        }
        Ok(())
    }

    async fn resume_launches(&self, context: &Context) -> Result<()> {
        let api = self.api();
        for group in self.parts().await?.scaling.iter().filter(|it| tag(it, FROZEN_TAG).is_some()) {
            let resume = api.scaling.resume_processes().auto_scaling_group_name(name_of(group));
            api.write(
                context,
                "autoscaling:ResumeProcesses",
                resume.scaling_processes("Launch").send(),
            )
            .await?;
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
        when_free(context, || self.start_deletion(context)).await
    }

    async fn restore(&self, stack_id: &str, context: &Context) -> Result<()> {
        let parts = context.wait(self.parts()).await??;
        match parts.stack.as_ref().and_then(Stack::stack_id) {
            Some(id) if id == stack_id && !parts.state().deleting => {
                self.protect(id, true, context).await
            }
            _ => Ok(()),
        }
    }

    async fn deletion(&self) -> Result<PollStatus> {
        self.deletion_progress().await
    }

    async fn launch_failure(&self) -> Option<Notice> {
        let request = self.api().scaling.describe_scaling_activities().max_records(1);
        let call = request.auto_scaling_group_name(self.surveyed.scaling_names().pop()?).send();
        let activities =
            self.api().call("autoscaling:DescribeScalingActivities", call).await.ok()?;
        let failed = activities
            .activities()
            .first()
            .filter(|it| it.status_code() == Some(&ScalingActivityStatusCode::Failed))?;
        Some(Notice::new(format!("AWS could not launch an instance: {}", failed.status_message()?)))
    }
}
