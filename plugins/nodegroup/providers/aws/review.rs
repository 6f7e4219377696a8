//! What AWS would refuse, or do besides, found before anything is cordoned.

use anyhow::Result;
use aws_sdk_cloudformation::types::StackStatus;
use aws_sdk_eks::types::ClusterStatus;
use itertools::Itertools;
use teardown::error::Notice;
use teardown::text;

use super::group::AwsGroup;
use super::map_roles::same_role;
use super::parts::{Stack, is_suspended, name_of, tag};
use crate::groups::GroupId;
use crate::providers::{Intent, Launches, Resize, Review, SavedSetting};

pub async fn review(group: &AwsGroup, intent: Intent<'_>) -> Result<Review> {
    let mut review = Review::default();
    let parts = &group.surveyed;
    if let Some(cluster) = &group.account.cluster
        && let Some(status) = cluster
            .status()
            .filter(|it| !matches!(it, ClusterStatus::Active | ClusterStatus::Updating))
    {
        let why = format!(
            "EKS cluster {} is {status}, and cannot be operated on",
            cluster.name().unwrap_or_default()
        );
        review.blockers.push(Notice::new(why).hint("wait until it is ACTIVE"));
    }
    match intent {
        Intent::StopLaunches => review.how = "its Launch process is suspended".into(),
        Intent::ResumeLaunches => review.how = "its Launch process is resumed".into(),
        Intent::Resize(resize) => {
            let grows =
                parts.state().size.zip(resize.target).is_some_and(|(size, to)| to > size.target);
            sizing(group, grows, &mut review);
            if parts.managed.is_some() && matches!(resize, Resize { max: Some(0), .. }) {
                review
                    .blockers
                    .push(Notice::new("EKS takes no maximum below 1").hint("pass --nodes-max 1"));
            }
        }
        Intent::Terminate { members, shrink } => {
            sizing(group, !shrink, &mut review);
            let protected =
                text::some_of(members.iter().filter(|it| it.protected).map(|it| &it.id));
            let warning = Notice::new(format!(
                "scale-in protection does not stop this termination of {protected}"
            ));
            review.warnings.extend((!protected.is_empty()).then_some(warning));
        }
        Intent::Delete { along } => deleting(group, along, &mut review).await?,
    }
    Ok(review)
}

/// `launches` says that the change needs new instances.
fn sizing(AwsGroup { id, surveyed: parts, .. }: &AwsGroup, launches: bool, review: &mut Review) {
    let (state, name) = (parts.state(), &id.name);
    let mut block = |why: String, hint: &str| review.blockers.push(Notice::new(why).hint(hint));
    if state.deleting || is_busy(&state.status) {
        block(format!("{name} is {}", state.status), "wait until that has ended");
    }
    for group in &parts.scaling {
        let mut weights = group.instances().iter().filter_map(|it| it.weighted_capacity());
        if group.desired_capacity_type().is_some_and(|it| it != "units")
            || weights.any(|it| it != "1")
        {
            block(
                format!("{name} counts its size in weights, not in instances"),
                "drain its nodes, and resize it in AWS",
            );
        }
        if launches && is_suspended(group, "Launch") {
            let hint = match state.launches {
                Launches::Stopped => {
                    format!("an unfinished delete did that: {}", id.undo_command())
                }
                _ => resume("Launch", name_of(group)),
            };
            block(
                format!("{name} cannot launch instances: its Launch process is suspended"),
                &hint,
            );
        }
    }
    if let Some(aside) = state
        .members
        .iter()
        .find(|it| it.status.contains("Standby") || it.status.starts_with("Detach"))
    {
        block(
            format!(
                "instance {} of {name} is {}, so its size does not count it",
                aside.id, aside.status
            ),
            "put it back in service first",
        );
    }
}

fn is_busy(status: &str) -> bool {
    ["CREATING", "UPDATING"].contains(&status) || status.ends_with("_IN_PROGRESS")
}

fn resume(process: &str, group: &str) -> String {
    let group = text::shell_word(group);
    format!(
        "aws autoscaling resume-processes --scaling-processes {process} --auto-scaling-group-name {group}"
    )
}

async fn deleting(group: &AwsGroup, along: &[&GroupId], review: &mut Review) -> Result<()> {
    let (parts, name) = (group.parts().await?, &group.id.name);
    let state = parts.state();
    // CloudFormation can abandon a creation, but not an update.
    if !state.deleting && is_busy(&state.status) && state.status != "CREATE_IN_PROGRESS" {
        review.blockers.push(
            Notice::new(format!("{name} is {}", state.status)).hint("wait until that has ended"),
        );
    }
    let is_plain = parts.stack.is_none() && parts.managed.is_none();
    for scaling in &parts.scaling {
        let title = format!("Auto Scaling group {}", name_of(scaling));
        let protection = scaling.deletion_protection().map_or("none", |it| it.as_str());
        if protection == "prevent-all-deletion" || (is_plain && protection != "none") {
            review.blockers.push(
                Notice::new(format!("{title} has deletion protection ({protection})"))
                    .hint("turn it off in AWS first"),
            );
        }
        if !is_plain && is_suspended(scaling, "Terminate") {
            let why = format!("{title} cannot be emptied: its Terminate process is suspended");
            review.blockers.push(Notice::new(why).hint(resume("Terminate", name_of(scaling))));
        }
        if let Some(stack) = tag(scaling, "aws:cloudformation:stack-name").filter(|_| is_plain) {
            review.warnings.push(Notice::new(format!(
                "{title} belongs to stack {stack}, which is not eksctl's and stays"
            )));
        }
    }
    review.how =
        if is_plain { "an Auto Scaling group" } else { "an EKS managed node group" }.into();
    match &parts.stack {
        Some(stack) => deleting_stack(group, stack, along, review).await,
        None => Ok(()),
    }
}

async fn deleting_stack(
    group: &AwsGroup,
    stack: &Stack,
    along: &[&GroupId],
    review: &mut Review,
) -> Result<()> {
    let name = stack.stack_name().unwrap_or_default();
    review.how = format!("stack {name}");
    if stack.enable_termination_protection() == Some(true) {
        review.how += ", whose termination protection is cleared";
        review.saved_setting = Some(SavedSetting {
            what: "its stack's termination protection".into(),
            setting: stack.stack_id().unwrap_or_default().into(),
        });
    }
    if stack.stack_status() == Some(&StackStatus::DeleteFailed) {
        let failed = group.failed_resources(stack).await?;
        review.warnings.push(Notice::new(format!(
            "stack {name} is DELETE_FAILED, and will be tried again: {failed}"
        )));
    }
    let Some(role) = group.surveyed.role().filter(|_| !group.account.flags.delete_shared_role)
    else {
        return Ok(());
    };
    let others =
        group.account.roles.iter().filter(|(id, it)| !along.contains(&id) && same_role(it, role));
    let others = others.map(|(id, _)| &id.name).collect_vec();
    if others.is_empty() {
        return Ok(());
    }
    let resources = group.api().stack_resources(stack.stack_id().unwrap_or_default()).await?;
    let mut made = resources.iter().filter(|it| it.resource_type() == Some("AWS::IAM::Role"));
    if made
        .any(|it| it.physical_resource_id().is_some_and(|id| role.rsplit('/').next() == Some(id)))
    {
        let why = format!(
            "stack {name} owns the IAM role {role}, so deleting it would cut off {}",
            text::some_of(others)
        );
        review.blockers.push(
            Notice::new(why).hint("give them a role of their own, or pass --delete-shared-role"),
        );
    }
    Ok(())
}
