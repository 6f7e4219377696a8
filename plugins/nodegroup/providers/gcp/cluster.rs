//! A GKE cluster, which runs one operation at a time.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use google_cloud_container_v1::model::{Operation, operation};
use teardown::run::Context;

use super::api::{Api, when_free};
use super::names::GkeClusterName;
use crate::model::PollStatus;
use crate::providers::poll;

/// What the pools of one cluster share.
pub struct GkeCluster {
    pub api: Arc<Api>,
    pub name: GkeClusterName,
    /// Our latest operation.
    pub latest: tokio::sync::Mutex<Option<Operation>>,
}

impl GkeCluster {
    /// Waits for our earlier operation, and for anybody else's. None if the pool has gone.
    pub async fn start<F: Future<Output = Result<Operation>>>(
        &self,
        context: &Context,
        send: impl Fn() -> F,
    ) -> Result<Option<Operation>> {
        let mut latest = context.wait(self.latest.lock()).await?;
        if let Some(earlier) = &*latest {
            // Its failure is for its own step to report.
            let look = || async { Ok(self.progress(earlier).await.unwrap_or(PollStatus::Done)) };
            poll(context, look).await?;
        }
        *latest = when_free(context, send).await?;
        Ok(latest.clone())
    }

    pub async fn run<F>(&self, context: &Context, send: impl Fn() -> F) -> Result<()>
    where
        F: Future<Output = Result<Operation>>,
    {
        let operation = self.start(context, send).await?.context("the pool no longer exists")?;
        poll(context, || self.progress(&operation)).await
    }

    pub async fn progress(&self, Operation { name, .. }: &Operation) -> Result<PollStatus> {
        let path = format!("{}/operations/{name}", self.name.parent);
        let get = self.api.gke.get_operation().set_name(path);
        let now = self.api.call("operations.get", get.send()).await?;
        match now.error.filter(|error| error.code != 0 || !error.message.is_empty()) {
            Some(error) => bail!("operation {name} failed: {}", error.message),
            None if now.status == operation::Status::Done => Ok(PollStatus::Done),
            None => Ok(PollStatus::waiting(format!("GKE's operation {name} is {}", now.status))),
        }
    }
}
