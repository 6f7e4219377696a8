//! One NodePool's machines.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use async_trait::async_trait;
use futures::TryFutureExt;
use kube::core::Expression;
use serde_json::Value;
use teardown::cluster::{Cluster, Query, Right};
use teardown::error::Notice;
use teardown::object::Object;
use teardown::run::Context;
use teardown::text;

use super::pool::{ClaimStatus, KarpenterObjects, NodePool, is_orphan, member, set_limits};
use super::{POOL_LABEL, claims};
use crate::model::{
    GroupId, GroupState, Intent, KarpenterPool, Machines, Member, PollStatus, Purpose, Resize,
    Review, Reviewer,
};
use crate::providers::{objects, poll};

pub struct KarpenterGroup {
    pub cluster: Cluster,
    pub id: GroupId,
    pub surveyed: KarpenterObjects,
}

impl KarpenterGroup {
    /// The same pool as it is now. A namesake made since is not it, nor are that one's claims ours.
    async fn objects(&self) -> Result<KarpenterObjects> {
        let name = &self.id.name;
        let ours = Expression::Equal(POOL_LABEL.into(), name.clone());
        let (pools, claims) = (KarpenterPool::resource(), Query::new(claims(), None).labels(ours));
        let pool = self.cluster.get(&pools, None, name).err_into();
        let (mut pool, mut claims) =
            futures::try_join!(pool, objects::list(&self.cluster, &claims))?;
        let uid = self.surveyed.pool.as_ref().map(|pool| pool.uid());
        if let Some(namesake) = pool.take_if(|pool| Some(pool.uid()) != uid) {
            claims.retain(|claim| {
                claim.meta.owner().is_none_or(|owner| owner.uid != *namesake.uid())
            });
        }
        Ok(KarpenterObjects { pool: pool.map(Arc::new), claims })
    }

    async fn edit(
        &self,
        context: &Context,
        change: impl Fn(&NodePool) -> Result<Option<Value>>,
    ) -> Result<()> {
        let Some(surveyed) = &self.surveyed.pool else { return Ok(()) };
        let _slot = context.slot().await?;
        let pool = context.cluster().refresh(surveyed).await?.context("its NodePool has gone")?;
        let change = |pool: &Arc<Object>| change(&NodePool::of(pool)?);
        context.cluster().edit(&pool.into(), change).await
    }

    async fn delete_claims(&self, context: &Context, goes: impl Fn(&Object) -> bool) -> Result<()> {
        let claims = context.wait(self.objects()).await??.claims;
        let due = claims.iter().filter(|claim| goes(claim) && !claim.meta.is_terminating());
        objects::delete(context.cluster(), due.collect(), context).await
    }

    /// The size would fall for the machines of an unfinished run too, so they must go in this one.
    fn unfinished(&self, pool: &NodePool, going: &[Member]) -> Option<Notice> {
        let going: HashSet<_> = going.iter().map(|member| &member.id).collect();
        let left: Vec<_> = pool.shrinking.iter().filter(|id| !going.contains(id)).collect();
        if left.is_empty() {
            return None;
        }
        let left = text::some_of(left);
        let message = format!("an unfinished run was removing {left} from {}", self.id.name);
        Some(Notice::new(message).hint(self.id.finish_or_undo()))
    }

    fn disruption(&self, objects: &KarpenterObjects) -> Result<Option<Notice>> {
        let why = format!("Karpenter is replacing or removing nodes of {} itself", self.id.name);
        let hint = "wait until it has finished; kubectl get nodeclaims shows them";
        Ok(objects.is_disrupting()?.then(|| Notice::new(why).hint(hint)))
    }

