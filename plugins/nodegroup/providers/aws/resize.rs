//! Changes a group's size, and terminates chosen instances.

use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use aws_config::retry::RetryConfig;
use aws_sdk_eks::types::{NodegroupScalingConfig, NodegroupStatus, UpdateStatus};
use teardown::cluster::backoff;
use teardown::run::Context;
use teardown::text;

use super::api::{Api, Failure};
use super::group::AwsGroup;
use crate::model::{PollStatus, Resize};
use crate::providers::poll;

const TERMINATE_TRIES: u32 = 8;
/// Auto Scaling shows a termination within moments; looking too early could make us send it twice.
const SETTLING: Duration = Duration::from_secs(2);

impl AwsGroup {
    /// The call has no idempotency token, and each one that lands lowers the size. So the SDK may not
    /// repeat it, and we do only after reading that it had no effect.
    pub async fn terminate_one(&self, id: &str, shrink: bool, context: &Context) -> Result<()> {
        let mut tries = 0;
        loop {
            let once = aws_sdk_autoscaling::Config::builder().retry_config(RetryConfig::disabled());
            let request = self.api().scaling.terminate_instance_in_auto_scaling_group();
            let request = request.instance_id(id).should_decrement_desired_capacity(shrink);
            let call = request.customize().config_override(once).send();
            let action = "autoscaling:TerminateInstanceInAutoScalingGroup";
            let Err(error) = self.api().write(context, action, call).await else { return Ok(()) };
            tries += 1;
            let pause = match error.downcast_ref::<Failure>() {
                Some(failure) if tries < TERMINATE_TRIES && failure.is_uncertain => SETTLING,
                Some(failure) if tries < TERMINATE_TRIES && failure.is_busy() => backoff(tries),
                _ => return Err(error.context(format!("instance {id}"))),
            };
            context.sleep(pause).await?;
            if !self.resources().await?.state().staying().any(|member| member.id == id) {
                return Ok(());
            }
        }
    }

    pub async fn resize_managed(&self, resize: Resize, context: &Context) -> Result<()> {
        // Left out, the size would be EKS's own figure, which may trail the autoscaler's.
        let size = self.resources().await?.state().size.context("the group no longer exists")?;
        let wanted = NodegroupScalingConfig::builder()
            .set_desired_size(number(resize.target.or(Some(size.target)))?)
            .set_min_size(number(resize.min)?)
            .set_max_size(number(resize.max)?)
            .build();
        let request = self.api().eks.update_nodegroup_config().cluster_name(self.cluster_name());
        let call = request.nodegroup_name(&self.id.name).scaling_config(wanted.clone()).send();
        let slot = context.slot().await?;
        let update =
            self.api().call("eks:UpdateNodegroupConfig", call).await?.update.and_then(|it| it.id);
        drop(slot);
        // EKS takes one update at a time, and passes the limits on only when it is through.
        poll(context, || async {
            let status = self.update_status(update.as_deref()).await?;
            let group = self.api().managed_group(self.cluster_name(), &self.id.name).await?;
            let group = group.context("the group no longer exists")?;
            let shows = |read: fn(&NodegroupScalingConfig) -> Option<i32>| {
                read(&wanted).is_none() || read(&wanted) == group.scaling_config().and_then(read)
            };
            let through = group.status() != Some(&NodegroupStatus::Updating)
                && status != Some(UpdateStatus::InProgress);
            if through && shows(|config| config.min_size) && shows(|config| config.max_size) {
                return Ok(PollStatus::Done);
            }
            Ok(PollStatus::waiting(format!("EKS is still updating node group {}", self.id.name)))
        })
        .await
    }

    /// An update that has failed is an error. None where EKS does not say, as to a role without that right.
    async fn update_status(&self, id: Option<&str>) -> Result<Option<UpdateStatus>> {
        let Some(id) = id else { return Ok(None) };
        let request = self
            .api()
            .eks
            .describe_update()
            .name(self.cluster_name())
            .nodegroup_name(&self.id.name);
        let config = aws_sdk_eks::Config::builder().retry_config(Api::few_tries());
        let call = request.update_id(id).customize().config_override(config).send();
        let Ok(Some(update)) =
            self.api().call("eks:DescribeUpdate", call).await.map(|it| it.update)
        else {
            return Ok(None);
        };
        if let Some(status @ (UpdateStatus::Failed | UpdateStatus::Cancelled)) = update.status() {
            let errors =
                text::some_of(update.errors().iter().filter_map(|error| error.error_message()));
            bail!("EKS's update {id} is {status}: {errors}");
        }
        Ok(update.status)
    }

    pub async fn resize_unmanaged(&self, resize: Resize, context: &Context) -> Result<()> {
        let request = self.api().scaling.update_auto_scaling_group();
        let request = request
            .set_auto_scaling_group_name(self.surveyed.scaling_names().pop())
            .set_desired_capacity(number(resize.target)?)
            .set_min_size(number(resize.min)?)
            .set_max_size(number(resize.max)?);
        self.api().write(context, "autoscaling:UpdateAutoScalingGroup", request.send()).await
    }
}

fn number(count: Option<usize>) -> Result<Option<i32>> {
    Ok(count.map(i32::try_from).transpose()?)
}
