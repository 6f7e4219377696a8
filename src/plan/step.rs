//! One node of a plan: what the user is told, and the action behind it.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use crate::object::{self, Object, Resource, Uid, Usage};
use crate::run::Action;
use crate::run::actions::Nothing;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StepId(pub(crate) usize);

/// The `action` of a step, and its past tense for the report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(into = "&str")]
pub struct Verb(pub &'static str, pub &'static str);

impl Verb {
    pub const DELETE: Self = Self("delete", "deleted");
    pub const PATCH: Self = Self("patch", "patched");
    pub const CREATE: Self = Self("create", "created");
    /// Changes nothing, so it needs no confirmation.
    pub const WAIT: Self = Self("wait", "awaited");
    /// Changes nothing, so it needs no confirmation.
    pub const CHECK: Self = Self("check", "checked");

    pub const WRITE_JOURNAL: Self = Self("record", "recorded");
    pub const REMOVE_JOURNAL: Self = Self("forget", "removed");

    /// Whether it is worth a line when it is done. Our own bookkeeping is not.
    pub fn is_news(self) -> bool {
        self.changes_something() && self != Self::WRITE_JOURNAL && self != Self::REMOVE_JOURNAL
    }

    pub fn changes_something(self) -> bool {
        self != Self::WAIT && self != Self::CHECK
    }
}

impl From<Verb> for &str {
    fn from(verb: Verb) -> Self {
        verb.0
    }
}

/// What a step acts on: an object, or something outside the cluster such as a node group.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Subject {
    pub api_version: String,
    pub kind: String,
    #[serde(serialize_with = "empty_if_none")]
    pub namespace: Option<String>,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<Uid>,
}

fn empty_if_none<S: serde::Serializer>(
    text: &Option<String>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(text.as_deref().unwrap_or_default())
}

impl Subject {
    /// Something that is no Kubernetes object.
    pub fn new(kind: &str, name: impl Into<String>) -> Self {
        Self { kind: kind.into(), name: name.into(), ..Self::default() }
    }

    /// An object that may not exist yet.
    pub fn named(resource: &Resource, namespace: Option<&str>, name: &str) -> Self {
        let api_version = resource.api_version().into();
        Self {
            api_version,
            namespace: namespace.map(Into::into),
            ..Self::new(&resource.kind, name)
        }
    }
}

impl From<&Object> for Subject {
    fn from(object: &Object) -> Self {
        Self {
            uid: Some(object.uid().clone()),
            ..Self::named(&object.resource, object.namespace(), object.name())
        }
    }
}

impl From<&Arc<Object>> for Subject {
    fn from(object: &Arc<Object>) -> Self {
        object.as_ref().into()
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&object::describe(&self.kind, self.namespace.as_deref(), &self.name))
    }
}

/// What starts a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// All of its predecessors are done.
    OnSuccess,
    /// They have ended in any way, even by a timeout or a signal.
    Always,
    /// They have ended, and one of them is not done.
    OnFailure,
    /// This rule will probably issue it. The executor only shows it and checks its rights.
    ByRule(StepId),
}

#[derive(Clone)]
pub struct Step {
    pub verb: Verb,
    pub subject: Subject,
    pub reason: String,
    pub action: Arc<dyn Action>,
    pub after: Vec<StepId>,
    pub start: Start,
    /// What the step belongs to, such as one training job. An item is kept or spared as a whole.
    pub item: Option<Arc<str>>,
    /// Without the rights for it, the step is left out with this as the consequence, and the rest goes on.
    pub optional: Option<String>,
    pub frees: Usage,
    /// Only joins other steps; users never see it.
    pub hidden: bool,
}

impl Step {
    /// The verb and the subject identify a step, so no two steps of a run should share both.
    pub fn new(
        verb: Verb,
        subject: impl Into<Subject>,
        reason: impl Into<String>,
        action: impl Action + 'static,
    ) -> Self {
        Self {
            verb,
            subject: subject.into(),
            reason: reason.into(),
            action: Arc::new(action),
            after: Vec::new(),
            start: Start::OnSuccess,
            item: None,
            optional: None,
            frees: Usage::default(),
            hidden: false,
        }
    }

    pub(super) fn hidden() -> Self {
        Self { hidden: true, ..Self::new(Verb::WAIT, Subject::default(), "", Nothing) }
    }

    pub fn after(mut self, steps: impl IntoIterator<Item = StepId>) -> Self {
        self.after.extend(steps);
        self
    }

    pub fn start(self, start: Start) -> Self {
        Self { start, ..self }
    }

    pub fn item(self, item: impl Into<Arc<str>>) -> Self {
        Self { item: Some(item.into()), ..self }
    }

    pub fn optional(self, consequence: impl Into<String>) -> Self {
        Self { optional: Some(consequence.into()), ..self }
    }

    pub fn frees(self, frees: Usage) -> Self {
        Self { frees, ..self }
    }

    pub fn is_forecast(&self) -> bool {
        matches!(self.start, Start::ByRule(_))
    }
}

/// `delete Pod ml/worker-0`.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb.0, self.subject)
    }
}
