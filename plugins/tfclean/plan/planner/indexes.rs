//! The checks before a write that ask about other objects than the one written.

use std::sync::Arc;

use teardown::object::{Object, Uid};

use crate::actions::{Index, Recheck};
use crate::model::TrainingInventory;
use crate::model::kinds::TRIAL;
use crate::model::kinds::rayjob::{self, ClusterName, RAY_JOB};

/// All steps share them. Each is None if its kind was not listed.
pub struct Indexes {
    trials: Option<Arc<Index<Uid>>>,
    borrowers: Option<Arc<Index<ClusterName>>>,
}

impl Indexes {
    pub(super) fn new(inventory: &TrainingInventory) -> Self {
        let by_cluster = |query| Index::new(query, |job| Vec::from_iter(rayjob::borrowed(job)));
        Self {
            trials: inventory.query(TRIAL.group, TRIAL.name).map(Index::by_owner),
            borrowers: inventory.query(RAY_JOB.group, RAY_JOB.name).map(by_cluster),
        }
    }

    pub(super) fn no_borrower(&self, cluster: &Arc<Object>) -> Option<Recheck> {
        let (name, cluster) = (ClusterName::of(cluster), cluster.clone());
        Some(self.borrowers.as_ref()?.recheck(vec![name], move |job| {
            let needs_it = !RAY_JOB.state(job).phase.is_finished();
            needs_it.then(|| format!("{job} has selected {cluster} since the plan"))
        }))
    }

    pub fn no_unfinished_trial(&self, experiment: &Object) -> Option<Recheck> {
        Some(self.trials.as_ref()?.recheck(vec![experiment.uid().clone()], |trial| {
            let is_unfinished = !TRIAL.state(trial).phase.is_finished();
            is_unfinished.then(|| format!("{trial} has not finished"))
        }))
    }
}
