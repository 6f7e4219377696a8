//! What an unfinished run leaves for the next one: at most one record for each group.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use teardown::plan::Lock;
use teardown::run::journal::{Facts, Journal};

use super::GroupId;
use super::surge::Surge;

pub const NAMESPACE: &str = "kube-system";

/// Machines by their ids, each with the name of its node if it has one.
pub type MachineNodes = BTreeMap<String, Option<String>>;

/// A provider's own facts about a group, which outlive it in the journal. Never a secret.
pub type Notes = BTreeMap<String, String>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub group: GroupId,
    #[serde(rename = "errand")]
    pub command: RecordedCommand,
    /// Those that the run was about to terminate.
    pub machines: MachineNodes,
    pub notes: Notes,
    /// When the group was made, which tells it from a later namesake.
    pub created: Option<Timestamp>,
    #[serde(rename = "casualty")]
    pub saved_setting: Option<SavedSetting>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub roll: Option<RollRecord>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RollRecord {
    /// The command, with the words that chose its machines. Only the same one finishes it.
    pub command: String,
    /// Every machine that it is to replace.
    pub old: BTreeSet<String>,
    /// The maximum that it found, once it has raised that.
    pub max: Option<usize>,
    pub surge: Option<Surge>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RecordedCommand {
    Delete,
    Remove,
    Roll,
    /// The absolute sizes behind `--by`.
    ScaleBy {
        from: usize,
        to: usize,
    },
}

/// A setting that a deletion destroys on its way, and that would be lost if the deletion then
/// failed. It goes into the journal first, and is put back from there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedSetting {
    /// For the plan: `its autoscaler`.
    pub what: String,
    /// In a form of the provider's choosing. Never a secret.
    pub setting: String,
}

impl Facts for Record {
    const PLUGIN: &str = "nodegroup";
    const VERSION: u32 = 1;
}

pub fn of(group: &GroupId) -> Journal<Record> {
    Journal::new(NAMESPACE, &group.to_string())
}

/// `target` is a group, or anything else that two runs must not work on at once.
pub fn lock(target: &str) -> Lock {
    Lock::new(Record::PLUGIN, NAMESPACE, target)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use serde_json::{Value, json};
    use teardown::object::{Object, Resource};

    use super::*;

    /// Every stored value must come back out as it went in, and under the same name.
    fn written_by_0_1_0(command: &str) -> Record {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/0.1.0");
        let json = std::fs::read(format!("{folder}/nodegroup-{command}.json")).unwrap();
        let map = Object::from_slice(Resource::of::<ConfigMap>(), &json).unwrap();
        let record: Record = Journal::facts_in(&map).unwrap();
        let stored = &map.parse::<ConfigMap>().unwrap().data.unwrap()["facts"];
        assert_eq!(json!(record), serde_json::from_str::<Value>(stored).unwrap());
        assert_eq!(of(&record.group).remove().subject.name, map.name());
        record
    }

    #[test]
    fn the_journals_of_0_1_0_open() {
        let [stack, managed, remove, scale] =
            ["delete", "delete-managed", "remove-node", "scale-by"].map(written_by_0_1_0);
        assert_eq!([stack.command, managed.command], [RecordedCommand::Delete; 2]);
        assert!(stack.saved_setting.unwrap().setting.starts_with("arn:aws:cloudformation:"));
        assert!(managed.notes["aws.auth-rows"].contains(&managed.notes["aws.role"]));
        assert_eq!(remove.command, RecordedCommand::Remove);
        assert_eq!(remove.machines["i-a467d3f6a8c34bb36"].as_deref(), Some("big-2"));
        assert_eq!(scale.command, RecordedCommand::ScaleBy { from: 3, to: 1 });
    }
}
