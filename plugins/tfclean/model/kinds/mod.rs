//! The kinds of training workload. Each has its own meaning of "finished", and its own labels.

pub mod experiment;
pub mod gang;
mod jobset;
mod kubeflow;
pub mod rayjob;
#[cfg(test)]
mod tests;
mod trainjob;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use teardown::conditions::Conditions;
use teardown::object::{Labels, Malformed, Meta, Object};

pub use self::experiment::{EXPERIMENT, TRIAL};
pub use self::kubeflow::is_evaluator;

pub static KINDS: &[&JobKind] = &[
    &kubeflow::kind("TFJob", &[]),
    &kubeflow::kind("PyTorchJob", &[]),
    &kubeflow::kind("XGBoostJob", &[]),
    &kubeflow::kind("PaddleJob", &[]),
    &kubeflow::kind("JAXJob", &[]),
    &kubeflow::kind("MPIJob", &["Job"]),
    &trainjob::TRAIN_JOB,
    &jobset::JOB_SET,
    &rayjob::RAY_JOB,
    &EXPERIMENT,
    &TRIAL,
];

pub struct JobKind {
    pub group: &'static str,
    pub name: &'static str,
    /// The kinds that stand between it and its pods.
    pub through: &'static [&'static str],
    state: fn(&Object) -> Result<JobState, Malformed>,
    /// What these labels name as their maker, if they are this kind's operator's.
    maker: for<'a> fn(&JobKind, &'a Labels) -> Option<Maker<'a>>,
}

/// The object for which an operator made a pod or a Service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Maker<'a> {
    pub group: &'static str,
    pub kind: &'static str,
    pub name: &'a str,
}

impl JobKind {
    pub fn of(group: &str, name: &str) -> Option<&'static Self> {
        KINDS.iter().copied().find(|kind| kind.group == group && kind.name == name)
    }

    fn named<'a>(&self, name: &'a str) -> Maker<'a> {
        Maker { group: self.group, kind: self.name, name }
    }

    /// A status that cannot be read is not a finished one, and must not stop the rest.
    pub fn state(&self, job: &Object) -> JobState {
        let mut state = (self.state)(job).unwrap_or(Phase::Unreadable.into());
        if state.phase == Phase::Suspended && is_kueues(&job.meta) {
            state.phase = Phase::Queued;
        }
        state
    }
}

fn is_kueues(meta: &Meta) -> bool {
    meta.label("kueue.x-k8s.io/queue-name").is_some()
}

/// There are several where the labels do not give the kind.
pub fn makers(labels: &Labels) -> Vec<Maker<'_>> {
    KINDS.iter().filter_map(|kind| (kind.maker)(kind, labels)).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Pending,
    Queued,
    Suspended,
    Running,
    Restarting,
    Succeeded,
    Failed,
    Unreadable,
}

impl Phase {
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }

    pub fn name(self) -> String {
        format!("{self:?}")
    }

    /// Completes "it …".
    pub fn predicate(self) -> String {
        let verb = if self.is_finished() { "has" } else { "is" };
        format!("{verb} {}", self.name().to_lowercase())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JobState {
    pub phase: Phase,
    /// None for a finished job too, if it does not say when.
    pub finished: Option<Timestamp>,
    /// How long after the finish its operator should delete it.
    pub ttl: Option<Duration>,
}

impl From<Phase> for JobState {
    fn from(phase: Phase) -> Self {
        Self { phase, finished: None, ttl: None }
    }
}

impl JobState {
    /// The first of `meanings` whose condition is true, with that condition's time if it is an end.
    fn from_conditions(conditions: &Conditions, meanings: &[(&str, Phase)]) -> Option<Self> {
        meanings.iter().find_map(|&(r#type, phase)| {
            let since = conditions.holding(r#type)?.last_transition_time;
            Some(Self::from(phase).finished_at(since))
        })
    }

    /// A job that is told to suspend is waiting to run, whatever its status still says.
    fn unless_suspended(self, suspend: Option<bool>) -> Self {
        if suspend == Some(true) { Phase::Suspended.into() } else { self }
    }

    /// Prefers the time that the job itself states.
    fn finished_at(self, stated: Option<Timestamp>) -> Self {
        if self.phase.is_finished() {
            Self { finished: stated.or(self.finished), ..self }
        } else {
            self
        }
    }

    fn with_ttl(self, seconds: Option<i64>) -> Self {
        let seconds = seconds.and_then(|seconds| seconds.try_into().ok());
        Self { ttl: seconds.map(Duration::from_secs), ..self }
    }
}

/// An object of one of the [`KINDS`].
pub struct Job {
    pub object: Arc<Object>,
    pub kind: &'static JobKind,
    pub state: JobState,
}

impl Job {
    pub fn is(&self, kind: &JobKind) -> bool {
        self.kind.name == kind.name
    }

    pub fn is_finished(&self) -> bool {
        self.state.phase.is_finished()
    }

    pub fn has_failed(&self) -> bool {
        self.state.phase == Phase::Failed
    }

    /// The kinds that stand between it and its pods.
    pub fn through(&self) -> impl Iterator<Item = Cow<'static, str>> {
        let run = if self.is(&TRIAL) { experiment::kind_run_by(&self.object) } else { None };
        self.kind.through.iter().copied().map(Cow::from).chain(run.map(Cow::from))
    }

    /// `TFJob mnist has succeeded`.
    pub fn statement(&self) -> String {
        format!("{} {} {}", self.kind.name, self.object.name(), self.state.phase.predicate())
    }
}
