//! Looks again once the add-on's pods are gone: until then they can make anything anew.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use futures::future::join_all;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use teardown::object::{Object, Uid, marks};
use teardown::plan::Step;
use teardown::run::actions::{Delete, Verdict};
use teardown::run::{Action, Context, Outcome};

use crate::model::{Key, Signature, callers};
use crate::survey::{self, World};

pub struct Sweep {
    pub signature: Arc<Signature>,
    /// Those in the plan. A pod that stops in good order erases its name from its Lease.
    pub leases: HashSet<Uid>,
    pub kept: HashSet<Key>,
    pub homes: BTreeSet<String>,
}

#[async_trait]
impl Action for Sweep {
    async fn perform(&self, context: &Context) -> Result<Outcome> {
        if context.is_rehearsal() {
            return Ok(Outcome::Done);
        }
        let callers =
            callers::queries().into_iter().filter(|_| !self.signature.services.is_empty());
        let queries = callers.chain([survey::leases()]).collect::<Vec<_>>();
        let mut world = World::of(context.cluster(), queries).await?;
        world.narrow(context.cluster(), &self.homes, |kind| kind.is::<Lease>()).await?;
        let mut steps = Vec::new();
        for object in
            world.all().filter(|it| !self.kept.contains(&Key::of(it)) && !marks::is_kept(&it.meta))
        {
            steps.extend(self.removal(object)?);
        }
        let results = join_all(steps.into_iter().map(|step| context.run_step(step))).await;
        anyhow::ensure!(results.iter().all(Result::is_ok), "some could not be removed");
        Ok(Outcome::Done)
    }
}

impl Sweep {
    fn removal(&self, object: &Arc<Object>) -> Result<Option<Step>> {
        if !object.is::<Lease>() {
            return super::callers::removal(object, &self.signature.services);
        }
        let planned = self.leases.contains(object.uid()).then(|| "it was the add-on's".to_owned());
        let reason = self.signature.reason_for(object).or(planned);
        Ok(reason.map(|reason| lease_removal(object, &self.signature).step(reason)))
    }
}

/// A second install of the add-on may be waiting for the same Lease, and then needs it.
pub fn lease_removal(lease: &Arc<Object>, signature: &Arc<Signature>) -> Delete {
    let signature = signature.clone();
    Delete::new(lease).shelf(None).guard(Vec::new(), move |current, _| {
        let holder = current.spec::<LeaseSpec>()?.holder_identity.filter(|it| !it.is_empty());
        Ok(match holder.filter(|_| signature.holder_of(current).is_none()) {
            Some(holder) => Verdict::Spare(format!("{holder} holds it now")),
            None => Verdict::Proceed,
        })
    })
}
