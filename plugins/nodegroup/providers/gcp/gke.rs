//! A GKE node pool as a node group. Only the removal of chosen nodes goes past GKE's own API.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use async_trait::async_trait;
use futures::future::join_all;
use google_cloud_container_v1::model::{NodePoolAutoscaling, Operation, node_pool};
use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::json;
use teardown::cluster::Right;
use teardown::error::Notice;
use teardown::object::Object;
use teardown::run::Context;
use uuid::Uuid;

use super::backends::BackendServices;
use super::cluster::GkeCluster;
use super::pool::GkePool;
use crate::model::{
    GroupState, Intent, Machines, Member, PollStatus, Purpose, Resize, Review, Reviewer,
};
use crate::providers::objects::FROZEN;

pub struct GkeGroup {
    pub cluster: Arc<GkeCluster>,
    pub surveyed: GkePool,
    pub nodes: Vec<Arc<Object>>,
    /// The autoscaling that we put aside. A pool has no field to keep that in, so its nodes do.
    pub saved: Option<NodePoolAutoscaling>,
    /// Why its machines are not ours to delete.
    pub foreign: Option<Notice>,
    pub deletion: Mutex<Option<Operation>>,
}

impl GkeGroup {
    fn path(&self) -> String {
        format!("{}/nodePools/{}", self.cluster.name, self.surveyed.pool.name)
    }

    /// The same pool as it is now. A namesake made since has none of its instance groups.
    async fn pool(&self) -> Result<Option<GkePool>> {
        let (api, then) = (&self.cluster.api, &self.surveyed.pool.instance_group_urls);
        let get = api.gke.get_node_pool().set_name(self.path()).send();
        let Some(pool) = api.find("nodePools.get", get).await? else { return Ok(None) };
        let now = &pool.instance_group_urls;
        if !now.is_empty() && !then.is_empty() && !now.iter().any(|url| then.contains(url)) {
            return Ok(None);
        }
        GkePool::read(api, pool).await.map(Some)
    }

    async fn current(&self, context: &Context) -> Result<GkePool> {
        context.wait(self.pool()).await??.context("the pool no longer exists")
    }

    async fn set_autoscaling(&self, to: NodePoolAutoscaling, context: &Context) -> Result<()> {
        let api = &self.cluster.api;
        let request = api.gke.set_node_pool_autoscaling().set_name(self.path()).set_autoscaling(to);
        let send = || api.write(context, "nodePools.setAutoscaling", request.clone().send());
        self.cluster.run(context, send).await
    }

    /// Autoscaling that someone has set since stays.
    async fn turn_on(&self, saved: NodePoolAutoscaling, context: &Context) -> Result<()> {
        let Some(pool) = context.wait(self.pool()).await?? else { return Ok(()) };
        if !pool.can_scale() && pool.autoscaling() != Some(&saved) && !pool.state(None).deleting {
            self.set_autoscaling(saved, context).await?;
        }
        Ok(())
    }

    async fn note_on_nodes(&self, note: Option<String>, context: &Context) -> Result<()> {
        let patch = &json!({"metadata": {"annotations": {FROZEN: note}}});
        let edits = self.nodes.iter().map(|node| async move {
            let _slot = context.slot().await?;
            context.cluster().edit(node, |_| Ok(Some(patch.clone()))).await
        });
        join_all(edits.collect_vec()).await.into_iter().collect()
    }

    fn review(&self, intent: Intent, backends: &BackendServices) -> Result<Review> {
        let (pool, mut review) = (&self.surveyed, Review::default());
        match intent {
            Intent::StopLaunches | Intent::ResumeLaunches => {
                review.how = "through the pool's autoscaling".into();
                review.is_needless = !pool.can_scale();
                review.rights.extend(self.nodes.iter().map(|node| Right::on("patch", node)));
            }
            Intent::Resize(resize) => {
                if resize.sets_limits() {
                    review.blockers.extend(pool.with_limits(resize, self.saved.as_ref()).err());
                }
                review.blockers.extend(resize.target.and_then(|total| pool.per_zone(total).err()));
            }
            Intent::Terminate { .. } | Intent::Surge { .. } => {
                review.how = "through the pool's instance groups".into();
                // GKE's own calls wait their turn, but those to an instance group do not.
                if matches!(
                    pool.pool.status,
                    node_pool::Status::Reconciling | node_pool::Status::Provisioning
                ) {
                    let why = format!(
                        "{} is {}, so GKE may be replacing its nodes",
                        pool.pool.name, pool.pool.status
                    );
                    review.block(why, "wait until that has ended");
                }
                review.blockers.extend(self.foreign.clone());
            }
            Intent::Delete { .. } => {
                review.how = self.path();
                review.blockers.extend(self.foreign.clone());
                backends.review_deletion(&pool.pool.name, &mut review);
                // A deletion that fails may have taken the nodes, and our note with them.
                if let Some(autoscaling) = pool.own_autoscaling(self.saved.as_ref()) {
                    review.save("its autoscaling", serde_json::to_string(autoscaling)?);
                }
            }
        }
        Ok(review)
    }
}

