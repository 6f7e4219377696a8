//! Node groups, and how names select them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, bail};
use itertools::Itertools;
use teardown::error::{Exit, Notice};
use teardown::text;

use super::{
    Backing, GroupId, Launches, Membership, ProviderInventory, Record, RecordedCommand, RollRecord,
    SavedSetting, Size,
};
use crate::model::cluster::{ClusterIndex, HOSTNAME, Node};
use crate::model::hint;

/// A label on Cluster API's Machines, and an annotation on their nodes.
pub const CAPI_CLUSTER: &str = "cluster.x-k8s.io/cluster-name";
const DRAIN_INSTEAD: &str = "your platform's tools can remove the machines after a drain";

pub struct Group {
    pub id: GroupId,
    pub nodes: Vec<Arc<Node>>,
    /// None for a group that only labels or a journal know of.
    pub backing: Option<Backing>,
    /// What an unfinished run left.
    pub record: Option<Record>,
    /// A cloud's group that Cluster API has made, and keeps at its own size.
    pub is_cluster_apis: bool,
    by_machine: HashMap<String, Arc<Node>>,
}

impl Group {
    pub fn new(id: GroupId) -> Self {
        let (nodes, backing, record, by_machine) = Default::default();
        Self { id, nodes, backing, record, is_cluster_apis: false, by_machine }
    }

    pub fn add_node(&mut self, node: Arc<Node>) {
        self.by_machine.entry(node.machine().into()).or_insert_with(|| node.clone());
        self.nodes.push(node);
    }

    pub fn node_of(&self, machine: &str) -> Option<&Arc<Node>> {
        self.by_machine.get(machine)
    }

    pub fn recorded_command(&self) -> Option<RecordedCommand> {
        self.record.as_ref().map(|record| record.command)
    }

    /// That of an unfinished `scale` or `remove-node`.
    pub fn record_of_resize(&self) -> Option<&Record> {
        let is_resize =
            |command| matches!(command, RecordedCommand::Remove | RecordedCommand::ScaleBy { .. });
        self.record.as_ref().filter(|record| is_resize(record.command))
    }

    pub fn record_of_roll(&self) -> Option<&RollRecord> {
        self.record.as_ref()?.roll.as_ref()
    }

    /// What an unfinished deletion may have taken from this very group.
    pub fn saved_setting(&self) -> Option<&SavedSetting> {
        let (record, backing) = self.record.as_ref().zip(self.backing.as_ref())?;
        if record.created == backing.created { record.saved_setting.as_ref() } else { None }
    }
}

#[derive(Default)]
pub struct Groups {
    /// In the order of their names.
    pub all: Vec<Group>,
    pub membership: Arc<Membership>,
    complete: Vec<&'static str>,
    /// See [`ProviderInventory`] for these two.
    pub unavailable: Vec<Notice>,
    pub refusals: Vec<Notice>,
}

