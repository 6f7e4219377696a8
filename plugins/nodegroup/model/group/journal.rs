//! What an unfinished run leaves for the next one: at most one record for each group.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use teardown::run::journal::{Facts, Journal};

use super::GroupId;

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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RecordedCommand {
    Delete,
    Remove,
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
