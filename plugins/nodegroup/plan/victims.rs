//! Which machines go when a group shrinks. The provider never picks them.

use std::cmp::Reverse;
use std::collections::HashSet;

use itertools::Itertools;
use teardown::error::Notice;

use crate::model::{Group, GroupState, Member, Node};

const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    AlreadyChosen,
    Dead,
    WithoutNode,
    Cordoned,
    InService,
    Protected,
}

struct Candidate<'a, Cost> {
    member: &'a Member,
    rank: Rank,
    cost: Option<Cost>,
}

/// Dead and cordoned ones first; then from the fullest zone, the one whose `cost` is least.
pub fn choose<Cost: Ord>(
    group: &Group,
    state: &GroupState,
    count: usize,
    already_chosen: impl Fn(&str) -> bool,
    cost: impl Fn(&Node) -> Cost,
) -> Vec<Member> {
    let candidates = state.staying().map(|member| {
        let node = group.node_of(&member.id);
        let spared = |node: &Node| {
            node.object.meta.annotation(SCALE_DOWN_DISABLED) == Some("true")
                || node.forbids_disruption()
        };
        let rank = match node {
            _ if already_chosen(&member.id) => Rank::AlreadyChosen,
            _ if member.protected || node.is_some_and(|node| spared(node)) => Rank::Protected,
            Some(node) if !node.is_ready() => Rank::Dead,
            None => Rank::WithoutNode,
            Some(node) if node.cordoned => Rank::Cordoned,
            Some(_) => Rank::InService,
        };
        Candidate { member, rank, cost: node.map(|node| cost(node)) }
    });
    // So that the last of each zone is its first to go.
    let candidates = candidates
        .sorted_by(|a, b| (b.rank, &b.cost, &b.member.id).cmp(&(a.rank, &a.cost, &a.member.id)));
    let mut zones = candidates.into_group_map_by(|candidate| zone(group, candidate.member));
    let picks = std::iter::from_fn(|| {
        let firsts = zones.iter().filter_map(|(name, zone)| {
            let Candidate { member, rank, cost } = zone.last()?;
            Some((rank, Reverse(zone.len()), cost, &member.id, *name))
        });
        let (.., name) = firsts.min()?;
        Some(zones.get_mut(&name)?.pop()?.member.clone())
    });
    picks.take(count).collect()
}

/// Warns where the provider would answer uneven zones by terminating a node that nobody drained.
pub fn rebalancing(group: &Group, state: &GroupState, going: &[Member]) -> Option<Notice> {
    let feature = state.rebalancing?;
    let going: HashSet<_> = going.iter().map(|member| &member.id).collect();
    let zones = state.staying().into_grouping_map_by(|member| zone(group, member));
    let sizes = zones.fold(0, |size, _, member| size + usize::from(!going.contains(&member.id)));
    let (least, most) = sizes.into_values().minmax().into_option()?;
    if most - least <= 1 {
        return None;
    }
    let uneven = format!("the zones of {} will be uneven ({most} to {least})", group.id.name);
    let why = format!("{uneven}, so {feature} may terminate other nodes without a drain");
    Some(Notice::new(why).hint(format!("take nodes from each zone alike, or turn {feature} off")))
}

pub fn zone<'a>(group: &'a Group, member: &'a Member) -> Option<&'a str> {
    group.node_of(&member.id).and_then(|node| node.zone()).or(member.zone.as_deref())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{Draft, node};
    use crate::model::GroupId;

    /// Each machine's zone is its first letter, and its cost its number.
    fn group(names: &[&str], edit: impl Fn(&str, Draft) -> Option<Draft>) -> (Group, GroupState) {
        let nodes = names.iter().map(|name| (name, node(name).spec(json!({"providerID": name}))));
        let drafts = nodes.filter_map(|(name, node)| edit(name, node));
        let mut group = Group::new(GroupId::new("eks", "old"));
        drafts.for_each(|draft| group.add_node(Node::of(&draft.object()).unwrap().into()));
        let zone = |id: &str| Some(id[..1].into());
        let member = |id: &&str| Member { id: id.to_string(), zone: zone(id), ..Member::default() };
        let (members, rebalancing) = (names.iter().map(member).collect(), Some("AZRebalance"));
        (group, GroupState { members, rebalancing, ..GroupState::default() })
    }

    fn chosen((group, state): &(Group, GroupState), count: usize) -> Vec<String> {
        let victims = choose(group, state, count, |_| false, |node| node.name()[1..].to_owned());
        victims.into_iter().map(|member| member.id).collect()
    }

    #[test]
    fn the_dead_and_the_cordoned_go_first_and_the_protected_last() {
        let mixed = group(&["a1", "a2", "a3", "a4", "a5"], |name, node| match name {
            "a1" => Some(node.annotation(SCALE_DOWN_DISABLED, "true")),
            "a3" => Some(node.spec(json!({"unschedulable": true}))),
            "a4" => None,
            "a5" => Some(node.ready("Unknown")),
            _ => Some(node),
        });
        assert_eq!(chosen(&mixed, 9), ["a5", "a4", "a3", "a2", "a1"]);
    }

    #[test]
    fn zones_stay_even_although_one_is_cheaper() {
        let zoned = group(&["a1", "a2", "a3", "b7", "b8", "b9"], |_, node| Some(node));
        assert_eq!(chosen(&zoned, 3), ["a1", "b7", "a2"]);
        let warns =
            |going: usize| rebalancing(&zoned.0, &zoned.1, &zoned.1.members[..going]).is_some();
        assert_eq!([1, 2].map(warns), [false, true]);
    }
}
