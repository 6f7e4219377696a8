//! One MachineDeployment's or MachinePool's machines.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use futures::future::join_all;
use itertools::Itertools;
use serde_json::{Value, json};
use teardown::cluster::{Cluster, Query, Right};
use teardown::error::Notice;
use teardown::object::{Object, Resource};
use teardown::run::Context;

use super::state::{CapiObjects, DELETE_MARK, DELETING, MAX, MIN, Spec, bounds, is_marked};
use super::{API_GROUP, review};
use crate::model::{
    GroupId, GroupState, Intent, Machines, Member, PollStatus, Purpose, Resize, Review, Reviewer,
};
use crate::providers::objects::{self, FROZEN, noted};
use crate::providers::poll;

pub struct CapiGroup {
    pub management: Cluster,
    pub id: GroupId,
    pub cluster_name: String,
    pub resource: Resource,
    pub machines: Query,
    pub surveyed: CapiObjects,
}

enum ClusterPause {
    Running,
    Paused(Arc<Object>),
    /// The user may not read the Cluster.
    Unknown,
}

impl CapiGroup {
    /// The same group as it is now. A namesake made since is not it, nor are that one's Machines ours.
    async fn objects(&self) -> Result<CapiObjects> {
        let namespace = self.machines.namespace.as_deref();
        let (mut owner, mut machines) = futures::try_join!(
            self.management.get(&self.resource, namespace, &self.id.name),
            self.management.list(&self.machines)
        )?;
        let uid = self.surveyed.owner.as_ref().map(|owner| owner.uid());
        if owner.take_if(|owner| Some(owner.uid()) != uid).is_some() {
            let ours: HashSet<_> = self.surveyed.machines.iter().map(|old| old.uid()).collect();
            machines.retain(|now| ours.contains(now.uid()));
        }
        Ok(CapiObjects { kind: self.surveyed.kind, owner: owner.map(Arc::new), machines })
    }

    /// While the Cluster is paused, no controller acts on any of its objects.
    async fn read_cluster(&self) -> Result<ClusterPause> {
        let version = &self.machines.resource.version;
        let clusters = Resource::new(API_GROUP, version, "Cluster", "clusters");
        let namespace = self.machines.namespace.as_deref();
        match self.management.get(&clusters, namespace, &self.cluster_name).await {
            Ok(Some(found)) if found.spec::<Spec>()?.paused => {
                Ok(ClusterPause::Paused(found.into()))
            }
            Ok(_) => Ok(ClusterPause::Running),
            Err(error) if error.is_forbidden() => Ok(ClusterPause::Unknown),
            Err(error) => Err(error.into()),
        }
    }

    fn review(&self, intent: Intent, pause: &ClusterPause, denied: &[Right]) -> Result<Review> {
        let config = self.management.config();
        let place = config.context.as_ref().unwrap_or(&config.server);
        let mut review =
            Review { how: format!("{} in {place}", self.surveyed.kind.name), ..Review::default() };
        if let (Intent::StopLaunches, Some(owner)) = (intent, &self.surveyed.owner) {
            review.is_needless = bounds(owner)? == [None, None];
        }
        match pause {
            _ if matches!(intent, Intent::StopLaunches | Intent::ResumeLaunches) => {}
            ClusterPause::Running => {}
            ClusterPause::Paused(cluster) => review.blockers.push(review::paused(cluster)),
            ClusterPause::Unknown => review.warn(format!(
                "you may not read Cluster {}; if it is paused, nothing will act on the change",
                self.cluster_name
            )),
        }
        review.blockers.extend(review::blockers(&self.surveyed, intent, &config.kubectl_flags)?);
        let missing = self.rights(intent).into_iter().filter(|right| denied.contains(right));
        for right in missing.map(|right| right.to_string()).sorted() {
            let why = format!("in the management cluster, you may not {right}");
            review.block(why, "ask its administrator for that right");
        }
        Ok(review)
    }

    /// The group as it is now, if nothing has come in the way of `intent` since the plan.
    async fn judge(&self, intent: Intent<'_>, context: &Context) -> Result<CapiObjects> {
        let reads = futures::future::try_join(self.objects(), self.read_cluster());
        let (current, pause) = context.wait(reads).await??;
        if let ClusterPause::Paused(cluster) = pause {
            bail!(review::paused(&cluster));
        }
        let flags = &self.management.config().kubectl_flags;
        if let Some(blocker) = review::blockers(&current, intent, flags)?.into_iter().next() {
            bail!(blocker);
        }
        current.owner()?;
        Ok(current)
    }

    async fn edit(
        &self,
        object: &Arc<Object>,
        context: &Context,
        change: impl Fn(&Arc<Object>) -> Result<Option<Value>>,
    ) -> Result<()> {
        let _slot = context.slot().await?;
        context.other_cluster(&self.management).edit(object, change).await
    }

