//! Status conditions, as Kubernetes and its operators keep them.

mod suggestion;
#[cfg(test)]
mod tests;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::suggestion::SuggestionStatus;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Truth {
    True,
    False,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: Truth,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_update_time: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Timestamp>,
}

/// Why and when a condition is set.
#[derive(Clone, Copy, Debug)]
pub struct Cause<'a> {
    pub reason: &'a str,
    pub message: &'a str,
    pub at: Timestamp,
}

/// In the order in which they last changed. Printer columns show the last one as the state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(from = "Option<Vec<Condition>>")]
pub struct Conditions(Vec<Condition>);

/// Go writes an empty list as null.
impl From<Option<Vec<Condition>>> for Conditions {
    fn from(conditions: Option<Vec<Condition>>) -> Self {
        Self(conditions.unwrap_or_default())
    }
}

impl Conditions {
    pub fn get(&self, r#type: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == r#type)
    }

    /// The condition, if it is true.
    pub fn holding(&self, r#type: &str) -> Option<&Condition> {
        self.get(r#type).filter(|condition| condition.status == Truth::True)
    }

    pub fn has(&self, r#type: &str) -> bool {
        self.holding(r#type).is_some()
    }

    pub fn remove(&mut self, r#type: &str) {
        self.0.retain(|condition| condition.r#type != r#type);
    }

    /// A new status or reason moves the condition to the end; a new message alone changes nothing.
    /// The transition time changes only with the status.
    pub fn set(&mut self, r#type: &str, status: Truth, cause: Cause) {
        // The API's times have whole seconds.
        let now = Timestamp::from_second(cause.at.as_second()).ok();
        let last_transition_time = match self.get(r#type).filter(|old| old.status == status) {
            Some(old) if old.reason == cause.reason => return,
            Some(old) => old.last_transition_time,
            None => now,
        };
        self.remove(r#type);
        self.0.push(Condition {
            r#type: r#type.into(),
            status,
            reason: cause.reason.into(),
            message: cause.message.into(),
            last_update_time: now,
            last_transition_time,
        });
    }
}
