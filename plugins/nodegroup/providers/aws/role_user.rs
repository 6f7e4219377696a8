//! Who else needs a node role.

use std::collections::HashSet;

use super::map_roles::same_role;
use super::{MANAGED, ROLE_NOTE, is_ours};
use crate::model::{Backing, ClusterIndex, GroupId, Node};

pub enum RoleUser {
    Nobody,
    /// One of EKS's own, if any of those has the role.
    Group(GroupId),
    Unsure(String),
}

impl RoleUser {
    pub fn of<'a>(
        role: &str,
        staying: impl Iterator<Item = &'a Backing> + Clone,
        gone: &HashSet<&str>,
        index: &ClusterIndex,
    ) -> Self {
        let ours = staying.filter(|group| is_ours(&group.id));
        let users = ours
            .clone()
            .filter(|group| group.notes.get(ROLE_NOTE).is_some_and(|own| same_role(own, role)));
        if let Some(user) = users.max_by_key(|group| group.id.provider == MANAGED) {
            return Self::Group(user.id.clone());
        }
        if let Some(unknown) = ours.clone().find(|group| !group.notes.contains_key(ROLE_NOTE)) {
            return Self::Unsure(format!("group {}", unknown.id));
        }
        let known: HashSet<_> =
            ours.flat_map(|group| &group.state.members).map(|member| member.id.as_str()).collect();
        let mut strangers =
            instances_outside(index, &known).filter(|node| !gone.contains(node.machine()));
        strangers.next().map_or(Self::Nobody, |node| Self::Unsure(format!("node {}", node.name())))
    }

    /// EKS keeps a role in aws-auth only for as long as one of its own groups has it.
    pub fn is_unknown_to_eks(&self) -> bool {
        match self {
            Self::Nobody => false,
            Self::Group(id) => id.provider != MANAGED,
            Self::Unsure(_) => true,
        }
    }

    pub fn reason(&self) -> Option<String> {
        match self {
            Self::Nobody => None,
            Self::Group(id) => Some(format!("group {id} uses it too")),
            Self::Unsure(who) => Some(format!("{who} may use it too")),
        }
    }
}

/// The nodes that are EC2 instances, and not among the `known` ones.
pub fn instances_outside<'a>(
    index: &'a ClusterIndex,
    known: &HashSet<&str>,
) -> impl Iterator<Item = &'a Node> {
    let is_instance =
        |node: &&Node| node.provider_id.starts_with("aws://") && node.machine().starts_with("i-");
    index
        .nodes
        .values()
        .map(AsRef::as_ref)
        .filter(is_instance)
        .filter(|node| !known.contains(node.machine()))
}
