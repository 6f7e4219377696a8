//! Waits for a hook's Job or Pod, and says why it fails or does not start.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use k8s_openapi::api::core::v1::{Pod, PodStatus};
use teardown::cluster::{Change, Changes, Informer};
use teardown::error::Notice;
use teardown::object::Object;
use teardown::object::status::{JobEnding, containers, job_ending, why_pending};
use teardown::run::{Context, EXPLAIN_EVERY};
use tokio::time::Instant;

use super::pods;
use super::wait::next_change;

pub const SKIP: &str = "--no-hooks uninstalls without the hooks";

pub async fn await_end(
    context: &Context,
    hook: &Object,
    mut changes: Changes,
    pods: &Informer,
) -> Result<()> {
    let its_pods = || {
        let is_its = |pod: &Arc<Object>| {
            pod.uid() == hook.uid()
                || pod.meta.owner().is_some_and(|owner| owner.uid == *hook.uid())
        };
        let mut all: Vec<_> = pods.objects().into_iter().filter(is_its).collect();
        all.sort_by_key(|pod| pod.meta.creation_timestamp);
        all
    };
    context.stalled(vec![Notice::new(format!("{hook} has not finished")).hint(SKIP)]);
    let mut next_look = Instant::now() + EXPLAIN_EVERY / 2;
    loop {
        let change = next_change(&mut changes, context)
            .await?
            .filter(|change| change.object().uid() == hook.uid());
        match (
            change.as_ref().map(|change| ending(change.object())).transpose()?.flatten(),
            &change,
        ) {
            (Some(JobEnding::Complete), _) => return Ok(()),
            // A Job that removes itself may go before its status says so.
            (None, Some(Change::Deleted(_))) => {
                let has_run =
                    |pod: &Arc<Object>| matches!(ending(pod), Ok(Some(JobEnding::Complete)));
                let killed = Notice::new(format!("{hook} was deleted before it had finished"));
                ensure!(its_pods().iter().any(has_run), killed.hint(SKIP));
                return Ok(());
            }
            (Some(JobEnding::Failed(cause)), _) => {
                let log = match its_pods().last() {
                    Some(pod) => {
                        let pod = fresh(context, pod).await;
                        pods::log_of_failure(context.cluster(), &pod).await
                    }
                    None => String::new(),
                };
                bail!(Notice::new(format!("{hook} failed ({cause}){log}")).hint(SKIP));
            }
            (None, _) if Instant::now() >= next_look => {
                next_look = Instant::now() + EXPLAIN_EVERY;
                let cause = explain(context, hook, its_pods().last()).await;
                context.stalled(vec![Notice::new(format!("{hook} {cause}")).hint(SKIP)]);
            }
            (None, _) => {}
        }
    }
}

/// The informer of pods may trail the Job's.
async fn fresh(context: &Context, pod: &Arc<Object>) -> Arc<Object> {
    context.cluster().refresh(pod).await.ok().flatten().map_or(pod.clone(), Arc::new)
}

/// None while it runs. A pod counts as a Job of one try.
fn ending(hook: &Object) -> Result<Option<JobEnding>> {
    if !hook.is::<Pod>() {
        return Ok(job_ending(&hook.status()?));
    }
    let PodStatus { phase, reason, .. } = hook.status()?;
    Ok(match phase.as_deref() {
        // A program may exit 0 when it is told to stop.
        Some("Succeeded") if hook.meta.deletion_grace_period_seconds > Some(0) => {
            Some(JobEnding::Failed("it was deleted while it ran".into()))
        }
        Some("Succeeded") => Some(JobEnding::Complete),
        Some("Failed") => Some(JobEnding::Failed(reason.unwrap_or("a container failed".into()))),
        _ => None,
    })
}

async fn explain(context: &Context, hook: &Object, pod: Option<&Arc<Object>>) -> String {
    let Some(pod) = pod else {
        let warning = pods::latest_warning(context.cluster(), hook).await;
        return format!("has no pod: {}", warning.unwrap_or("its controller has made none".into()));
    };
    let status: PodStatus = pod.status().unwrap_or_default();
    if containers(&status).any(|container| pods::failure(container).is_some()) {
        format!(
            "has failed and is tried again{}",
            pods::log_of_failure(context.cluster(), pod).await
        )
    } else {
        why_pending(&status).unwrap_or("is running".into())
    }
}
