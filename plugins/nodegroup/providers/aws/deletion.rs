//! Deletes a group through whatever made it, and follows that to its end.

use anyhow::{Result, bail};
use aws_sdk_cloudformation::types::StackStatus;
use aws_sdk_eks::operation::delete_nodegroup::builders::DeleteNodegroupFluentBuilder;
use aws_sdk_eks::types::NodegroupStatus;
use teardown::error::Notice;
use teardown::run::Context;
use teardown::text;

use super::MANAGED;
use super::group::AwsGroup;
use super::resources::{AwsResources, Stack, has_failed, name_of, why_failed};
use crate::model::{GroupState, Machines, PollStatus, hint};

/// The most that one SetInstanceProtection takes.
const PROTECTION_BATCH: usize = 50;

impl AwsGroup {
    /// The SDK repeats a call whose answer was lost, and AWS may refuse the repeat because the
    /// first has had its effect. So the group's state has the last word.
    pub async fn start_deletion(&self, context: &Context) -> Result<()> {
        let Err(error) = self.request_deletion(context).await else { return Ok(()) };
        match context.wait(self.read()).await {
            Ok(Ok(None | Some(GroupState { deleting: true, .. }))) => Ok(()),
            _ => Err(error),
        }
    }

    pub async fn protect(&self, stack_id: &str, on: bool, context: &Context) -> Result<()> {
        let request = self.api().stacks.update_termination_protection().stack_name(stack_id);
        let call = request.enable_termination_protection(on).send();
        self.api().write(context, "cloudformation:UpdateTerminationProtection", call).await
    }

    async fn unprotect(&self, resources: &AwsResources, context: &Context) -> Result<()> {
        for group in &resources.scaling {
            let protected =
                group.instances().iter().filter(|it| it.protected_from_scale_in() == Some(true));
            let ids: Vec<_> =
                protected.filter_map(|instance| instance.instance_id.clone()).collect();
            for batch in ids.chunks(PROTECTION_BATCH) {
                let request = self
                    .api()
                    .scaling
                    .set_instance_protection()
                    .auto_scaling_group_name(name_of(group));
                let call = request
                    .set_instance_ids(Some(batch.into()))
                    .protected_from_scale_in(false)
                    .send();
                self.api().write(context, "autoscaling:SetInstanceProtection", call).await?;
            }
        }
        Ok(())
    }

    async fn request_deletion(&self, context: &Context) -> Result<()> {
        let (api, resources) = (self.api(), self.resources().await?);
        if resources.needs_unprotecting() {
            self.unprotect(&resources, context).await?;
        }
        if let Some(stack) = &resources.stack {
            let id = stack.stack_id().unwrap_or_default();
            if stack.enable_termination_protection() == Some(true) {
                self.protect(id, false, context).await?;
            }
            let role = self.account.options.cfn_role_arn.clone();
            let delete = api.stacks.delete_stack().stack_name(id).set_role_arn(role);
            return api.write(context, "cloudformation:DeleteStack", delete.send()).await;
        }
        if resources.managed.is_some() {
            return api.write(context, "eks:DeleteNodegroup", self.delete_managed().send()).await;
        }
        for name in resources.scaling_names() {
            let delete = api.scaling.delete_auto_scaling_group().force_delete(true);
            let delete = delete.auto_scaling_group_name(name);
            api.write(context, "autoscaling:DeleteAutoScalingGroup", delete.send()).await?;
        }
        Ok(())
    }

    pub async fn deletion_progress(&self) -> Result<PollStatus> {
        let (resources, name) = (self.resources().await?, &self.id.name);
        if let Some(stack) = &resources.stack {
            return self.stack_deletion(stack).await;
        }
        let had_stack = self.surveyed.stack.is_some();
        if let Some(managed) = &resources.managed {
            match managed.status() {
                Some(NodegroupStatus::DeleteFailed) => {
                    let issues = managed.health().into_iter().flat_map(|health| health.issues());
                    let issues = text::some_of(issues.filter_map(|issue| issue.message()));
                    let why = format!("EKS could not delete node group {name}: {issues}");
                    let hint = "once that is fixed, the same command tries again";
                    bail!(Notice::new(why).hint(hint));
                }
                // The group was made apart from its stack, or the stack was told to retain it.
                Some(status) if had_stack && *status != NodegroupStatus::Deleting => {
                    self.api().call("eks:DeleteNodegroup", self.delete_managed().send()).await?;
                }
                _ => {}
            }
        } else if self.id.provider == MANAGED || resources.scaling.is_empty() {
            return Ok(PollStatus::Done);
        } else if had_stack && !resources.state().deleting {
            let left = resources.scaling_names();
            let names = left.join(", ");
            let why = format!("its stack has gone, but left Auto Scaling group {names} behind");
            let ids = left.iter().map(|name| format!("asg/{name}"));
            bail!(Notice::new(why).hint(hint::nodegroup(["delete"]).args(ids)));
        }
        let left = text::count(resources.state().members.len(), "instance");
        let progress = Notice::new(format!("node group {name} is being deleted, with {left} left"));
        let is_eks_at_work = resources.managed.as_ref().and_then(|it| it.status())
            == Some(&NodegroupStatus::Deleting);
        Ok(if is_eks_at_work {
            PollStatus::Working(progress)
        } else {
            PollStatus::Waiting(vec![progress])
        })
    }

    async fn stack_deletion(&self, stack: &Stack) -> Result<PollStatus> {
        let name = stack.stack_name().unwrap_or_default();
        if has_failed(stack) {
            let why = why_failed(stack, &self.api().stack_resources(stack).await?);
            let hint = "remove what holds that resource; the same command then tries again";
            bail!(Notice::new(format!("stack {name} is DELETE_FAILED: {why}")).hint(hint));
        }
        let status = stack.stack_status().map_or("unknown", StackStatus::as_str);
        if stack.stack_status() != Some(&StackStatus::DeleteInProgress) {
            let why = stack.stack_status_reason().unwrap_or("no reason given");
            let hint = "once that is fixed, the same command tries again";
            bail!(
                Notice::new(format!(
                    "the deletion of stack {name} was cancelled, and it is {status}: {why}"
                ))
                .hint(hint)
            );
        }
        Ok(PollStatus::Working(Notice::new(format!("stack {name} is {status}"))))
    }

    fn delete_managed(&self) -> DeleteNodegroupFluentBuilder {
        let request = self.api().eks.delete_nodegroup();
        request.cluster_name(self.cluster_name()).nodegroup_name(&self.id.name)
    }
}
