//! A workload whose hosts need cleaning, and how far that has got.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use teardown::object::{Key, Meta, Uid};
use teardown::text;

use super::recipes::Component;

/// The only label of a helper and its pods, so that no other selector matches. Its value is the
/// original's UID.
pub const HELPER_LABEL: &str = "teardown/helper";

/// The name that Submariner's operator gives its own helpers.
pub fn helper_of(workload: &Key) -> Key {
    Key { name: format!("{}-uninstall", workload.name), ..workload.clone() }
}

/// The UID of the workload that we made this helper for. None if we did not make it.
pub fn original_of(helper: &Meta) -> Option<&str> {
    helper.label(HELPER_LABEL)
}

pub struct CleanupTarget {
    pub workload: Key,
    /// None for one that only the journal knows; its helper has the rest.
    pub how: Option<Component>,
    /// Named on the command line, so that its absence is a mistake.
    pub is_explicit: bool,
}

/// One component's entry in the journal.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CleanupProgress {
    pub workload: Key,
    pub uid: Uid,
    /// Whether the places are nodes, or else a Deployment's replicas.
    pub per_node: bool,
    /// The journal holds these for all components together, [`grouped`].
    #[serde(skip)]
    pub places: BTreeMap<String, CleanupState>,
    pub done: bool,
    /// This run has started on it.
    #[serde(skip)]
    pub begun: bool,
}

impl CleanupProgress {
    pub fn new(workload: Key, uid: Uid, per_node: bool, places: Vec<String>) -> Self {
        let places = places.into_iter().map(|place| (place, CleanupState::Pending)).collect();
        Self { workload, uid, per_node, places, done: false, begun: false }
    }

    /// The places that have not been cleaned.
    pub fn left(&self) -> impl Iterator<Item = &String> {
        let left = self.places.iter().filter(|(_, state)| **state != CleanupState::Cleaned);
        left.map(|(place, _)| place)
    }

    /// `agent: 3 of 5 nodes cleaned`.
    pub fn summary(&self) -> String {
        let cleaned = self.places.len() - self.left().count();
        let all = text::count(self.places.len(), if self.per_node { "node" } else { "replica" });
        format!("{}: {cleaned} of {all} cleaned", self.workload.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum CleanupState {
    Pending,
    Cleaned,
    Failed,
    Skipped,
}

/// The cleanups as the journal holds them: each node's name once, as a ConfigMap has only 1 MiB.
pub mod grouped {
    use std::collections::BTreeSet;

    use itertools::Itertools;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{CleanupProgress, CleanupState};

    #[derive(Deserialize, Serialize)]
    struct Stored {
        components: Vec<CleanupProgress>,
        groups: Vec<Group>,
    }

    /// Places that have fared alike.
    #[derive(Deserialize, Serialize)]
    struct Group {
        /// One for each component. None if that did not run there.
        states: Vec<Option<CleanupState>>,
        places: Vec<String>,
    }

    pub fn serialize<S: Serializer>(all: &[CleanupProgress], to: S) -> Result<S::Ok, S::Error> {
        let places: BTreeSet<_> = all.iter().flat_map(|progress| progress.places.keys()).collect();
        let groups = places.into_iter().cloned().into_group_map_by(|place| {
            all.iter().map(|progress| progress.places.get(place).copied()).collect()
        });
        let groups = groups.into_iter().map(|(states, places)| Group { states, places }).collect();
        Stored { components: all.to_vec(), groups }.serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Vec<CleanupProgress>, D::Error> {
        let Stored { mut components, groups } = Stored::deserialize(from)?;
        for Group { states, places } in groups {
            for (component, state) in components.iter_mut().zip(states) {
                component.places.extend(places.iter().cloned().cartesian_product(state));
            }
        }
        Ok(components)
    }
}
