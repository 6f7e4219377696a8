//! Katib's Experiments, and the Trials that they run.

use jiff::Timestamp;
use serde::Deserialize;
use teardown::conditions::Conditions;
use teardown::object::{Malformed, Object};

use super::{JobKind, JobState, Phase};

pub const EXPERIMENT: JobKind = JobKind {
    group: "kubeflow.org",
    name: "Experiment",
    through: &["Trial", "Job", SUGGESTION, "Deployment", "ReplicaSet"],
    state: |experiment| Ok(Experiment::of(experiment)?.state()),
    // Its suggestion pod. A Suggestion has its Experiment's name.
    maker: |kind, labels| Some(kind.named(labels.get("katib.kubeflow.org/suggestion")?)),
};

pub const TRIAL: JobKind =
    JobKind { name: "Trial", through: &["Job"], state: of_trial, maker: |_, _| None, ..EXPERIMENT };

pub const SUGGESTION: &str = "Suggestion";
/// The name of Katib's Deployment.
pub const CONTROLLER: &str = "katib-controller";

pub struct Experiment {
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    algorithm: Algorithm,
    max_trial_count: Option<i64>,
    resume_policy: ResumePolicy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Algorithm {
    algorithm_name: String,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
pub enum ResumePolicy {
    LongRunning,
    FromVolume,
    #[default]
    #[serde(other)]
    Never,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Conditions,
    completion_time: Option<Timestamp>,
    trials: i64,
    trials_running: usize,
}

impl Experiment {
    pub fn of(experiment: &Object) -> Result<Self, Malformed> {
        experiment.spec_and_status().map(|(spec, status)| Self { spec, status })
    }

    pub fn resume_policy(&self) -> ResumePolicy {
        self.spec.resume_policy
    }

    /// By Katib's count. Its count of pending ones is not kept up once the Experiment has ended.
    pub fn running_trials(&self) -> usize {
        self.status.trials_running
    }

    /// Raising `maxTrialCount` would make it go on.
    pub fn is_resumable(&self) -> bool {
        let succeeded = self.status.conditions.holding("Succeeded");
        self.spec.resume_policy != ResumePolicy::Never
            && succeeded.is_some_and(|condition| condition.reason == "ExperimentMaxTrialsReached")
    }

    /// Some algorithms keep state in their pod's memory, and a new pod rejects the earlier trials.
    pub fn loss_on_release(&self) -> Option<String> {
        let algorithm = self.spec.algorithm.algorithm_name.as_str();
        match algorithm {
            _ if self.spec.resume_policy == ResumePolicy::FromVolume => None,
            "random" | "tpe" | "bayesianoptimization" => None,
            "grid" | "multivariate-tpe" | "cmaes" | "sobol" => {
                Some(format!("algorithm {algorithm} loses the ability to resume for good"))
            }
            _ => Some(format!("algorithm {algorithm} may lose the ability to resume for good")),
        }
    }

    fn state(&self) -> JobState {
        let Self { spec, status } = self;
        // Katib has yet to notice that more trials are wanted.
        if self.is_resumable() && spec.max_trial_count.is_some_and(|most| most > status.trials) {
            return Phase::Restarting.into();
        }
        // Restarting is never cleared, so it comes last.
        let meanings = [
            ("Failed", Phase::Failed),
            ("Succeeded", Phase::Succeeded),
            ("Running", Phase::Running),
            ("Restarting", Phase::Restarting),
        ];
        let state = JobState::from_conditions(&status.conditions, &meanings);
        let state = state.unwrap_or(Phase::Pending.into());
        // The completion time may be missing, or be that of the run before a resume.
        state.finished_at(status.completion_time.max(state.finished))
    }
}

fn of_trial(trial: &Object) -> Result<JobState, Malformed> {
    let status: Status = trial.status()?;
    let meanings = [
        ("Failed", Phase::Failed),
        ("Killed", Phase::Failed),
        ("MetricsUnavailable", Phase::Failed),
        ("Succeeded", Phase::Succeeded),
        ("EarlyStopped", Phase::Succeeded),
        ("Running", Phase::Running),
    ];
    let state = JobState::from_conditions(&status.conditions, &meanings);
    Ok(state.unwrap_or(Phase::Pending.into()).finished_at(status.completion_time))
}

/// The kind of job that a Trial runs. Its Experiment need not say: a ConfigMap may hold the template.
pub(super) fn kind_run_by(trial: &Object) -> Option<String> {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Spec {
        run_spec: Option<RunSpec>,
    }
    #[derive(Deserialize)]
    struct RunSpec {
        kind: String,
    }
    Some(trial.spec::<Spec>().ok()?.run_spec?.kind)
}
