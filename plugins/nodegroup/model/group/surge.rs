//! The extra machines of one batch of a roll, and which old machines they replace.
//!
//! A provider does not say which machines a request has launched, and most choose the zone
//! themselves. So the new ones are told by what was there before, and the old ones chosen to suit.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{GroupState, Member};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Surge {
    /// The size before it, and the largest that was asked for.
    pub from: usize,
    pub to: usize,
    /// The members before it, with their zones.
    before: BTreeMap<String, Option<String>>,
}

impl Surge {
    /// One of no machines yet.
    pub fn new(state: &GroupState) -> Self {
        let before = state.staying().map(|member| (member.id.clone(), member.zone.clone()));
        Self { from: target(state), to: target(state), before: before.collect() }
    }

    /// How much of the size is still ours. What an autoscaler has added besides is not.
    pub fn count(&self, state: &GroupState) -> usize {
        target(state).min(self.to).saturating_sub(self.from)
    }

    pub fn zones(&self) -> usize {
        self.before.values().flatten().unique().count()
    }

    pub fn newcomers<'a>(&self, state: &'a GroupState) -> impl Iterator<Item = &'a Member> {
        state.staying().filter(|member| !self.before.contains_key(&member.id))
    }

    /// How many newcomers there will be. Each member that has gone since has had one, or lowered the size.
    pub fn expected(&self, state: &GroupState) -> usize {
        (self.count(state) + self.departed(state).len()).max(self.to - self.from)
    }

    /// Those of `newcomers` that have taken no member's place yet. The first are preferred.
    pub fn spares(&self, state: &GroupState, mut newcomers: Vec<Member>) -> Vec<Member> {
        let count = self.count(state);
        for zone in self.departed(state) {
            let heir = newcomers.iter().rposition(|member| member.zone == *zone);
            if let Some(heir) = heir.filter(|_| newcomers.len() > count) {
                newcomers.remove(heir);
            }
        }
        newcomers.truncate(count);
        newcomers
    }

    /// The zones of the members that have gone.
    fn departed(&self, state: &GroupState) -> Vec<&Option<String>> {
        let staying: HashSet<_> = state.staying().map(|member| &member.id).collect();
        self.before.iter().filter(|(id, _)| !staying.contains(id)).map(|(_, zone)| zone).collect()
    }
}

fn target(state: &GroupState) -> usize {
    state.size.map_or(0, |size| size.target)
}

/// As many machines go as were spare, so that the size is as before.
#[derive(Debug, Default)]
pub struct Pairing {
    pub replaced: Vec<Member>,
    /// New machines that no old one could make way for.
    pub misplaced: Vec<Member>,
}

/// Gives at most `most` of `old` a spare each: of its own zone, or of any unless it `needs_zone`.
pub fn pair(
    spares: &[Member],
    old: &[Member],
    most: usize,
    needs_zone: impl Fn(&Member) -> bool,
) -> Pairing {
    let mut pairing = Pairing { replaced: Vec::new(), misplaced: spares.to_vec() };
    let mut old = old.iter().collect_vec();
    for any_zone in [false, true] {
        pairing.misplaced.retain(|spare| {
            let suits = |old: &&Member| {
                let is_elsewhere =
                    spare.zone.is_some() && old.zone.is_some() && spare.zone != old.zone;
                !is_elsewhere || (any_zone && !needs_zone(old))
            };
            let place = old.iter().position(suits).filter(|_| pairing.replaced.len() < most);
            pairing.replaced.extend(place.map(|place| old.remove(place).clone()));
            place.is_none()
        });
    }
    pairing
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::Size;

    /// Each machine's zone is its first letter.
    fn members(ids: &str) -> Vec<Member> {
        let member =
            |id: &str| Member { id: id.into(), zone: Some(id[..1].into()), ..Member::default() };
        ids.split_whitespace().map(member).collect()
    }

    fn state(target: usize, ids: &str) -> GroupState {
        let size = Some(Size { target, min: 0, max: None, step: 1 });
        GroupState { size, members: members(ids), ..GroupState::default() }
    }

    fn ids(members: &[Member]) -> String {
        members.iter().map(|member| &member.id).join(" ")
    }

    #[test]
    fn what_is_spare_follows_the_size_and_the_members_that_have_gone() {
        let surge = Surge { to: 4, ..Surge::new(&state(2, "a1 b1")) };
        let spares = |state: GroupState| {
            ids(&surge.spares(&state, surge.newcomers(&state).cloned().collect()))
        };
        assert_eq!(spares(state(4, "a1 b1 a2 b2")), "a2 b2");
        assert_eq!(spares(state(3, "b1 a2 b2")), "b2", "one was terminated");
        assert_eq!(spares(state(4, "b1 a2 b2 a3")), "a2 b2", "the provider replaced one");
        assert_eq!(spares(state(6, "a1 b1 a2 b2 a3 b3")), "a2 b2", "an autoscaler added two");
        assert_eq!(spares(state(2, "a2 b2")), "");
    }

    #[test]
    fn an_old_machine_of_the_same_zone_is_preferred_to_the_first() {
        let (spares, old) = (members("c9 b9"), members("a1 a2 b1"));
        assert_eq!(ids(&pair(&spares, &old, 2, |_| false).replaced), "b1 a1");
        assert_eq!(ids(&pair(&spares, &old, 2, |old| old.id == "a1").replaced), "b1 a2");
        assert_eq!(ids(&pair(&spares, &old, 2, |_| true).misplaced), "c9");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn each_zone_loses_as_many_as_it_has_gained(spares in "[a-c]{0,6}", old in "[a-c]{0,6}", most in 1..7usize) {
            let named = |zones: &str, kind| members(&zones.char_indices().map(|(at, zone)| format!("{zone}{kind}{at}")).join(" "));
            let (spares, old) = (named(&spares, "new"), named(&old, "old"));
            let Pairing { replaced, misplaced } = pair(&spares, &old, most, |_| true);
            let going = [&replaced[..], &misplaced].concat();
            prop_assert_eq!(going.iter().counts_by(|it| &it.zone), spares.iter().counts_by(|it| &it.zone));
            prop_assert!(replaced.len() <= most && going.iter().map(|it| &it.id).all_unique());
            let is_overlooked = |spare: &Member| old.iter().any(|it| it.zone == spare.zone && !replaced.contains(it));
            prop_assert!(replaced.len() == most || !misplaced.iter().any(is_overlooked));
        }
    }
}
