//! What names a group.

use std::fmt;

use serde::{Deserialize, Serialize};
use teardown::kubectl::Kubectl;
use teardown::plan::Subject;

use crate::model::hint;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GroupId {
    pub name: String,
    pub provider: String,
}

impl GroupId {
    pub fn new(provider: &str, name: &str) -> Self {
        Self { name: name.into(), provider: provider.into() }
    }

    /// Whether the user means this group, by its plain or its qualified name.
    pub fn answers_to(&self, typed: &str) -> bool {
        typed == self.name || typed.split_once('/') == Some((&self.provider, &self.name))
    }

    pub fn subject(&self) -> Subject {
        // The UID is what tells the steps of two providers' namesakes apart.
        let uid = Some(self.to_string().as_str().into());
        Subject { uid, ..Subject::new("NodeGroup", &self.name) }
    }

    pub fn undo_command(&self) -> Kubectl {
        hint::nodegroup(["drain", &self.to_string(), "--undo"])
    }

    /// The way out where an unfinished run stands in the way.
    pub fn finish_or_undo(&self) -> String {
        format!("finish that run, or revert it: {}", self.undo_command())
    }
}

/// The qualified name: `eks/workers`.
impl fmt::Display for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.provider, self.name)
    }
}
