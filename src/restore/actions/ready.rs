//! Waits until a Service has a pod to answer for it.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use k8s_openapi::api::core::v1::{Pod, PodStatus, ServiceSpec};
use kube::core::{Expression, Selector};

use crate::cluster::{Informer, Query};
use crate::error::Notice;
use crate::object::Object;
use crate::object::status::{pod_is_ready, why_pending};
use crate::plan::Effect;
use crate::run::{Action, Context, Outcome};

const LOOK_EVERY: Duration = Duration::from_millis(20);

pub struct AwaitBackend(Query);

impl AwaitBackend {
    /// None if the Service selects no pods.
    pub fn of(service: &Object) -> Option<Self> {
        let labels =
            service.spec::<ServiceSpec>().ok()?.selector.filter(|labels| !labels.is_empty())?;
        let selector: Selector =
            labels.into_iter().map(|(key, value)| Expression::Equal(key, value)).collect();
        Some(Self(Query::of::<Pod>(service.namespace()).labels(selector)))
    }
}

#[async_trait]
impl Action for AwaitBackend {
    fn effect(&self) -> Effect {
        Effect::Reads
    }

    fn watches(&self) -> Vec<Query> {
        vec![self.0.clone()]
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let pods = context.informer(&self.0).await?;
        while let Some(cause) = obstacle(&pods) {
            let message = format!("{} has no ready pod{cause}", context.subject());
            let hint = "if its pods need their webhook in order to start, pass --force-webhooks";
            context.stalled(vec![pods.trouble().unwrap_or(Notice::new(message).hint(hint))]);
            context.sleep(LOOK_EVERY).await?;
        }
        Ok(Outcome::Done)
    }
}

/// None once a pod is ready.
fn obstacle(pods: &Informer) -> Option<String> {
    let mut cause = String::new();
    for pod in pods.objects().iter().filter(|pod| !pod.meta.is_terminating()) {
        let status: PodStatus = pod.status().unwrap_or_default();
        if pod_is_ready(&status) {
            return None;
        }
        cause = why_pending(&status).map_or(cause, |why| format!(": {pod} {why}"));
    }
    Some(cause)
}