#[async_trait]
impl Machines for GkeGroup {
    async fn read(&self) -> Result<Option<GroupState>> {
        Ok(self.pool().await?.map(|pool| pool.state(self.saved.as_ref())))
    }

    async fn reviewer(&self, purpose: Purpose) -> Result<Reviewer<'_>> {
        let migs = self.surveyed.groups.iter().map(|(mig, _)| mig).collect_vec();
        let backends = BackendServices::read(&migs, purpose).await?;
        Ok(Box::new(move |intent| self.review(intent, &backends)))
    }

    async fn stop_launches(&self, context: &Context) -> Result<()> {
        let pool = self.current(context).await?;
        // With no node there is no drain to outlast, and nowhere to keep the limits.
        if !self.nodes.is_empty()
            && pool.can_scale()
            && let Some((autoscaling, pinned)) = pool.autoscaling().zip(pool.pinned())
        {
            self.note_on_nodes(Some(serde_json::to_string(autoscaling)?), context).await?;
            self.set_autoscaling(pinned, context).await?;
        }
        Ok(())
    }

    async fn resume_launches(&self, context: &Context) -> Result<()> {
        if let Some(saved) = self.saved.clone() {
            self.turn_on(saved, context).await?;
        }
        self.note_on_nodes(None, context).await
    }

    async fn resize(&self, resize: Resize, context: &Context) -> Result<()> {
        if resize.sets_limits() {
            let limits = self.current(context).await?.with_limits(resize, None)?;
            self.set_autoscaling(limits, context).await?;
        }
        let Some(total) = resize.target else { return Ok(()) };
        // Judged before each try: the operation that we wait for may well be a scale-up.
        let send = || async {
            let count = self.current(context).await?.per_zone(total)?;
            let request = self.cluster.api.gke.set_node_pool_size().set_name(self.path());
            let call = request.set_node_count(count).send();
            self.cluster.api.write(context, "nodePools.setSize", call).await
        };
        self.cluster.run(context, send).await
    }

    /// Each zone has an instance group of its own, so the new machines come where the old ones are.
    async fn surge(&self, old: &[Member], _: Resize, context: &Context) -> Result<()> {
        let pool = self.current(context).await?;
        let growing = pool.groups.iter().filter(|(_, group)| group.share_of(old) > 0);
        let calls = growing.map(|(mig, group)| {
            mig.resize(group.target() + group.share_of(old), Uuid::new_v4(), context)
        });
        join_all(calls.collect_vec()).await.into_iter().collect()
    }

    async fn terminate(&self, members: &[Member], shrink: bool, context: &Context) -> Result<()> {
        let pool = self.current(context).await?;
        let calls = pool.groups.iter().map(|(mig, _)| mig.terminate(members, shrink, context));
        let found: usize = join_all(calls.collect_vec()).await.into_iter().sum::<Result<_>>()?;
        ensure!(found == members.len(), "some of the machines have left the pool meanwhile");
        Ok(())
    }

    async fn delete(&self, context: &Context) -> Result<()> {
        let api = &self.cluster.api;
        let delete = || api.gke.delete_node_pool().set_name(self.path()).send();
        let request = || api.write(context, "nodePools.delete", delete());
        let started = self.cluster.start(context, request).await?;
        *self.deletion.lock() = started;
        Ok(())
    }

    async fn restore(&self, setting: &str, context: &Context) -> Result<()> {
        self.turn_on(serde_json::from_str(setting)?, context).await
    }

    async fn deletion(&self) -> Result<PollStatus> {
        let operation = self.deletion.lock().clone();
        if let Some(operation) = &operation {
            self.cluster.progress(operation).await?;
        }
        let pool = self.pool().await?;
        // An earlier run began it, so the pool's own status is all that we have.
        if let Some(GkePool { pool, .. }) = &pool
            && operation.is_none()
            && pool.status != node_pool::Status::Stopping
        {
            let mut causes =
                pool.conditions.iter().map(|condition| format!("; {}", condition.message));
            let why = format!("its deletion ended, and left it {}{}", pool.status, causes.join(""));
            bail!(Notice::new(why).hint("the same command tries again"));
        }
        Ok(PollStatus::of_deletion(&self.surveyed.pool.name, pool.map(|pool| pool.state(None))))
    }

    async fn launch_failure(&self) -> Option<Notice> {
        self.pool().await.ok()??.groups.iter().find_map(|(_, group)| group.launch_failure())
    }
}
