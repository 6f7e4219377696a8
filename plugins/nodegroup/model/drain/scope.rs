//! The nodes to drain.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::core::{Selector, SelectorExt};

use crate::model::cluster::Node;
use crate::model::group::{Group, GroupId, Groups, Membership};

#[derive(Clone)]
pub enum Scope {
    /// Groups, with any node that joins them, and single nodes.
    Named { groups: Vec<GroupId>, membership: Arc<Membership>, nodes: BTreeSet<String> },
    /// With any node that comes to match.
    Labelled(Selector),
    /// By their [machines](Node::machine), some of which may have no node yet.
    Machines(BTreeSet<String>),
}

impl Scope {
    pub fn of_groups(selected: &[&Group], groups: &Groups) -> Self {
        Self::named(selected, groups, BTreeSet::new())
    }

    pub fn named(selected: &[&Group], all: &Groups, nodes: BTreeSet<String>) -> Self {
        let groups = selected.iter().map(|group| group.id.clone()).collect();
        Self::Named { groups, membership: all.membership.clone(), nodes }
    }

    pub fn has(&self, node: &Node) -> bool {
        match self {
            Self::Named { groups, membership, nodes } => {
                nodes.contains(node.name())
                    || (!groups.is_empty()
                        && membership.groups_of(node).any(|id| groups.contains(&id)))
            }
            Self::Labelled(selector) => selector.matches(node.labels()),
            Self::Machines(machines) => machines.contains(node.machine()),
        }
    }
}
