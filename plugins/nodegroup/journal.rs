//! What an unfinished run leaves for the next one: at most one record for each group.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::Expression;
use serde::{Deserialize, Serialize};
use teardown::cluster::{Cluster, Query};
use teardown::run::journal::{self, Facts, Journal};

use crate::groups::GroupId;
use crate::providers::{Notes, SavedSetting};

const NAMESPACE: &str = "kube-system";

/// Machines by their ids, each with the name of its node if it has one.
pub type MachineNodes = BTreeMap<String, Option<String>>;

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

impl Facts for Record {
    const PLUGIN: &str = "nodegroup";
    const VERSION: u32 = 1;
}

pub fn of(group: &GroupId) -> Journal<Record> {
    Journal::new(NAMESPACE, &group.to_string())
}

/// A user who may not read journals has written none.
pub async fn read_all(cluster: &Cluster) -> Result<Vec<Record>> {
    let ours = Expression::Equal(journal::LABEL.into(), Record::PLUGIN.into());
    match cluster.list(&Query::of::<ConfigMap>(Some(NAMESPACE)).labels(ours)).await {
        Err(error) if error.is_forbidden() => Ok(Vec::new()),
        found => {
            let found = found.context("cannot look for the journals of unfinished runs")?;
            found.iter().map(|object| Journal::facts_in(object)).collect()
        }
    }
}
