//! Who else needs a node role.

use std::collections::HashSet;

use super::map_roles::same_role;
use super::{KINDS, MANAGED, ROLE_NOTE};
use crate::groups::GroupId;
use crate::providers::Backing;
use crate::world::ClusterIndex;

pub enum RoleUser {
    Nobody,
    /// EKS keeps the entry for as long as one of its own groups has the role.
    Managed(GroupId),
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
        let ours = staying.filter(|it| KINDS.contains(&&*it.id.provider));
        let users =
            ours.clone().filter(|it| it.notes.get(ROLE_NOTE).is_some_and(|it| same_role(it, role)));
        if let Some(user) = users.max_by_key(|it| it.id.provider == MANAGED) {
            return if user.id.provider == MANAGED {
                Self::Managed(user.id.clone())
            } else {
                Self::Group(user.id.clone())
            };
        }
        if let Some(unknown) = ours.clone().find(|it| !it.notes.contains_key(ROLE_NOTE)) {
            return Self::Unsure(format!("group {}", unknown.id));
        }
        let known: HashSet<_> =
            ours.flat_map(|it| &it.state.members).map(|it| it.id.as_str()).collect();
        let instances = index
            .nodes
            .values()
            .filter(|it| it.provider_id.starts_with("aws://") && it.machine().starts_with("i-"));
        let mut strangers =
            instances.filter(|it| !known.contains(it.machine()) && !gone.contains(it.machine()));
        strangers.next().map_or(Self::Nobody, |node| Self::Unsure(format!("node {}", node.name())))
    }

    pub fn reason(&self) -> Option<String> {
        match self {
            Self::Nobody => None,
            Self::Managed(id) | Self::Group(id) => Some(format!("group {id} uses it too")),
            Self::Unsure(who) => Some(format!("{who} may use it too")),
        }
    }
}
