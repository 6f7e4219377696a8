//! What the plan relied on, judged again on watched state just before a write.

use std::sync::Arc;

use anyhow::{Result, bail};
use teardown::cluster::{Informer, Query};
use teardown::object::{Object, marks};
use teardown::run::actions::{Delete, Verdict};

use crate::model::TrainingInventory;
use crate::model::kinds::Job;

type Objection = dyn Fn(&Informer) -> Option<String> + Send + Sync;

#[derive(Clone)]
pub struct Recheck {
    pub query: Query,
    objection: Arc<Objection>,
}

impl Recheck {
    /// `objection` gives the reason, if there is one by now, to skip the step.
    pub fn new(
        query: Query,
        objection: impl Fn(&Informer) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self { query, objection: Arc::new(objection) }
    }

    /// The job has not been resumed or restarted, nor marked to be kept.
    pub fn still_finished(job: &Job, inventory: &TrainingInventory) -> Self {
        let (planned, kind) = (job.object.clone(), job.kind);
        Self::new(inventory.query_for(&planned.resource), move |informer| {
            let current = informer.current(&planned)?;
            let phase = kind.state(&current).phase;
            if phase.is_finished() {
                marked(&current)
            } else {
                marked(&current).or(Some(format!("{current} {} now", phase.predicate())))
            }
        })
    }

    pub fn guard(self, delete: Delete) -> Delete {
        let Self { query, objection } = self;
        delete.guard(vec![query], move |_, live| {
            Ok(live
                .iter()
                .find_map(|informer| objection(informer))
                .map_or(Verdict::Proceed, Verdict::Spare))
        })
    }

    /// An informer that is out of date gives an error, not a verdict.
    pub fn objection(&self, informer: &Informer) -> Result<Option<String>> {
        if let Some(trouble) = informer.trouble() {
            bail!(trouble);
        }
        Ok((self.objection)(informer))
    }
}

pub(super) fn marked(object: &Object) -> Option<String> {
    marks::is_kept(&object.meta).then(|| format!("{object} is marked {}", marks::KEEP))
}
