//! The checks before a write that ask about other objects than the one written.

use std::sync::Arc;

use teardown::object::{Object, Uid};

use crate::actions::{Index, Recheck};
use crate::snapshot::{CLAIM, Snapshot};
use crate::workloads::TRIAL;
use crate::workloads::rayjob::{self, ClusterName, RAY_JOB};

/// All steps share them. Each is None if its kind was not listed.
pub struct Indexes {
    claims: Option<Arc<Index<Uid>>>,
    trials: Option<Arc<Index<Uid>>>,
    borrowers: Option<Arc<Index<ClusterName>>>,
}

impl Indexes {
    pub(super) fn new(snapshot: &Snapshot) -> Self {
        let by_cluster = |query| Index::new(query, |job| Vec::from_iter(rayjob::borrowed(job)));
        Self {
            claims: snapshot.query("", CLAIM).map(|it| Index::by_owner(it.metadata_only())),
            trials: snapshot.query(TRIAL.group, TRIAL.name).map(Index::by_owner),
            borrowers: snapshot.query(RAY_JOB.group, RAY_JOB.name).map(by_cluster),
        }
    }

    pub(super) fn no_claim(&self, family: &[&Arc<Object>]) -> Option<Recheck> {
        let owners = family.iter().map(|member| member.uid().clone()).collect();
        let objection = |claim: &Object| Some(format!("it would now take along {claim}"));
        Some(self.claims.as_ref()?.recheck(owners, objection))
    }

    pub(super) fn no_borrower(&self, cluster: &Arc<Object>) -> Option<Recheck> {
        let (name, cluster) = (ClusterName::of(cluster), cluster.clone());
        Some(self.borrowers.as_ref()?.recheck(vec![name], move |job| {
            let needs_it = !RAY_JOB.progress(job).phase.is_finished();
            needs_it.then(|| format!("{job} has selected {cluster} since the plan"))
        }))
    }

    pub fn no_unfinished_trial(&self, experiment: &Object) -> Option<Recheck> {
        Some(self.trials.as_ref()?.recheck(vec![experiment.uid().clone()], |trial| {
            let is_unfinished = !TRIAL.progress(trial).phase.is_finished();
            is_unfinished.then(|| format!("{trial} has not finished"))
        }))
    }
}