    async fn shrink(&self, group: &CapiObjects, going: &[Member], context: &Context) -> Result<()> {
        let (owner, machines) = (&group.owner()?, group.machines_of(going)?);
        let from = replicas(owner)?.unwrap_or(1);
        let to = Some(from.saturating_sub(going.len()));
        let unmarked = machines.iter().filter(|machine| !is_marked(machine)).collect_vec();
        let mark = |_: &Arc<Object>| Ok(Some(annotate(json!({DELETE_MARK: "true"}))));
        let marks = unmarked.iter().map(|machine| self.edit(machine, context, mark)).collect_vec();
        let lowered = async {
            join_all(marks).await.into_iter().collect::<Result<()>>()?;
            self.edit(owner, context, |owner| objects::replicas(replicas(owner)?, from, to)).await
        };
        let Err(error) = lowered.await else { return Ok(()) };
        // A mark that stayed would pick the victim of somebody else's scale-in. But where the count
        // did fall, or may have, the marks are what spares the undrained Machines.
        if let Ok(Some(now)) = self.management.refresh(owner).await
            && replicas(&now)? >= Some(from)
        {
            let unmark = |_: &Arc<Object>| Ok(Some(annotate(json!({DELETE_MARK: null}))));
            let management = context.other_cluster(&self.management).outlasting_stop();
            for machine in unmarked {
                if let Err(error) = management.edit(machine, unmark).await {
                    context.warn(Notice::of(&error));
                }
            }
        }
        Err(error)
    }

    fn rights(&self, intent: Intent) -> Vec<Right> {
        let namespace = self.machines.namespace.as_deref();
        let on_group =
            |verb| Right::new(verb, self.resource.clone(), namespace).named(&self.id.name);
        let on_machines = |verb| Right::new(verb, self.machines.resource.clone(), namespace);
        let needed = match intent {
            Intent::Terminate { shrink: true, .. } | Intent::Surge { .. } => {
                vec![on_group("patch"), on_machines("patch"), on_machines("get")]
            }
            Intent::Terminate { .. } => vec![on_machines("delete")],
            Intent::Delete { .. } => vec![on_group("delete")],
            _ => vec![on_group("patch")],
        };
        [needed, vec![on_group("get")]].concat()
    }
}

fn replicas(owner: &Object) -> Result<Option<usize>> {
    Ok(owner.spec::<Spec>()?.replicas)
}

fn annotate(annotations: Value) -> Value {
    json!({"metadata": {"annotations": annotations}})
}

#[async_trait]
impl Machines for CapiGroup {
    async fn read(&self) -> Result<Option<GroupState>> {
        self.objects().await?.state()
    }

    async fn reviewer(&self, _: Purpose) -> Result<Reviewer<'_>> {
        let terminate = |shrink| Intent::Terminate { members: &[], shrink };
        // Between them, these need every right that any change does.
        let intents = [terminate(true), terminate(false), Intent::Delete { along: &[] }];
        let rights = intents.into_iter().flat_map(|intent| self.rights(intent)).collect();
        let (denied, pause) = futures::join!(self.management.denied(rights), self.read_cluster());
        let (denied, pause) = (Vec::from_iter(denied?), pause?);
        Ok(Box::new(move |intent| self.review(intent, &pause, &denied)))
    }

    /// The autoscaler leaves alone a group that has no limits.
    async fn stop_launches(&self, context: &Context) -> Result<()> {
        let owner = context.wait(self.objects()).await??.owner()?;
        self.edit(&owner, context, |owner| {
            let set = [MIN, MAX].map(|key| Some((key, owner.meta.annotation(key)?)));
            let saved: BTreeMap<_, _> = set.into_iter().flatten().collect();
            if saved.is_empty() {
                return Ok(None);
            }
            Ok(Some(annotate(json!({FROZEN: json!(saved).to_string(), MIN: null, MAX: null}))))
        })
        .await
    }

    async fn resume_launches(&self, context: &Context) -> Result<()> {
        let owner = context.wait(self.objects()).await??.owner()?;
        self.edit(&owner, context, |owner| {
            let saved: Option<BTreeMap<String, String>> = noted(owner, FROZEN)?;
            Ok(saved.map(|saved| {
                // A limit that someone has set since stays.
                let value = |key| owner.meta.annotation(key).or(saved.get(key).map(String::as_str));
                annotate(json!({FROZEN: null, MIN: value(MIN), MAX: value(MAX)}))
            }))
        })
        .await
    }

    async fn resize(&self, resize: Resize, context: &Context) -> Result<()> {
        // Until the controller has acted on a lower count, a higher one would keep the Machine that is to go.
        poll(context, || async {
            let members = self.read().await?.map(|state| state.members).unwrap_or_default();
            let grows = resize.target > Some(members.iter().filter(|it| !it.leaving).count());
            let due = members.into_iter().filter(|it| grows && it.leaving && it.status != DELETING);
            Ok(PollStatus::of_termination(due.collect()))
        })
        .await?;
        let owner = self.judge(Intent::Resize(resize), context).await?.owner()?;
        let from = replicas(&owner)?.unwrap_or(1);
        self.edit(&owner, context, |owner| {
            let mut patch = objects::replicas(replicas(owner)?, from, resize.target)?;
            for (key, limit) in [(MIN, resize.min), (MAX, resize.max)] {
                if let Some(limit) = limit {
                    objects::annotate(&mut patch, key, limit);
                }
            }
            Ok(patch)
        })
        .await
    }

    async fn terminate(&self, members: &[Member], shrink: bool, context: &Context) -> Result<()> {
        let current = self.judge(Intent::Terminate { members, shrink }, context).await?;
        if shrink {
            return self.shrink(&current, members, context).await;
        }
        objects::delete(&self.management, current.machines_of(members)?, context).await
    }

    async fn delete(&self, context: &Context) -> Result<()> {
        let owner = self.judge(Intent::Delete { along: &[] }, context).await?.owner()?;
        objects::delete(&self.management, vec![&owner], context).await
    }

    fn is_in_a_cloud(&self) -> bool {
        false
    }

    async fn deletion(&self) -> Result<PollStatus> {
        let current = self.objects().await?;
        let first = current.machines.first().or(current.owner.as_ref());
        Ok(objects::deletion(&self.id.name, current.state()?, first))
    }
}
