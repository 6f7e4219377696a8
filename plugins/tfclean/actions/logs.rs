//! Saves a pod's logs beside the backup.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use http::StatusCode;

use kube::core::subresource::LogParams;
use teardown::cluster::ApiError;
use teardown::error::Notice;
use teardown::object::Object;
use teardown::plan::{Effect, Subject, Verb};
use teardown::run::{Action, Context, Outcome, Step};
use tokio::sync::Semaphore;

use crate::model::{BuiltInWorkload, LogSource};

const TAIL_BYTES: usize = 10 << 20;

/// Each download may hold twice the tail in memory.
static DOWNLOADS: Semaphore = Semaphore::const_new(8);

pub fn save_logs(pod: &BuiltInWorkload) -> Step {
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
    fn effect(&self) -> Effect {
        Effect::Reads
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let _turn = context.wait(DOWNLOADS.acquire()).await??;
        for source in &self.sources {
            // Boxed once it has its turn, so that a step in the queue stays small.
            Box::pin(self.save(context, source)).await?;
        }
        Ok(Outcome::Done)
    }
}
