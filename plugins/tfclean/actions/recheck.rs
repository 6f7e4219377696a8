//! What the plan relied on, judged again on watched state just before a write.

use std::sync::Arc;

use anyhow::{Result, bail};
use teardown::cluster::{Feed, Query};
use teardown::object::{Object, marks};
use teardown::run::actions::{Delete, Verdict};

use crate::snapshot::Snapshot;
use crate::workloads::Job;

type Objection = dyn Fn(&Feed) -> Option<String> + Send + Sync;

#[derive(Clone)]
pub struct Recheck {
    pub query: Query,
    objection: Arc<Objection>,
}

impl Recheck {
    /// `objection` gives the reason, if there is one by now, to skip the step.
    pub fn new(
        query: Query,
        objection: impl Fn(&Feed) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self { query, objection: Arc::new(objection) }
    }

    /// The job has not been resumed or restarted, nor marked to be kept.
    pub fn still_finished(job: &Job, snapshot: &Snapshot) -> Self {
        let (planned, kind) = (job.object.clone(), job.kind);
        Self::new(snapshot.query_for(&planned.resource), move |feed| {
            let current = feed.current(&planned)?;
            let phase = kind.progress(&current).phase;
            let resumed = || format!("{current} {} now", phase.predicate());
            marked(&current).or_else(|| (!phase.is_finished()).then(resumed))
        })
    }

    pub fn guard(self, delete: Delete) -> Delete {
        let Self { query, objection } = self;
        delete.guard(vec![query], move |_, live| {
            Ok(live
                .iter()
                .find_map(|feed| objection(feed))
                .map_or(Verdict::Proceed, Verdict::Spare))
        })
    }

    /// A feed that is out of date gives an error, not a verdict.
    pub fn objection(&self, feed: &Feed) -> Result<Option<String>> {
        if let Some(trouble) = feed.trouble() {
            bail!(trouble);
        }
        Ok((self.objection)(feed))
    }
}

pub(super) fn marked(object: &Object) -> Option<String> {
    marks::is_kept(&object.meta).then(|| format!("{object} is marked {}", marks::KEEP))
}
