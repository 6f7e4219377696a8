//! The requests that node cleanup sends.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::core::params::{DeleteParams, PostParams};
use teardown::Step;
use teardown::cluster::{Query, Right};
use teardown::error::Notice;
use teardown::object::status::{node_is_down, node_of};
use teardown::object::{Object, Resource};
use teardown::plan::{Effect, Subject, Verb};
use teardown::run::actions::{Delete, Edit, Patch};
use teardown::run::{Action, Context, Outcome};

use super::placement::{self, Placement};
use super::{Component, helper};
use crate::actions::{pods, wait};

/// Pod Security and a missing ServiceAccount refuse only the pod, never its controller.
pub struct TryPod(pub Arc<Component>);

#[async_trait]
impl Action for TryPod {
    fn effect(&self) -> Effect {
        Effect::Writes
    }

    fn rights(&self) -> Vec<Right> {
        vec![Right::new("create", Resource::of::<Pod>(), self.0.workload().namespace.as_deref())]
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let key = self.0.helper_key();
        let pod = serde_json::to_vec(&helper::pod_of(&self.0.helper, &key.name))?;
        let params = PostParams { dry_run: true, ..PostParams::default() };
        let request =
            Resource::of::<Pod>().requests(key.namespace.as_deref()).create(&params, pod)?;
        match context.cluster().send(request).await {
            // The component's own pods still use up the quota that the helper's will have.
            Err(error) if !error.to_string().contains("exceeded quota") => {
                let hint = "fix that, or leave the hosts as they are with --no-node-cleanup";
                bail!(Notice::new(format!("its pods would be refused: {error}")).hint(hint))
            }
            _ => Ok(Outcome::Done),
        }
    }
}

pub fn start(component: &Component, helper: &Arc<Object>, placement: Placement) -> Step {
    Step::new(
        Verb("start", "started"),
        component.helper_subject(),
        "the cleanup helper",
        place(helper, placement),
    )
}

fn place(helper: &Arc<Object>, placement: Placement) -> Patch {
    Patch::new(helper, move |current| {
        Ok(placement.patch_for(current)?.map_or(Edit::Unneeded, Edit::Merge))
    })
}

async fn find_helper(component: &Component, context: &Context) -> Result<Option<Arc<Object>>> {
    let key = component.helper_key();
    let found =
        context.cluster().get(&component.resource, key.namespace.as_deref(), &key.name).await?;
    Ok(found.filter(|helper| component.is_helper(&helper.meta)).map(Arc::new))
}

pub struct RemoveHelper(pub Arc<Component>);

#[async_trait]
impl Action for RemoveHelper {
    fn effect(&self) -> Effect {
        Effect::Writes
    }

    fn rights(&self) -> Vec<Right> {
        vec![Right::new("delete", self.0.resource.clone(), self.0.workload().namespace.as_deref())]
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        // The watch spares a round trip, but only the server can say that there is none.
        let watched = context.informer(&self.0.helper_query()).await?.objects().pop();
        let helper = match watched.filter(|helper| self.0.is_helper(&helper.meta)) {
            None => find_helper(&self.0, context).await?,
            watched => watched,
        };
        match helper {
            Some(helper) => Delete::unsurveyed(&helper).backed_up_in(None).perform(context).await,
            None => Ok(Outcome::Done),
        }
    }
}

/// Stops the helper's pods, and keeps the helper for a rerun.
pub struct Park(pub Arc<Component>);

#[async_trait]
impl Action for Park {
    fn effect(&self) -> Effect {
        Effect::Writes
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let Some(helper) = find_helper(&self.0, context).await? else {
            return Ok(Outcome::Spared("there is none to park".into()));
        };
        place(&helper, Placement::Parked).perform(context).await?;
        let message =
            format!("{helper} is parked and keeps its rights, so that a rerun can finish");
        context.warn(Notice::new(message));
        context.await_effect(self.await_pods(context, &helper)).await?;
        Ok(Outcome::Done)
    }
}

impl Park {
    async fn await_pods(&self, context: &Context, helper: &Object) -> Result<()> {
        let pods = context.informer(&Query::of::<Pod>(helper.namespace())).await?;
        let nodes = context.informer(&Query::of::<Node>(None)).await.ok();
        let is_down = |node: &str| {
            let node = nodes.as_ref().and_then(|nodes| nodes.named(None, node));
            node.is_some_and(|node| node_is_down(&node))
        };
        let can_stop = |pod: &Arc<Object>| {
            self.0.is_helper(&pod.meta) && !node_of(pod).is_some_and(|node| is_down(&node))
        };
        context.stalled(vec![Notice::new(format!("{helper} still has pods"))]);
        // Until its controller has seen the change, it may make yet more pods.
        while !self.is_noticed(context).await? {
            context.sleep(Duration::from_millis(200)).await?;
        }
        while pods.objects().iter().any(can_stop) {
            context.sleep(Duration::from_millis(50)).await?;
        }
        Ok(())
    }

    async fn is_noticed(&self, context: &Context) -> Result<bool> {
        let Some(helper) = find_helper(&self.0, context).await? else { return Ok(true) };
        Ok(placement::pods_expected(&helper)?.is_some())
    }
}

/// Puts the result for one node or replica into the report.
pub enum Report {
    Cleaned,
    /// The node has left the cluster.
    Needless,
    /// With the node.
    Unreachable(String),
    /// With the pod whose log tells more.
    Failed(Notice, Option<Arc<Object>>),
}

impl Report {
    pub fn step(self, component: &Component, place: &str) -> Step {
        let workload = component.workload();
        let name = format!("{} on {place}", workload.name);
        let subject = Subject { namespace: workload.namespace, ..Subject::new("Cleanup", name) };
        Step::new(Verb("clean", "completed"), subject, &component.how, self)
    }
}

#[async_trait]
impl Action for Report {
    fn effect(&self) -> Effect {
        Effect::Reads
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        match self {
            Self::Cleaned => Ok(Outcome::Done),
            Self::Needless => Ok(Outcome::Spared("the node has left the cluster".into())),
            Self::Unreachable(node) => {
                context.warn(not_cleaned(node));
                Ok(Outcome::Spared("--skip-unreachable-nodes".into()))
            }
            Self::Failed(cause, None) => bail!(cause.clone()),
            Self::Failed(cause, Some(pod)) => {
                bail!("{cause}{}", pods::log_of_failure(context.cluster(), pod).await)
            }
        }
    }
}

pub fn not_cleaned(node: &str) -> Notice {
    Notice::new(format!("node {node} is unreachable, and was not cleaned"))
}

/// Drops a terminating pod that no kubelet will ever confirm.
pub fn abandon(pod: &Arc<Object>) -> Step {
    Step::new(Verb("abandon", "abandoned"), pod, "its node is unreachable", Abandon(pod.clone()))
}

struct Abandon(Arc<Object>);

#[async_trait]
impl Action for Abandon {
    fn effect(&self) -> Effect {
        Effect::Writes
    }

    fn rights(&self) -> Vec<Right> {
        vec![Right::on("delete", &self.0)]
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let pod = &self.0;
        wait::until_terminating(context, &Query::of::<Pod>(pod.namespace()), pod).await?;
        let params = DeleteParams::background();
        let _slot = context.slot().await?;
        context.cluster().delete(pod, params.grace_period(0)).await?;
        Ok(Outcome::Done)
    }
}
