//! What a rerun needs to know once the add-on's pods, roles and owners have gone.

use serde::{Deserialize, Serialize};
use teardown::object::{Key, Uid};
use teardown::run::journal;

use super::Evidence;
use super::cleanup::{self, CleanupProgress};

/// Where the journal goes when the add-on's own namespace does not outlive the run.
pub const FALLBACK_NAMESPACE: &str = "kube-system";

pub type Journal = journal::Journal<Facts>;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Facts {
    #[serde(rename = "signature")]
    pub evidence: Evidence,
    /// Objects that no source names, and that only evidence led to.
    pub found: Vec<Found>,
    #[serde(with = "cleanup::grouped")]
    pub cleanups: Vec<CleanupProgress>,
    /// What this cluster is called in a part that it shares with others.
    pub own_id: Option<String>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Found {
    pub key: Key,
    pub uid: Uid,
    pub reason: String,
}

impl journal::Facts for Facts {
    const PLUGIN: &str = "uninstall";
    const VERSION: u32 = 1;
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use k8s_openapi::api::core::v1::ConfigMap;
    use proptest::prelude::*;
    use serde_json::Value;
    use teardown::object::{Object, Resource};

    use super::*;
    use crate::model::cleanup::CleanupState::{Cleaned, Failed, Pending};

    #[test]
    fn a_journal_of_0_1_0_opens_and_is_written_back_as_it_was() {
        let text = include_bytes!("../../../tests/fixtures/0.1.0/uninstall-journal.json");
        let stored = Object::from_slice(Resource::of::<ConfigMap>(), text).unwrap();

        let facts = Journal::facts_in(&stored).unwrap();

        assert!(facts.evidence.owns_group("gizmo.test"));
        assert_eq!(facts.evidence.services.iter().join(", "), "Service apps/agent");
        assert_eq!(facts.found[0].key.to_string(), "Lease apps/leader");
        assert_eq!(facts.own_id.as_deref(), Some("east"));
        let summaries = facts.cleanups.iter().map(CleanupProgress::summary).collect_vec();
        assert_eq!(summaries, ["agent: 2 of 3 nodes cleaned", "sync: 0 of 1 replica cleaned"]);
        assert_eq!(facts.cleanups[0].places["node-2"], Failed);

        let original = &stored.parse::<ConfigMap>().unwrap().data.unwrap()["facts"];
        let mut both = [serde_json::from_str(original).unwrap(), serde_json::json!(facts)];
        for facts in &mut both {
            facts["cleanups"]["groups"].as_array_mut().unwrap().sort_by_key(Value::to_string);
        }
        assert_eq!(both[0], both[1]);
    }

    proptest! {
        #![proptest_config(crate::fixtures::seeded(256))]

        #[test]
        fn every_result_survives_and_no_node_is_named_twice(
            all in prop::collection::vec(
                prop::collection::btree_map("node-[0-5]", prop::sample::select(&[Pending, Cleaned, Failed]), 0..6),
                0..4,
            ),
        ) {
            let cleanups = all.iter().cloned().map(|places| CleanupProgress { places, ..Default::default() }).collect();
            let text = serde_json::to_string(&Facts { cleanups, ..Facts::default() }).unwrap();
            let read = serde_json::from_str::<Facts>(&text).unwrap().cleanups;
            prop_assert_eq!(read.into_iter().map(|progress| progress.places).collect_vec(), all);
            prop_assert!(text.matches("node-0").count() <= 1);
        }
    }
}
