//! Keeps a volume's disk, waits for it to go, and says which still cost money.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use itertools::Itertools;
use k8s_openapi::api::core::v1::{PersistentVolume, Service, ServiceSpec};
use k8s_openapi::api::networking::v1::Ingress;
use serde_json::json;
use teardown::cluster::Query;
use teardown::error::Notice;
use teardown::kubectl::Kubectl;
use teardown::object::Object;
use teardown::plan::{Effect, Subject, Verb};
use teardown::run::actions::{Edit, Patch};
use teardown::run::{Action, Context, Outcome};
use teardown::{Step, text};

use super::wait;
use crate::model::Inventory;
use crate::model::volume::is_reclaimed;

pub fn retain(volume: &Arc<Object>, reason: String) -> Step {
    let patch = json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}});
    Patch::new(volume, move |_| Ok(Edit::Merge(patch.clone())))
        .step(Verb("retain", "retained"), reason)
}

pub struct AwaitReclaim(Arc<Object>);

impl AwaitReclaim {
    pub fn step(volume: &Arc<Object>) -> Step {
        Step::new(Verb::WAIT, volume, "until its driver has deleted the disk", Self(volume.clone()))
    }
}

#[async_trait]
impl Action for AwaitReclaim {
    fn effect(&self) -> Effect {
        Effect::Reads
    }

    fn watches(&self) -> Vec<Query> {
        vec![Query::of::<PersistentVolume>(None)]
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let look = Kubectl::on("describe", &self.0);
        let stall = Notice::new(format!("{} still awaits its driver", self.0))
            .hint(format!("to keep the disk, set its policy to Retain; to see why: {look}"));
        let query = Query::of::<PersistentVolume>(None);
        wait::until(context, &query, &self.0, stall, |now| !is_reclaimed(now)).await?;
        Ok(Outcome::Done)
    }
}

/// The last look of a teardown: what would outlive the cluster in its cloud.
pub struct ListCosts;

impl ListCosts {
    pub fn step() -> Step {
        let reason = "for load balancers and disks that would still cost money";
        Step::new(Verb::CHECK, Subject::new("Cluster", "as a whole"), reason, Self)
    }
}

#[async_trait]
impl Action for ListCosts {
    fn effect(&self) -> Effect {
        Effect::Reads
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let lists = [Query::of::<Service>, Query::of::<Ingress>, Query::of::<PersistentVolume>];
        let left =
            context.wait(Inventory::listing(context.cluster(), lists.map(|of| of(None)))).await??;
        let is_balanced = |it: &Object| {
            it.spec::<ServiceSpec>().is_ok_and(|it| it.type_.as_deref() == Some("LoadBalancer"))
        };
        let has_address = |it: &Object| {
            it.status::<serde_json::Value>()
                .is_ok_and(|it| it["loadBalancer"]["ingress"].is_array())
        };
        let costly = left
            .objects()
            .filter(|it| it.is::<PersistentVolume>() || is_balanced(it) || has_address(it));
        let costly = costly.collect_vec();
        if !costly.is_empty() {
            let (count, names) = (text::count(costly.len(), "object"), costly.iter().join("\n"));
            context.warn(Notice::new(format!("{count} may still cost money:\n{names}")));
        }
        left.warnings().into_iter().for_each(|warning| context.warn(warning));
        Ok(Outcome::Done)
    }
}
