//! Looks again once the add-on's pods are gone: until then they can make anything anew.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use teardown::Step;
use teardown::cluster::Cluster;
use teardown::object::{Key, Object, marks};
use teardown::plan::{Subject, Verb};
use teardown::run::actions::{Delete, Issue, Verdict};

use crate::model::{Evidence, Inventory, webhooks};
use crate::survey;

#[derive(Clone)]
pub struct Leftovers {
    pub evidence: Arc<Evidence>,
    /// The deletes of the Leases in the plan. A pod that stops in good order erases its name from its Lease.
    pub planned: Vec<Step>,
    pub staying: HashSet<Key>,
    /// Where to look if we may not look everywhere.
    pub namespaces: BTreeSet<String>,
}

impl Leftovers {
    pub fn step(self, add_on: &str) -> Step {
        let reason = "once its pods are gone, for webhooks, APIServices and Leases that they left";
        let issue = Issue::found_by(move |cluster| self.clone().find(cluster));
        Step::new(Verb::CHECK, Subject::new("Leftovers", add_on), reason, issue)
    }

    async fn find(self, cluster: Cluster) -> Result<Vec<Step>> {
        let mut queries = vec![survey::leases()];
        if !self.evidence.services.is_empty() {
            queries.extend(webhooks::queries());
        }
        let mut inventory = Inventory::listing(&cluster, queries).await?;
        let narrowed: Vec<_> =
            self.namespaces.iter().map(|namespace| survey::leases().within(namespace)).collect();
        inventory.read(&cluster, narrowed).await?;
        let mut steps = self.planned.clone();
        for object in inventory.objects() {
            let is_planned =
                self.planned.iter().any(|step| step.subject.uid.as_ref() == Some(object.uid()));
            if !is_planned
                && !self.staying.contains(&Key::of(object))
                && !marks::is_kept(&object.meta)
            {
                steps.extend(self.removal(object));
            }
        }
        Ok(steps)
    }

    fn removal(&self, object: &Arc<Object>) -> Option<Step> {
        if !object.is::<Lease>() {
            return super::webhooks::removal(object, &self.evidence.services);
        }
        let delete = unless_taken_over(Delete::unsurveyed(object), &self.evidence);
        Some(delete.step(self.evidence.reason_for(object)?))
    }
}

/// For a Lease. A second install of the add-on may be waiting for the same one, and then needs it.
pub fn unless_taken_over(delete: Delete, evidence: &Arc<Evidence>) -> Delete {
    let evidence = evidence.clone();
    delete.backed_up_in(None).guard(Vec::new(), move |current, _| {
        Ok(match current.spec::<LeaseSpec>()?.holder_identity {
            Some(holder) if !holder.is_empty() && evidence.holder_of(current).is_none() => {
                Verdict::Spare(format!("{holder} holds it now"))
            }
            _ => Verdict::Proceed,
        })
    })
}
