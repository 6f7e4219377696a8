//! What AWS would refuse, or do besides, found before anything is cordoned.

use anyhow::Result;
use aws_sdk_eks::types::{ClusterStatus, NodegroupStatus};
use itertools::Itertools;
use teardown::error::Notice;
use teardown::text;

use super::group::AwsGroup;
use super::resources::{
    AwsResources, FROZEN_TAG, Nodegroup, has_failed, is_suspended, name_of, tag, why_failed,
};
use super::surroundings::Surroundings;
use crate::model::{GroupId, Intent, Member, Purpose, Review, Reviewer};

pub async fn reviewer(group: &AwsGroup, purpose: Purpose) -> Result<Reviewer<'_>> {
    // Only a stack that is asked for by its id shows its termination protection.
    let resources =
        if purpose == Purpose::Delete { group.resources().await? } else { group.surveyed.clone() };
    let around = Surroundings::read(group, &resources, purpose).await?;
    Ok(Box::new(move |intent| Ok(review(group, &resources, &around, intent))))
}

fn review(
    group: &AwsGroup,
    resources: &AwsResources,
    around: &Surroundings,
    intent: Intent,
) -> Review {
    let mut review = Review { warnings: around.gaps.clone(), ..Review::default() };
    if let Some(cluster) = &group.account.cluster
        && let Some(status) = cluster.status()
        && !matches!(status, ClusterStatus::Active | ClusterStatus::Updating)
    {
        let name = cluster.name().unwrap_or_default();
        let why = format!("EKS cluster {name} is {status}, and cannot be operated on");
        review.block(why, "wait until it is ACTIVE");
    }
    match intent {
        Intent::StopLaunches => {
            review.how = "its Launch process is suspended, and its maximum capped".into()
        }
        Intent::ResumeLaunches => {
            review.how = "its Launch process and its maximum are restored".into()
        }
        Intent::Resize(resize) => {
            let grows =
                resources.state().size.is_some_and(|size| resize.target > Some(size.target));
            sizing(&group.id, resources, around, grows, &mut review);
            updating(&group.id, resources, &mut review);
            if resources.managed.is_some() && resize.max == Some(0) {
                review.block("EKS takes no maximum below 1", "pass --nodes-max 1");
            }
        }
        Intent::Surge { members } => {
            sizing(&group.id, resources, around, true, &mut review);
            updating(&group.id, resources, &mut review);
            terminating(members, &mut review);
            if resources.scaling.iter().any(|group| group.warm_pool_configuration().is_some()) {
                let why = format!(
                    "{} launches from a warm pool, whose instances may be as old as those that go",
                    group.id.name
                );
                review.block(
                    why,
                    "delete the warm pool first, or use: aws autoscaling start-instance-refresh",
                );
            }
        }
        Intent::Terminate { members, shrink } => {
            sizing(&group.id, resources, around, !shrink, &mut review);
            terminating(members, &mut review);
        }
        Intent::Delete { along } => {
            deleting(&group.id.name, resources, around, &mut review);
            deleting_stack(group, resources, around, along, &mut review);
            if resources.needs_unprotecting() {
                review.how +=
                    "; its instances lose their scale-in protection, which would hold that up";
            }
        }
    }
    review
}

fn terminating(members: &[Member], review: &mut Review) {
    let ids = text::some_of(members.iter().filter(|it| it.protected).map(|member| &member.id));
    if !ids.is_empty() {
        review.warn(format!("scale-in protection does not stop this termination of {ids}"));
    }
}

fn updating(id: &GroupId, resources: &AwsResources, review: &mut Review) {
    if resources.managed.as_ref().and_then(Nodegroup::status)
        == Some(&NodegroupStatus::CreateFailed)
    {
        let why = format!("{} is CREATE_FAILED, and EKS refuses to update such a group", id.name);
        review.block(why, "delete it, and create it again");
    }
}

