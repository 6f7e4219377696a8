//! Saves a pod's logs beside the backup.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use async_trait::async_trait;
use http::StatusCode;
use k8s_openapi::api::core::v1::{Pod, PodSpec, PodStatus};
use kube::core::subresource::LogParams;
use teardown::cluster::{ApiError, Cluster};
use teardown::error::Notice;
use teardown::object::status;
use teardown::object::{Object, Resource};
use teardown::plan::rights::Right;
use teardown::plan::{Step, Subject, Verb};
use teardown::run::{Action, Context, Outcome};
use tokio::sync::Semaphore;

use crate::snapshot::Workload;

const TAIL_BYTES: usize = 10 << 20;

/// Each download may hold twice the tail in memory.
static DOWNLOADS: Semaphore = Semaphore::const_new(8);

/// One run of one container.
#[derive(Clone)]
pub struct LogSource {
    container: String,
    /// The run before the last restart, which is where a crash shows.
    previous: bool,
}

impl LogSource {
    pub fn all_of(spec: &PodSpec, status: &PodStatus) -> Box<[Self]> {
        let restarted = status::containers(status).filter(|it| it.restart_count > 0);
        let containers = spec.init_containers.iter().flatten().chain(&spec.containers);
        let runs =
            containers.map(|it| (&it.name, false)).chain(restarted.map(|it| (&it.name, true)));
        let runs = runs.filter(|_| spec.node_name.is_some());
        runs.map(|(name, previous)| Self { container: name.clone(), previous }).collect()
    }
}

/// Those of `namespaces` in which the user may not read logs.
pub async fn closed_logs(cluster: &Cluster, namespaces: Vec<&str>) -> Result<HashSet<String>> {
    let pods = Resource::of::<Pod>();
    let right =
        |namespace| Right::new("get", pods.clone(), Some(namespace)).subresource(Some("log"));
    match cluster.denied(namespaces.into_iter().map(right).collect()).await {
        // The attempt will tell, and no pod goes before it has succeeded.
        Err(error) if error.is_forbidden() => Ok(HashSet::new()),
        denied => {
            let denied = denied.context("cannot check your rights")?;
            Ok(denied.into_iter().filter_map(|right| right.namespace).collect())
        }
    }
}

pub fn save_logs(pod: &Workload) -> Step {
    let subject =
        Subject { api_version: String::new(), kind: "Log".into(), ..(&pod.object).into() };
    let action = SaveLogs { pod: pod.object.clone(), sources: pod.logs.clone() };
    Step::new(Verb("save", "saved"), subject, "its pod goes", action)
}

struct SaveLogs {
    pod: Arc<Object>,
    sources: Box<[LogSource]>,
}

impl SaveLogs {
    async fn save(&self, context: &Context, source: &LogSource) -> Result<()> {
        let (pod, LogSource { container, previous }) = (&self.pod, source);
        let params =
            LogParams { container: Some(container.clone()), previous: *previous, ..<_>::default() };
        let request = pod.resource.requests(pod.namespace()).logs(pod.name(), &params)?;
        let tail = match context.cluster().send_for_tail(request, TAIL_BYTES).await {
            Ok(tail) => tail,
            // The container never started or has been collected, or its pod or node has gone.
            Err(error) if error.has_code(StatusCode::BAD_REQUEST) || error.is_gone() => {
                return Ok(());
            }
            Err(ApiError::Stopped) => bail!(ApiError::Stopped),
            Err(error) => {
                let notice = Notice::new(format!("cannot read the log of {container}: {error}"));
                bail!(notice.hint("pass --logs none to go on without the logs"));
            }
        };
        let file = format!("{container}{}.log", if *previous { ".previous" } else { "" });
        let path = ["logs", pod.namespace().unwrap_or_default(), pod.name(), &file];
        context.backup().append(&PathBuf::from_iter(path), tail.into()).await
    }
}

#[async_trait]
impl Action for SaveLogs {
    async fn perform(&self, context: &Context) -> Result<Outcome> {
        if !context.is_rehearsal() {
            let _turn = context.wait(DOWNLOADS.acquire()).await??;
            for source in &self.sources {
                // Boxed once it has its turn, so that a step in the queue stays small.
                Box::pin(self.save(context, source)).await?;
            }
        }
        Ok(Outcome::Done)
    }
}