    fn review(&self, intent: Intent) -> Result<Review> {
        let (name, pool) =
            (&self.id.name, self.surveyed.pool.as_deref().map(NodePool::of).transpose()?);
        let fixed = pool.as_ref().filter(|pool| pool.replicas.is_some());
        let on_pool = |verb| Right::new(verb, KarpenterPool::resource(), None).named(name);
        let delete_claims = Right::new("delete", claims(), None);
        let mut review = Review { rights: vec![on_pool("get")], ..Review::default() };
        match intent {
            Intent::StopLaunches | Intent::ResumeLaunches => {
                review.how = "through its NodePool's limits".into();
                review.rights.push(on_pool("patch"));
            }
            Intent::Resize(resize) => {
                // A maximum below the size is set only once the shrinking has ended.
                let waits = |pool: &&NodePool| resize.max.is_some() && resize.max < pool.replicas;
                review
                    .blockers
                    .extend(fixed.filter(|it| !waits(it)).and_then(|it| self.unfinished(it, &[])));
                review.rights.push(on_pool("patch"));
            }
            Intent::Surge { members } => {
                review.how = "by deleting NodeClaims".into();
                review.rights.extend([delete_claims, on_pool("patch")]);
                review.blockers.extend(self.disruption(&self.surveyed)?);
                let has_drift = members.iter().any(|member| member.outdated == Some(true));
                if has_drift
                    && fixed.is_some_and(|pool| !pool.holds_drift)
                    && review.blockers.is_empty()
                {
                    let why =
                        format!("Karpenter is about to replace the drifted nodes of {name} itself");
                    review.block(why, "leave that to it, or give the NodePool a disruption budget with nodes: \"0\"");
                }
            }
            Intent::Terminate { members, shrink } => {
                review.how = "by deleting NodeClaims".into();
                review.rights.push(delete_claims);
                if let Some(pool) = fixed {
                    review
                        .blockers
                        .extend(self.unfinished(pool, if shrink { members } else { &[] }));
                    review.blockers.extend(self.disruption(&self.surveyed)?);
                    review.rights.extend(shrink.then(|| on_pool("patch")));
                } else if !shrink {
                    review.warn(format!(
                        "Karpenter launches a replacement in {name} only if pods need one"
                    ));
                }
            }
            Intent::Delete { .. } => {
                review.how = "its NodePool, which takes its NodeClaims along".into();
                review.rights.push(on_pool("delete"));
                if self.surveyed.claims.iter().any(|claim| is_orphan(claim)) {
                    review.rights.push(delete_claims);
                }
            }
        }
        let edits_pool = matches!(intent, Intent::StopLaunches | Intent::Delete { .. });
        if edits_pool && pool.is_some_and(|pool| pool.is_built_in) {
            let why =
                format!("{name} is built into EKS Auto Mode, and cannot be edited or deleted");
            review.block(
                why,
                "leave it out of nodePools in: aws eks update-cluster-config --compute-config",
            );
        }
        Ok(review)
    }
}

#[async_trait]
impl Machines for KarpenterGroup {
    async fn read(&self) -> Result<Option<GroupState>> {
        self.objects().await?.state()
    }

    async fn reviewer(&self, _: Purpose) -> Result<Reviewer<'_>> {
        Ok(Box::new(|intent| self.review(intent)))
    }

    async fn stop_launches(&self, context: &Context) -> Result<()> {
        self.edit(context, |pool| Ok(pool.freeze())).await
    }

    async fn resume_launches(&self, context: &Context) -> Result<()> {
        self.edit(context, |pool| Ok(pool.thaw())).await
    }

    async fn resize(&self, resize: Resize, context: &Context) -> Result<()> {
        let before = context.wait(self.read()).await??.and_then(|state| state.size);
        self.edit(context, |pool| {
            let mut patch = match before {
                Some(size) => objects::replicas(pool.replicas, size.target, resize.target)?,
                None => None,
            };
            set_limits(&mut patch, resize);
            Ok(patch)
        })
        .await
    }

    /// The claims are gone before the size falls. While Karpenter's cache may still count one, it
    /// would remove a further node of its own choice.
    async fn terminate(&self, members: &[Member], shrink: bool, context: &Context) -> Result<()> {
        let shrink = shrink && self.surveyed.state()?.is_some_and(|state| state.size.is_some());
        if shrink {
            if let Some(disruption) = self.disruption(&context.wait(self.objects()).await??)? {
                bail!(disruption);
            }
            self.edit(context, |pool| {
                ensure!(self.unfinished(pool, members).is_none(), "another run is shrinking it");
                Ok(Some(pool.begin_shrinking(members)))
            })
            .await?;
        }
        let chosen: HashSet<_> = members.iter().map(|member| &member.id).collect();
        let is_chosen = |claim: &Object| member(claim).is_ok_and(|own| chosen.contains(&own.id));
        self.delete_claims(context, is_chosen).await?;
        if shrink {
            poll(context, || async {
                let claims = self.objects().await?.claims;
                let left =
                    claims.iter().filter(|claim| is_chosen(claim)).map(|claim| member(claim));
                Ok(PollStatus::of_termination(left.collect::<Result<_>>()?))
            })
            .await?;
            self.edit(context, |pool| Ok(pool.end_shrinking())).await?;
        }
        Ok(())
    }

    async fn delete(&self, context: &Context) -> Result<()> {
        objects::delete(context.cluster(), self.surveyed.pool.iter().collect(), context).await?;
        self.delete_claims(context, is_orphan).await
    }

    async fn deletion(&self) -> Result<PollStatus> {
        let current = self.objects().await?;
        let first = current.claims.first().or(current.pool.as_ref());
        Ok(objects::deletion(&self.id.name, current.state()?, first))
    }

    fn is_in_a_cloud(&self) -> bool {
        false
    }

    fn instead_of_sizing(&self) -> &'static str {
        "Karpenter launches nodes on demand unless a NodePool has spec.replicas; \
         change its limits or your workloads, or use remove-node"
    }

    async fn launch_failure(&self) -> Option<Notice> {
        self.objects().await.ok()?.claims.iter().find_map(|claim| {
            let status = claim.status::<ClaimStatus>().ok()?;
            Some(Notice::new(format!("{claim} has not launched: {}", status.launch_failure()?)))
        })
    }
}
