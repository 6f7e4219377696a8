//! One node of a plan: what the user is told, and the action behind it.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::Lock;
use crate::cluster::Right;
use crate::object::{self, Key, Object, Resource, Uid, Usage};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StepId(pub(crate) usize);

/// What the user is told that a step does, and its past tense. Its [`Effect`] says what it may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(into = "&str")]
pub struct Verb(pub &'static str, pub &'static str);

impl Verb {
    pub const DELETE: Self = Self("delete", "deleted");
    pub const PATCH: Self = Self("patch", "patched");
    pub const CREATE: Self = Self("create", "created");
    pub const WAIT: Self = Self("wait", "awaited");
    pub const CHECK: Self = Self("check", "checked");

    pub const WRITE_JOURNAL: Self = Self("record", "recorded");
    pub const REMOVE_JOURNAL: Self = Self("forget", "removed");

    /// Whether it is worth a line when it is done. Our own bookkeeping is not.
    pub fn is_news(self) -> bool {
        ![Self::WAIT, Self::CHECK, Self::WRITE_JOURNAL, Self::REMOVE_JOURNAL].contains(&self)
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

    pub fn key(&self) -> Key {
        let group = self.api_version.split_once('/').map_or("", |(group, _)| group);
        Key::new(group, &self.kind, self.namespace.as_deref(), &self.name)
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

/// What a step may do to the world. The executor gives it a cluster that allows no more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It looks or waits. A dry run leaves it out.
    Reads,
    /// It writes to an API server. A dry run sends each write as a dry run.
    Writes,
    /// It writes to something that has no dry run, such as a cloud. A dry run leaves it out, and says so.
    WritesElsewhere,
    /// It reads, and issues further steps. A dry run tries the steps that the plan forecasts instead.
    Issues,
}

/// What a plan knows of an action. How to perform one is the executor's business.
pub trait Describe {
    fn effect(&self) -> Effect;
    fn rights(&self) -> Vec<Right>;
    fn takes(&self) -> &[Arc<Object>];
}

#[derive(Clone)]
pub enum Work<A> {
    Action(A),
    /// It only joins other steps, and users never see it.
    Join,
    /// It must not run, and the report says why.
    Spare(&'static str),
}

/// Asked when a step's turn comes.
#[derive(Clone)]
pub struct Precondition {
    pub holds: Arc<dyn Fn() -> bool + Send + Sync>,
    /// Why the step is spared if it does not.
    pub otherwise: &'static str,
}

#[derive(Clone)]
pub struct Step<A> {
    pub verb: Verb,
    pub subject: Subject,
    pub reason: String,
    pub work: Work<A>,
    pub after: Vec<StepId>,
    pub start: Start,
    /// What the step belongs to, such as one training job. An item is kept or spared as a whole.
    pub item: Option<Arc<str>>,
    /// Without the rights for it, the step is left out with this as the consequence, and the rest goes on.
    pub optional: Option<String>,
    pub frees: Usage,
    pub precondition: Option<Precondition>,
    /// It makes sense only once earlier steps have really happened, so a dry run leaves it out.
    pub needs_real_run: bool,
    pub lock: Option<Box<Lock>>,
}

impl<A: Describe> Step<A> {
    pub fn effect(&self) -> Effect {
        self.action().map_or(Effect::Reads, A::effect)
    }

    /// Only such a step needs confirmation.
    pub fn changes_something(&self) -> bool {
        self.effect() != Effect::Reads
    }

    /// What goes along with its subject.
    pub fn takes(&self) -> &[Arc<Object>] {
        self.action().map_or(&[], A::takes)
    }

    pub(super) fn rights(&self) -> Vec<Right> {
        self.action().map(A::rights).unwrap_or_default()
    }
}

impl<A> Step<A> {
    pub(crate) fn doing(verb: Verb, subject: Subject, reason: String, work: Work<A>) -> Self {
        Self {
            verb,
            subject,
            reason,
            work,
            after: Vec::new(),
            start: Start::OnSuccess,
            item: None,
            optional: None,
            frees: Usage::default(),
            precondition: None,
            needs_real_run: false,
            lock: None,
        }
    }

    pub(super) fn join() -> Self {
        Self::doing(Verb::WAIT, Subject::default(), String::new(), Work::Join)
    }

    pub fn action(&self) -> Option<&A> {
        match &self.work {
            Work::Action(action) => Some(action),
            Work::Join | Work::Spare(_) => None,
        }
    }

    pub fn is_hidden(&self) -> bool {
        matches!(self.work, Work::Join)
    }

    /// A dry run takes it to hold.
    pub fn only_if(
        self,
        holds: impl Fn() -> bool + Send + Sync + 'static,
        otherwise: &'static str,
    ) -> Self {
        Self { precondition: Some(Precondition { holds: Arc::new(holds), otherwise }), ..self }
    }

    pub fn needing_real_run(self) -> Self {
        Self { needs_real_run: true, ..self }
    }

    /// The run takes `lock` if this step is part of it.
    pub fn under(self, lock: Lock) -> Self {
        Self { lock: Some(lock.into()), ..self }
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
impl<A> fmt::Display for Step<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb.0, self.subject)
    }
}
