//! What is kept of a Deployment, a ReplicaSet, a ReplicationController, a StatefulSet or a Job.

use jiff::SignedDuration;
use k8s_openapi::api::apps::v1::{Deployment, DeploymentStrategy, ReplicaSet};
use k8s_openapi::api::batch::v1::Job;
use serde::Deserialize;
use teardown::object::status::Conditioned;
use teardown::object::{Malformed, Object, Owner};

use super::Amount;

#[derive(Default)]
pub struct Controller {
    /// None for a Job.
    pub replicas: Option<usize>,
    /// The node that its template names, past the scheduler.
    pub pinned_to: Option<String>,
    pub owner: Option<Owner>,
    /// A ReplicaSet stands for one revision of its owner, which may have others.
    pub is_revision: bool,
    /// What the server said when it last failed to make a pod.
    pub refusal: Option<String>,
    /// Only for a Deployment that rolls, and is not paused.
    pub rollout: Option<Rollout>,
}

#[derive(Clone, Copy)]
pub struct Rollout {
    /// How many extra pods it may run.
    pub max_surge: usize,
    /// How many pods its own rollouts may stop early, and whether that is all of them.
    pub max_unavailable: usize,
    pub may_stop_all: bool,
    pub min_ready: SignedDuration,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Option<usize>,
    template: Option<Box<Template>>,
    node_name: Option<String>,
    paused: bool,
    min_ready_seconds: i64,
    strategy: DeploymentStrategy,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template {
    spec: Spec,
}

impl Controller {
    pub fn of(object: &Object) -> Result<Self, Malformed> {
        let owner = object.meta.owner().cloned();
        if object.is::<Job>() {
            return Ok(Self { owner, ..Self::default() });
        }
        let (spec, Conditioned { conditions }) = object.spec_and_status::<Spec, _>()?;
        let replicas = spec.replicas.unwrap_or(1);
        let rolling =
            spec.strategy.rolling_update.filter(|_| object.is::<Deployment>() && !spec.paused);
        let rollout = rolling.and_then(|rolling| {
            let max_unavailable = Amount::of(rolling.max_unavailable?)?.of_rounding_down(replicas);
            Some(Rollout {
                max_surge: Amount::of(rolling.max_surge?)?.of_rounding_up(replicas),
                max_unavailable,
                may_stop_all: max_unavailable >= replicas,
                min_ready: SignedDuration::from_secs(spec.min_ready_seconds),
            })
        });
        Ok(Self {
            replicas: Some(replicas),
            pinned_to: spec.template.and_then(|template| template.spec.node_name),
            owner,
            is_revision: object.is::<ReplicaSet>(),
            refusal: conditions.holding("ReplicaFailure").map(|failure| failure.message.clone()),
            rollout,
        })
    }

    /// The Deployment, or whatever else it is a revision of.
    pub fn revision_of(&self) -> Option<&Owner> {
        self.owner.as_ref().filter(|_| self.is_revision)
    }
}
