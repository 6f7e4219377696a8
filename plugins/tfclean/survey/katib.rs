//! Reads one Experiment, and whether Katib's controller runs.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use futures::future::try_join;
use k8s_openapi::api::apps::v1::{Deployment, DeploymentStatus};
use teardown::cluster::{Cluster, Query};
use teardown::error::Notice;
use teardown::kubectl::Kubectl;
use teardown::object::Object;

use crate::model::kinds::EXPERIMENT;
use crate::model::kinds::experiment::{CONTROLLER, Experiment, SUGGESTION};

/// With its Suggestion.
pub async fn experiment(
    cluster: &Cluster,
    namespace: &str,
    name: &str,
) -> Result<(Experiment, Object)> {
    let discovery = cluster.discover().await.context("cannot list the server's APIs")?;
    let get = async |kind: &str| {
        let Some(served) = discovery.find(EXPERIMENT.group, kind) else {
            let is_failing = discovery.is_failing(EXPERIMENT.group);
            ensure!(!is_failing, "the API {} does not answer", EXPERIMENT.group);
            bail!("this cluster does not serve Katib's {kind}s");
        };
        let found = cluster.get(&served.resource, Some(namespace), name).await?;
        found.with_context(|| format!("no {kind} is named {name:?} in namespace {namespace}"))
    };
    let (experiment, suggestion) = try_join(get(EXPERIMENT.name), get(SUGGESTION)).await?;
    Ok((Experiment::of(&experiment)?, suggestion))
}

/// Set only if Katib's controller is certainly not running. Many users may not look, and it may run
/// under another name; then a wait that lasts says what to check.
pub async fn outage(cluster: &Cluster) -> Option<Notice> {
    let query = Query::of::<Deployment>(None).field("metadata.name", CONTROLLER);
    let controllers = cluster.list(&query).await.ok()?;
    let is_down = |controller: &Arc<Object>| {
        controller
            .status()
            .is_ok_and(|status: DeploymentStatus| status.ready_replicas.unwrap_or_default() == 0)
    };
    if !controllers.iter().all(is_down) {
        return None;
    }
    let controller = controllers.first()?;
    let message = format!("the Katib controller is not running: {controller} has no ready pod");
    Some(Notice::new(message).hint(Kubectl::on("describe", controller)))
}
