//! One NodePool's machines.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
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
use crate::providers::objects;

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
        Some(Notice { message, ..objects::frozen(&self.id) })
    }

    fn review(&self, intent: Intent) -> Result<Review> {
        let pool = self.surveyed.pool.as_deref().map(NodePool::of).transpose()?;
        let is_static = pool.as_ref().is_some_and(|pool| pool.replicas.is_some());
        let frozen = pool.iter().filter(|pool| pool.is_frozen()).map(|_| objects::frozen(&self.id));
        let on_pool = |verb| Right::new(verb, KarpenterPool::resource(), None).named(&self.id.name);
        let delete_claims = Right::new("delete", claims(), None);
        let mut review = Review { rights: vec![on_pool("get")], ..Review::default() };
        match intent {
            Intent::StopLaunches | Intent::ResumeLaunches => {
                review.how = "through its NodePool's limits".into();
                review.rights.push(on_pool("patch"));
            }
            Intent::Resize(resize) => {
                // A maximum below the size is set only once the shrinking has ended.
                let waits = |pool: &NodePool| resize.max.is_some() && resize.max < pool.replicas;
                let pool = pool.as_ref().filter(|pool| !waits(pool));
                review.blockers.extend(frozen);
                review.blockers.extend(pool.and_then(|pool| self.unfinished(pool, &[])));
                review.rights.push(on_pool("patch"));
            }
            Intent::Terminate { members, shrink } => {
                review.how = "by deleting NodeClaims".into();
                review.rights.push(delete_claims);
                if is_static {
                    let going = if shrink { members } else { &[] };
                    review.blockers.extend(frozen);
                    review.blockers.extend(pool.and_then(|pool| self.unfinished(&pool, going)));
                    if shrink {
                        review.rights.push(on_pool("patch"));
                    }
                } else if !shrink {
                    let name = &self.id.name;
                    let why =
                        format!("Karpenter launches a replacement in {name} only if pods need one");
                    review.warn(why);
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
        let surveyed = self.surveyed.state()?.and_then(|state| state.size);
        self.edit(context, |pool| {
            let mut patch = match surveyed {
                Some(size) => objects::replicas(pool.replicas, size.target, resize.target)?,
                None => None,
            };
            set_limits(&mut patch, resize);
            Ok(patch)
        })
        .await
    }

    /// The claims go before the size falls: the other way round, Karpenter would pick victims itself.
    async fn terminate(&self, members: &[Member], shrink: bool, context: &Context) -> Result<()> {
        let shrink = shrink && self.surveyed.state()?.is_some_and(|state| state.size.is_some());
        if shrink {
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