/// `launches` says that the change needs new instances.
fn sizing(
    id: &GroupId,
    resources: &AwsResources,
    around: &Surroundings,
    launches: bool,
    review: &mut Review,
) {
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
        // A suspension of ours is lifted first.
        if launches && is_suspended(group, "Launch") && tag(group, FROZEN_TAG).is_none() {
            let why = format!("{name} cannot launch instances: its Launch process is suspended");
            review.block(why, resume("Launch", name_of(group)));
        }
        if around.is_refreshing {
            let why = format!(
                "an instance refresh of {name} is under way, which replaces instances of its own choice"
            );
            let cancel = "aws autoscaling cancel-instance-refresh --auto-scaling-group-name";
            review.block(
                why,
                format!(
                    "wait until it has ended, or: {cancel} {}",
                    text::shell_word(name_of(group))
                ),
            );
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

fn deleting(name: &str, resources: &AwsResources, around: &Surroundings, review: &mut Review) {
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
        if scaling.warm_pool_configuration().is_some() {
            review.warn(format!("{title} has a warm pool, whose instances are terminated too"));
        }
    }
    if !around.hooks.is_empty() {
        let hooks = text::some_of(&around.hooks);
        let why = format!(
            "deleting {name} terminates its instances without waiting for these lifecycle hooks: {hooks}"
        );
        review.warnings.push(Notice::new(why).hint("to let them run, first scale it to 0"));
    }
    review.how =
        if is_plain { "an Auto Scaling group" } else { "an EKS managed node group" }.into();
}

fn deleting_stack(
    group: &AwsGroup,
    now: &AwsResources,
    around: &Surroundings,
    along: &[&GroupId],
    review: &mut Review,
) {
    let Some(stack) = &now.stack else { return };
    let name = stack.stack_name().unwrap_or_default();
    review.how = format!("stack {name}");
    if stack.enable_termination_protection() == Some(true) {
        review.how += ", whose termination protection is cleared";
        let id = stack.stack_id().unwrap_or_default();
        review.save("its stack's termination protection", id.into());
    }
    if has_failed(stack) {
        let why = why_failed(stack, &around.stack_resources);
        review.warn(format!("stack {name} is DELETE_FAILED, and will be tried again: {why}"));
    }
    if !around.importers.is_empty() {
        let importers = text::some_of(around.importers.iter().unique());
        let why = format!(
            "CloudFormation would cancel the deletion of stack {name}, as {importers} imports from it"
        );
        review.block(why, "delete or update the importing stack first");
    }
    sharing(group, name, around, along, review);
}

fn sharing(
    group: &AwsGroup,
    stack: &str,
    around: &Surroundings,
    along: &[&GroupId],
    review: &mut Review,
) {
    let role = group.surveyed.role().unwrap_or("of its nodes");
    let kinds = [
        ("AWS::IAM::Role", "the IAM role"),
        ("AWS::EKS::AccessEntry", "the access entry of role"),
        ("AWS::IAM::InstanceProfile", "the instance profile of role"),
    ];
    let owns = |kind| around.stack_resources.iter().any(|it| it.resource_type() == Some(kind));
    let Some((kind, what)) = kinds.into_iter().find(|(kind, _)| owns(kind)) else { return };
    let cut_off = around.sharers.iter().filter(|sharer| {
        sharer.group.as_ref().is_none_or(|id| !along.contains(&id))
            && (kind != "AWS::IAM::InstanceProfile" || sharer.may_share_profile)
    });
    let (certain, possible): (Vec<_>, Vec<_>) = cut_off.partition(|sharer| sharer.is_certain);
    let (effect, sharers, hint) = match (&certain[..], &possible[..]) {
        ([], []) => return,
        ([], _) => (
            "may",
            possible,
            "if their instance profiles hold another role, pass --delete-shared-role",
        ),
        _ => ("would", certain, "give them a role of their own, or pass --delete-shared-role"),
    };
    let names = text::some_of(sharers.iter().map(|sharer| &sharer.name));
    review.block(
        format!("stack {stack} owns {what} {role}, so deleting it {effect} cut off {names}"),
        hint,
    );
}
