//! Looks at the cluster when its turn comes, and runs the steps that it then finds to be needed.

use anyhow::Result;
use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::cluster::Cluster;
use crate::plan::Effect;
use crate::run::{Action, Context, Outcome, Step};

type Find = dyn Fn(Cluster) -> BoxFuture<'static, Result<Vec<Step>>> + Send + Sync;

/// The plan shows what it will probably issue as steps that start [by it](crate::plan::Start::ByRule).
pub struct Issue(Box<Find>);

impl Issue {
    /// `find` only reads.
    pub fn found_by<Found>(find: impl Fn(Cluster) -> Found + Send + Sync + 'static) -> Self
    where
        Found: Future<Output = Result<Vec<Step>>> + Send + 'static,
    {
        Self(Box::new(move |cluster| find(cluster).boxed()))
    }

    /// For a step that is backed up only when its turn comes, and that no dry run tries.
    pub fn step(step: Step) -> Self {
        Self::found_by(move |_| std::future::ready(Ok(vec![step.clone()])))
    }
}

#[async_trait]
impl Action for Issue {
    fn effect(&self) -> Effect {
        Effect::Issues
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let steps = context.wait((self.0)(context.cluster().clone())).await??;
        context.issue_all(steps).await?;
        Ok(Outcome::Done)
    }
}
