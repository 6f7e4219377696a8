//! Node groups, and how names select them.

mod labels;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use anyhow::{Result, bail};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use teardown::error::Notice;
use teardown::text;

use crate::world::{Node, World};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GroupId {
    pub name: String,
    pub provider: String,
}

impl GroupId {
    pub fn new(provider: &str, name: &str) -> Self {
        Self { name: name.into(), provider: provider.into() }
    }

    /// Whether the user means this group, by its plain or its qualified name.
    pub fn answers_to(&self, typed: &str) -> bool {
        typed == self.name || typed.split_once('/') == Some((&self.provider, &self.name))
    }
}

/// The qualified name: `eks/workers`.
impl fmt::Display for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.provider, self.name)
    }
}

pub struct Group {
    pub id: GroupId,
    pub nodes: Vec<Arc<Node>>,
}

/// Tells which group a node is in, a node that joins later too.
#[derive(Clone, Default)]
pub struct Membership {
    custom_label: Option<String>,
}

impl Membership {
    pub fn group_of(&self, node: &Node) -> Option<GroupId> {
        labels::group_of(node, self.custom_label.as_deref())
    }
}

pub struct Groups {
    /// In the order of their names.
    pub all: Vec<Group>,
    pub membership: Membership,
}

impl Groups {
    pub fn new(world: &World, custom_label: Option<&str>) -> Self {
        let membership = Membership { custom_label: custom_label.map(Into::into) };
        let mut groups = BTreeMap::new();
        for node in world.nodes.values() {
            let Some(id) = membership.group_of(node) else { continue };
            let group = groups.entry(id.clone()).or_insert(Group { id, nodes: Vec::new() });
            group.nodes.push(node.clone());
        }
        Self { all: groups.into_values().collect(), membership }
    }

    /// The groups that `names` mean, each once.
    pub fn named(&self, names: &[String], ignore_not_found: bool) -> Result<Vec<&Group>> {
        let mut found = Vec::new();
        for name in names {
            match self.all.iter().filter(|group| group.id.answers_to(name)).collect_vec()[..] {
                [group] => found.push(group),
                [] if ignore_not_found => {}
                [] => bail!(self.not_found(name)),
                ref several => {
                    let qualified = several.iter().map(|group| &group.id).join(" or ");
                    let ambiguous = Notice::new(format!("several node groups are named {name:?}"));
                    return Err(ambiguous.hint(format!("say which: {qualified}")).usage());
                }
            }
        }
        Ok(found.into_iter().unique_by(|group| &group.id).collect())
    }

    /// Whether cluster-autoscaler could add another node like this one.
    pub fn can_grow(&self, node: &Node) -> bool {
        self.membership.group_of(node).is_some_and(|id| id.provider != "karpenter")
    }

    fn not_found(&self, name: &str) -> Notice {
        let names = self.all.iter().map(|group| group.id.name.as_str());
        let hint = match text::nearest(name, names) {
            Some(nearest) => format!("did you mean {nearest}?"),
            None if self.all.is_empty() => {
                "no node has a well-known group label; name yours with --group-label KEY".into()
            }
            None => "kubectl nodegroup list shows the names".into(),
        };
        Notice::new(format!("no node group is named {name:?}")).hint(hint)
    }
}
