//! What is read only of a group that is to change.

use anyhow::Result;
use aws_sdk_autoscaling::types::InstanceRefreshStatus as Refresh;
use aws_sdk_cloudformation::types::StackResourceSummary;
use teardown::error::Notice;

use super::api::{Api, Failure};
use super::group::AwsGroup;
use super::resources::{AwsResources, Stack, has_failed};
use super::role_sharers::Sharer;
use crate::model::Purpose;

#[derive(Default)]
pub struct Surroundings {
    /// An instance refresh is under way.
    pub is_refreshing: bool,
    /// The lifecycle hooks that hold back a termination.
    pub hooks: Vec<String>,
    /// The stacks that import an output of its stack.
    pub importers: Vec<String>,
    pub sharers: Vec<Sharer>,
    pub stack_resources: Vec<StackResourceSummary>,
    /// Of the reads that failed. Older roles lack the rights, and AWS itself refuses most of what they foresee.
    pub gaps: Vec<Notice>,
}

impl Surroundings {
    pub async fn read(
        group: &AwsGroup,
        resources: &AwsResources,
        purpose: Purpose,
    ) -> Result<Self> {
        let (api, mut new) = (group.api(), Self::default());
        for name in resources.scaling_names() {
            if purpose == Purpose::Resize {
                let found = is_refreshing(api, &name).await;
                new.is_refreshing |= new.or_gap(found, "an instance refresh");
            } else if purpose == Purpose::Delete
                && resources.stack.is_none()
                && resources.managed.is_none()
            {
                let found = termination_hooks(api, &name).await;
                let hooks = new.or_gap(found, "a lifecycle hook");
                new.hooks.extend(hooks);
            }
        }
        let Some(stack) = resources.stack.as_ref().filter(|_| purpose == Purpose::Delete) else {
            return Ok(new);
        };
        let found = importers(api, stack).await;
        new.importers = new.or_gap(found, "a stack that imports from it");
        if !group.account.options.delete_shared_role {
            new.sharers = group.account.role_users.sharers_of(&group.id, &group.surveyed).await?;
        }
        if has_failed(stack) || !new.sharers.is_empty() {
            new.stack_resources = api.stack_resources(stack).await?;
        }
        Ok(new)
    }

    fn or_gap<T: Default>(&mut self, found: Result<T, Failure>, what: &str) -> T {
        found.unwrap_or_else(|failure| {
            self.gaps.push(Notice::new(format!("{what} would go unnoticed: {}", failure.brief())));
            T::default()
        })
    }
}

fn briefly() -> aws_sdk_autoscaling::config::Builder {
    aws_sdk_autoscaling::Config::builder().retry_config(Api::few_tries())
}

async fn is_refreshing(api: &Api, group: &str) -> Result<bool, Failure> {
    let request =
        api.scaling.describe_instance_refreshes().auto_scaling_group_name(group).max_records(1);
    let call = request.customize().config_override(briefly()).send();
    let latest = api.call("autoscaling:DescribeInstanceRefreshes", call).await?;
    let active = [
        Refresh::Pending,
        Refresh::InProgress,
        Refresh::Baking,
        Refresh::Cancelling,
        Refresh::RollbackInProgress,
    ];
    Ok(latest
        .instance_refreshes()
        .iter()
        .filter_map(|it| it.status())
        .any(|it| active.contains(it)))
}

async fn termination_hooks(api: &Api, group: &str) -> Result<Vec<String>, Failure> {
    let request = api.scaling.describe_lifecycle_hooks().auto_scaling_group_name(group);
    let call = request.customize().config_override(briefly()).send();
    let mut hooks = api
        .call("autoscaling:DescribeLifecycleHooks", call)
        .await?
        .lifecycle_hooks
        .unwrap_or_default();
    hooks
        .retain(|hook| hook.lifecycle_transition() == Some("autoscaling:EC2_INSTANCE_TERMINATING"));
    Ok(hooks.into_iter().filter_map(|hook| hook.lifecycle_hook_name).collect())
}

/// One page of each is enough to block on.
async fn importers(api: &Api, stack: &Stack) -> Result<Vec<String>, Failure> {
    let mut importers = Vec::new();
    for export in stack.outputs().iter().filter_map(|output| output.export_name()) {
        let config = aws_sdk_cloudformation::Config::builder().retry_config(Api::few_tries());
        let call = api
            .stacks
            .list_imports()
            .export_name(export)
            .customize()
            .config_override(config)
            .send();
        match api.call("cloudformation:ListImports", call).await {
            Err(failure) if failure.message.contains("is not imported by any stack") => {}
            found => importers.extend(found?.imports.unwrap_or_default()),
        }
    }
    Ok(importers)
}
