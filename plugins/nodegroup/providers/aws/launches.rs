//! Stops an Auto Scaling group from launching, and lets it again.

use anyhow::Result;
use aws_sdk_autoscaling::types::Tag;
use teardown::run::Context;

use super::group::AwsGroup;
use super::resources::{
    AutoScalingGroup, CAP_TAG, FROZEN_TAG, is_suspended, name_of, own_maximum, tag,
};

impl AwsGroup {
    /// Each tag goes before its change, which without it would pass for somebody else's.
    pub async fn suspend_and_cap(&self, context: &Context) -> Result<()> {
        let api = self.api();
        for group in self.resources().await?.scaling.iter().filter(|it| !is_suspended(it, "Launch"))
        {
            self.set_tag(group, FROZEN_TAG, "true", context).await?;
            let suspend = api.scaling.suspend_processes().auto_scaling_group_name(name_of(group));
            let suspend = suspend.scaling_processes("Launch");
            api.write(context, "autoscaling:SuspendProcesses", suspend.send()).await?;
        }
        // cluster-autoscaler ignores the suspension, and would wait a quarter of an hour for its node.
        // The size is read only now: a cap below one that has been launched would terminate instances.
        for group in self.resources().await?.scaling.iter().filter(|it| own_maximum(it).is_none()) {
            if let Some((own, cap)) =
                group.max_size().zip(group.desired_capacity()).filter(|(own, cap)| own > cap)
            {
                self.set_tag(group, CAP_TAG, &format!("{own} {cap}"), context).await?;
                self.set_maximum(group, cap, context).await?;
            }
        }
        Ok(())
    }

    pub async fn uncap_and_resume(&self, context: &Context) -> Result<()> {
        let api = self.api();
        for group in &self.resources().await?.scaling {
            if let Some(own) = own_maximum(group) {
                self.set_maximum(group, own, context).await?;
            }
            if tag(group, FROZEN_TAG).is_some() {
                let resume = api.scaling.resume_processes().auto_scaling_group_name(name_of(group));
                let resume = resume.scaling_processes("Launch");
                api.write(context, "autoscaling:ResumeProcesses", resume.send()).await?;
            }
            let ours = [FROZEN_TAG, CAP_TAG].map(|key| Some(tag_of(group, key, tag(group, key)?)));
            if ours.iter().any(Option::is_some) {
                let unmark =
                    api.scaling.delete_tags().set_tags(Some(ours.into_iter().flatten().collect()));
                api.write(context, "autoscaling:DeleteTags", unmark.send()).await?;
            }
        }
        Ok(())
    }

    /// Past EKS, even for a managed group: this is what the autoscaler reads, and an update takes minutes.
    async fn set_maximum(
        &self,
        group: &AutoScalingGroup,
        max: i32,
        context: &Context,
    ) -> Result<()> {
        let update =
            self.api().scaling.update_auto_scaling_group().auto_scaling_group_name(name_of(group));
        self.api()
            .write(context, "autoscaling:UpdateAutoScalingGroup", update.max_size(max).send())
            .await
    }

    async fn set_tag(
        &self,
        group: &AutoScalingGroup,
        key: &str,
        value: &str,
        context: &Context,
    ) -> Result<()> {
        let mark = self.api().scaling.create_or_update_tags().tags(tag_of(group, key, value));
        self.api().write(context, "autoscaling:CreateOrUpdateTags", mark.send()).await
    }
}

fn tag_of(group: &AutoScalingGroup, key: &str, value: &str) -> Tag {
    let tag = Tag::builder().resource_id(name_of(group)).resource_type("auto-scaling-group");
    tag.key(key).value(value).propagate_at_launch(false).build()
}