impl Groups {
    pub fn new(
        index: &ClusterIndex,
        custom_label: Option<&str>,
        found: ProviderInventory,
        records: Vec<Record>,
    ) -> Self {
        fn entry<'a>(groups: &'a mut BTreeMap<GroupId, Group>, id: &GroupId) -> &'a mut Group {
            groups.entry(id.clone()).or_insert_with(|| Group::new(id.clone()))
        }
        let ProviderInventory { groups: backings, complete, unavailable, refusals } = found;
        let membership = Membership::new(custom_label, &backings);
        let mut groups = BTreeMap::new();
        let annotated =
            index.nodes.values().filter(|node| node.object.meta.annotation(CAPI_CLUSTER).is_some());
        let annotated: HashSet<_> = annotated.map(|node| node.machine()).collect();
        for backing in backings {
            let group = entry(&mut groups, &backing.id);
            group.is_cluster_apis = backing.machines.is_in_a_cloud()
                && backing.state.members.iter().any(|member| annotated.contains(&*member.id));
            group.backing = Some(backing);
        }
        for record in records {
            let group = entry(&mut groups, &record.group);
            group.record = Some(record);
        }
        for node in index.nodes.values() {
            for id in membership.groups_of(node) {
                entry(&mut groups, &id).add_node(node.clone());
            }
        }
        let all = groups.into_values().collect();
        Self { all, membership: membership.into(), complete, unavailable, refusals }
    }

    pub fn get(&self, id: &GroupId) -> Option<&Group> {
        self.all.binary_search_by(|group| group.id.cmp(id)).ok().map(|position| &self.all[position])
    }

    /// The group whose provider lists this node's machine.
    pub fn owner_of(&self, node: &Node) -> Option<&Group> {
        self.get(self.membership.owner_of(node)?)
    }

    /// Whether its provider was asked, and no longer has it.
    pub fn has_gone(&self, group: &Group) -> bool {
        group.backing.is_none() && self.complete.contains(&group.id.provider.as_str())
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
        let Some(Group { backing: Some(Backing { state, .. }), .. }) = self.owner_of(node) else {
            return self.membership.groups_of(node).any(|id| id.provider != "karpenter");
        };
        let has_room = |size: Size| size.max.is_none_or(|max| size.target < max);
        state.size.is_some_and(has_room) && state.launches != Launches::Stopped && !state.deleting
    }

    /// While a provider is out of reach, a name that matches nothing may be one of its groups.
    pub fn check_known(&self, names: &[String]) -> Result<()> {
        let unknown = |name: &String| !self.all.iter().any(|group| group.id.answers_to(name));
        match self.refusals.iter().chain(&self.unavailable).next() {
            Some(why) if names.iter().any(unknown) => Err(why.clone().exit(Exit::Refused)),
            _ => Ok(()),
        }
    }

    pub fn no_provider_for(&self, group: &Group) -> Vec<Notice> {
        let owners = group.nodes.iter().filter_map(|node| self.membership.owner_of(node));
        let hint = match &owners.unique().collect_vec()[..] {
            [] => format!("{DRAIN_INSTEAD}: {}", hint::nodegroup(["drain", &group.id.to_string()])),
            ids => format!("its machines belong to {}; name that instead", text::some_of(ids)),
        };
        self.no_provider(&format!("node group {}", group.id), hint)
    }

    pub fn no_provider_for_node(&self, name: &str, node: Option<&Node>) -> Vec<Notice> {
        let host = node.and_then(|node| node.object.meta.label(HOSTNAME));
        let drain = |host| hint::nodegroup(["drain", "-l", &format!("{HOSTNAME}={host}")]);
        let hint =
            host.map_or(DRAIN_INSTEAD.into(), |host| format!("{DRAIN_INSTEAD}: {}", drain(host)));
        self.no_provider(&format!("node {name}"), hint)
    }

    /// Why the machines behind `what` cannot be changed.
    fn no_provider(&self, what: &str, hint: String) -> Vec<Notice> {
        if !self.refusals.is_empty() {
            return Vec::new();
        }
        let refusal = Notice::new(format!("{what} has no provider that could change its machines"));
        self.unavailable.iter().cloned().chain([refusal.hint(hint)]).collect()
    }

    fn not_found(&self, name: &str) -> Notice {
        let names = self.all.iter().map(|group| group.id.name.as_str());
        let hint = match text::nearest(name, names) {
            Some(nearest) => format!("did you mean {nearest}?"),
            None if self.all.is_empty() => {
                "no node has a well-known group label; name yours with --group-label KEY".into()
            }
            None => format!("to see the names: {}", hint::nodegroup(["list"])),
        };
        Notice::new(format!("no node group is named {name:?}")).hint(hint)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        /// The names of Auto Scaling groups may have slashes.
        #[test]
        fn a_name_selects_one_group_that_answers_to_it_or_is_an_error(
            ids in prop::collection::vec(("eks|asg", "(a|b|é|/|eks/){1,2}"), 0..5),
            typed in "(a|b|é|/|eks/|asg/){0,3}",
        ) {
            let ids = ids.iter().map(|(provider, name)| GroupId::new(provider, name)).sorted().dedup();
            let groups = Groups { all: ids.map(Group::new).collect(), ..Groups::default() };
            let meant = |group: &&Group| typed == group.id.name || typed == group.id.to_string();
            let meant = groups.all.iter().filter(meant).map(|group| &group.id).collect_vec();
            match groups.named(std::slice::from_ref(&typed), false) {
                Ok(found) => prop_assert!(meant.len() == 1 && found[0].id == *meant[0]),
                Err(error) => prop_assert!(meant.len() != 1 && error.to_string().contains(&typed)),
            }
        }
    }
}
