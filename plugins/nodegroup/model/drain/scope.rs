//! The nodes to drain.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::core::{Selector, SelectorExt};

use crate::model::cluster::Node;
use crate::model::group::{Group, GroupId, Groups, Membership};

#[derive(Clone)]
pub enum Scope {
    /// With any node that joins them.
    Groups(Vec<GroupId>, Arc<Membership>),
    /// With any node that comes to match.
    Labelled(Selector),
    /// By their [machines](Node::machine), some of which may have no node yet.
    Machines(BTreeSet<String>),
}

impl Scope {
    pub fn of_groups(selected: &[&Group], groups: &Groups) -> Self {
        let ids = selected.iter().map(|group| group.id.clone()).collect();
        Self::Groups(ids, groups.membership.clone())
    }

    pub fn has(&self, node: &Node) -> bool {
        match self {
            Self::Groups(ids, membership) => membership.groups_of(node).any(|id| ids.contains(&id)),
            Self::Labelled(selector) => selector.matches(node.labels()),
            Self::Machines(machines) => machines.contains(node.machine()),
        }
    }
}
