//! What AWS would refuse, or do besides, found before anything is cordoned.

use anyhow::Result;
use aws_sdk_eks::types::ClusterStatus;
use itertools::Itertools;
use teardown::text;

use super::group::AwsGroup;
use super::resources::{AwsResources, has_failed, is_suspended, name_of, tag, why_failed};
use crate::model::{GroupId, Intent, Launches, Purpose, Review, Reviewer};

pub async fn reviewer(group: &AwsGroup, purpose: Purpose) -> Result<Reviewer<'_>> {
    let mut resources = group.surveyed.clone();
    if purpose == Purpose::Delete {
        // Only a stack that is asked for by its id shows its termination protection.
        resources = group.resources().await?;
        if let Some(stack) = &resources.stack
            && (has_failed(stack) || !group.role_sharers().is_empty())
        {
            resources.stack_resources = group.api().stack_resources(stack).await?;
        }
    }
    Ok(Box::new(move |intent| Ok(review(group, &resources, intent))))
}

fn review(group: &AwsGroup, resources: &AwsResources, intent: Intent) -> Review {
    let mut review = Review::default();
    if let Some(cluster) = &group.account.cluster
        && let Some(status) = cluster.status()
        && !matches!(status, ClusterStatus::Active | ClusterStatus::Updating)
    {
        let name = cluster.name().unwrap_or_default();
        let why = format!("EKS cluster {name} is {status}, and cannot be operated on");
        review.block(why, "wait until it is ACTIVE");
    }
    match intent {
        Intent::StopLaunches => review.how = "its Launch process is suspended".into(),
        Intent::ResumeLaunches => review.how = "its Launch process is resumed".into(),
        Intent::Resize(resize) => {
            let grows =
                resources.state().size.is_some_and(|size| resize.target > Some(size.target));
            sizing(&group.id, resources, grows, &mut review);
            if resources.managed.is_some() && resize.max == Some(0) {
                review.block("EKS takes no maximum below 1", "pass --nodes-max 1");
            }
        }
        Intent::Terminate { members, shrink } => {
            sizing(&group.id, resources, !shrink, &mut review);
            let protected = members.iter().filter(|member| member.protected).collect_vec();
            if !protected.is_empty() {
                let ids = text::some_of(protected.iter().map(|member| &member.id));
                review.warn(format!("scale-in protection does not stop this termination of {ids}"));
            }
        }
        Intent::Delete { along } => {
            deleting(&group.id.name, resources, &mut review);
            deleting_stack(group, resources, along, &mut review);
        }
    }
    review
}

/// `launches` says that the change needs new instances.
fn sizing(id: &GroupId, resources: &AwsResources, launches: bool, review: &mut Review) {
    let (state, name) = (resources.state(), &id.name);
    if state.deleting || is_busy(&state.status) {
        review.block(format!("{name} is {}", state.status), "wait until that has ended");
    }
    for group in &resources.scaling {
        let mut weights =
            group.instances().iter().filter_map(|instance| instance.weighted_capacity());
        if group.desired_capacity_type().is_some_and(|unit| unit != "units")
            || weights.any(|weight| weight != "1")
        {
            let why = format!("{name} counts its size in weights, not in instances");
            review.block(why, "drain its nodes, and resize it in AWS");
        }
        if launches && is_suspended(group, "Launch") {
            let mut hint = resume("Launch", name_of(group));
            if state.launches == Launches::Stopped {
                hint = format!("an unfinished delete did that: {}", id.undo_command());
            }
            let why = format!("{name} cannot launch instances: its Launch process is suspended");
            review.block(why, hint);
        }
    }
    let is_set_aside = |status: &str| status.contains("Standby") || status.starts_with("Detach");
    if let Some(member) = state.members.iter().find(|member| is_set_aside(&member.status)) {
        let (id, status) = (&member.id, &member.status);
        let why = format!("instance {id} of {name} is {status}, so its size does not count it");
        review.block(why, "put it back in service first");
    }
}

fn is_busy(status: &str) -> bool {
    ["CREATING", "UPDATING"].contains(&status) || status.ends_with("_IN_PROGRESS")
}

fn resume(process: &str, group: &str) -> String {
    let group = text::shell_word(group);
    let flags = format!("--scaling-processes {process} --auto-scaling-group-name {group}");
    format!("aws autoscaling resume-processes {flags}")
}

fn deleting(name: &str, resources: &AwsResources, review: &mut Review) {
    let state = resources.state();
    // CloudFormation can abandon a creation, but not an update.
    if !state.deleting && is_busy(&state.status) && state.status != "CREATE_IN_PROGRESS" {
        review.block(format!("{name} is {}", state.status), "wait until that has ended");
    }
    let is_plain = resources.stack.is_none() && resources.managed.is_none();
    for scaling in &resources.scaling {
        let title = format!("Auto Scaling group {}", name_of(scaling));
        let protection = scaling.deletion_protection().map_or("none", |level| level.as_str());
        if protection == "prevent-all-deletion" || (is_plain && protection != "none") {
            let why = format!("{title} has deletion protection ({protection})");
            review.block(why, "turn it off in AWS first");
        }
        if !is_plain && is_suspended(scaling, "Terminate") {
            let why = format!("{title} cannot be emptied: its Terminate process is suspended");
            review.block(why, resume("Terminate", name_of(scaling)));
        }
        if is_plain && let Some(stack) = tag(scaling, "aws:cloudformation:stack-name") {
            let why = format!("{title} belongs to stack {stack}, which is not eksctl's and stays");
            review.warn(why);
        }
    }
    review.how =
        if is_plain { "an Auto Scaling group" } else { "an EKS managed node group" }.into();
}

fn deleting_stack(group: &AwsGroup, now: &AwsResources, along: &[&GroupId], review: &mut Review) {
    let AwsResources { stack: Some(stack), stack_resources, .. } = now else { return };
    let name = stack.stack_name().unwrap_or_default();
    review.how = format!("stack {name}");
    if stack.enable_termination_protection() == Some(true) {
        review.how += ", whose termination protection is cleared";
        let id = stack.stack_id().unwrap_or_default();
        review.save("its stack's termination protection", id.into());
    }
    if has_failed(stack) {
        let why = why_failed(stack, stack_resources);
        review.warn(format!("stack {name} is DELETE_FAILED, and will be tried again: {why}"));
    }
    let Some(role) = group.surveyed.role() else { return };
    let owns_role = stack_resources.iter().any(|resource| {
        resource.resource_type() == Some("AWS::IAM::Role")
            && resource.physical_resource_id() == role.rsplit('/').next()
    });
    let mut cut_off = group.role_sharers();
    cut_off.retain(|id| !along.contains(id));
    if owns_role && !cut_off.is_empty() {
        let names = text::some_of(cut_off.iter().map(|id| &id.name));
        let why =
            format!("stack {name} owns the IAM role {role}, so deleting it would cut off {names}");
        review.block(why, "give them a role of their own, or pass --delete-shared-role");
    }
}
