//! Detaches what must stay from the owners that go.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use itertools::Itertools;
use k8s_openapi::api::apps::v1::{StatefulSet, StatefulSetStatus};
use serde_json::{Value, json};
use teardown::Step;
use teardown::cluster::{Query, Right};
use teardown::error::Notice;
use teardown::object::{Object, Uid};
use teardown::plan::{Effect, Verb};
use teardown::run::actions::{Edit, Patch};
use teardown::run::{Action, Context, Outcome};

use super::wait;

/// Removes `object`'s references to the owners among `going`, and leaves the others as they are.
pub fn step(object: &Arc<Object>, going: Arc<HashSet<Uid>>) -> Step {
    let owner = object.meta.owner_references.iter().find(|owner| going.contains(&owner.uid));
    let reason = owner.map(|owner| format!("from {} {}, so that it stays", owner.kind, owner.name));
    let patch = Patch::new(object, move |current| {
        let all = &current.meta.owner_references;
        let staying = all.iter().filter(|owner| !going.contains(&owner.uid)).collect_vec();
        let patch = json!({"metadata": {"ownerReferences": staying}});
        Ok(if staying.len() < all.len() { Edit::Merge(patch) } else { Edit::Unneeded })
    });
    patch.step(Verb("release", "released"), reason.unwrap_or_default())
}

/// Under `whenDeleted: Delete`, a StatefulSet's controller takes back a claim that was detached.
pub struct RetainClaims {
    set: Arc<Object>,
    patch: Patch,
}

const POLICY: &str = "persistentVolumeClaimRetentionPolicy";

impl RetainClaims {
    pub fn step(set: &Arc<Object>) -> Step {
        let retain = json!({"spec": {POLICY: {"whenDeleted": "Retain", "whenScaled": "Retain"}}});
        let patch = Patch::new(set, move |_| Ok(Edit::Merge(retain.clone())));
        Step::new(
            Verb::PATCH,
            set,
            "so that its claims are retained",
            Self { set: set.clone(), patch },
        )
    }

    fn query(&self) -> Query {
        Query::of::<StatefulSet>(self.set.namespace())
    }
}

#[async_trait]
impl Action for RetainClaims {
    fn effect(&self) -> Effect {
        Effect::Writes
    }

    fn rights(&self) -> Vec<Right> {
        self.patch.rights()
    }

    fn watches(&self) -> Vec<Query> {
        vec![self.query()]
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let outcome = self.patch.perform(context).await?;
        let has_taken_effect = |set: &Object| {
            set.spec_and_status::<Value, StatefulSetStatus>().is_ok_and(|(spec, status)| {
                spec[POLICY]["whenDeleted"] != "Delete"
                    && status.observed_generation >= set.meta.generation
            })
        };
        let stall = Notice::new(format!("{} has not taken up its new policy for claims", self.set));
        wait::until(context, &self.query(), &self.set, stall, has_taken_effect).await?;
        Ok(outcome)
    }
}
