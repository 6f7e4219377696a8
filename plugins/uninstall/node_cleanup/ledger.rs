//! The cleanups as the journal holds them: each node's name once, as a ConfigMap has only 1 MiB.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Place, Progress};

#[derive(Deserialize, Serialize)]
struct Ledger {
    components: Vec<Progress>,
    groups: Vec<Group>,
}

/// Places that have fared alike.
#[derive(Deserialize, Serialize)]
struct Group {
    /// One for each component. None if that did not run there.
    states: Vec<Option<Place>>,
    places: Vec<String>,
}

pub fn serialize<S: Serializer>(cleanups: &[Progress], to: S) -> Result<S::Ok, S::Error> {
    let places: BTreeSet<_> = cleanups.iter().flat_map(|it| it.places.keys().cloned()).collect();
    let states = |place: &String| cleanups.iter().map(|it| it.places.get(place).copied()).collect();
    let groups = places.into_iter().into_group_map_by(states);
    let groups = groups.into_iter().map(|(states, places)| Group { states, places }).collect();
    Ledger { components: cleanups.to_vec(), groups }.serialize(to)
}

pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Progress>, D::Error> {
    let Ledger { mut components, groups } = Ledger::deserialize(from)?;
    for Group { states, places } in groups {
        for (component, state) in components.iter_mut().zip(states) {
            component.places.extend(places.iter().cloned().cartesian_product(state));
        }
    }
    Ok(components)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::journal::Facts;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_result_survives_and_no_node_is_named_twice(
            all in prop::collection::vec(
                prop::collection::btree_map("node-[0-5]", prop::sample::select(&[Place::Pending, Place::Cleaned, Place::Failed]), 0..6),
                0..4,
            ),
        ) {
            let cleanups = all.iter().map(|it| Progress { places: it.clone(), ..Progress::default() }).collect();
            let text = serde_json::to_string(&Facts { cleanups, ..Facts::default() }).unwrap();
            let read = serde_json::from_str::<Facts>(&text).unwrap().cleanups;
            prop_assert_eq!(read.into_iter().map(|it| it.places).collect_vec(), all);
            prop_assert!(text.matches("node-0").count() <= 1);
        }
    }
}
