//! Which groups a node is in, by its machine and by its labels. It answers for later nodes too.

use std::collections::{HashMap, HashSet};

use super::{Backing, GroupId, labels};
use crate::model::cluster::Node;

#[derive(Default)]
pub struct Membership {
    custom_label: Option<String>,
    /// By machine.
    owners: HashMap<String, GroupId>,
    backed: HashSet<GroupId>,
}

impl Membership {
    pub fn new(custom_label: Option<&str>, backings: &[Backing]) -> Self {
        let owners = backings.iter().flat_map(|backing| {
            let members = backing.state.members.iter().filter(|member| !member.id.is_empty());
            members.map(|member| (member.id.clone(), backing.id.clone()))
        });
        Self {
            custom_label: custom_label.map(Into::into),
            owners: owners.collect(),
            backed: backings.iter().map(|backing| backing.id.clone()).collect(),
        }
    }

    pub fn owner_of(&self, node: &Node) -> Option<&GroupId> {
        self.owners.get(node.machine())
    }

    /// A provider's word beats a label that names another of its groups. A label that no provider
    /// knows, such as kOps's on an Auto Scaling group, stays a second name, so that it works the same
    /// with and without credentials.
    pub fn groups_of(&self, node: &Node) -> impl Iterator<Item = GroupId> + use<> {
        let owner = self.owner_of(node).cloned();
        let labelled = labels::group_of(node, self.custom_label.as_deref()).filter(|id| {
            owner.as_ref().is_none_or(|owner| owner.name != id.name && !self.backed.contains(id))
        });
        owner.into_iter().chain(labelled)
    }
}
