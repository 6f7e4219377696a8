//! What a rerun needs to know once the add-on's pods, roles and owners have gone.

use serde::{Deserialize, Serialize};
use teardown::object::Uid;

use crate::model::{Key, Signature};
use crate::node_cleanup::{Progress, ledger};

/// Where the journal goes when the add-on's own namespace does not outlive the run.
pub const REFUGE: &str = "kube-system";

pub type Journal = teardown::run::journal::Journal<Facts>;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Facts {
    pub signature: Signature,
    /// Objects that no source names, and that only evidence led to.
    pub found: Vec<Found>,
    #[serde(with = "ledger")]
    pub cleanups: Vec<Progress>,
    /// What this cluster is called in a part that it shares with others.
    pub own_id: Option<String>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Found {
    pub key: Key,
    pub uid: Uid,
    pub reason: String,
}

impl teardown::run::journal::Facts for Facts {
    const PLUGIN: &str = "uninstall";
    const VERSION: u32 = 1;
}
