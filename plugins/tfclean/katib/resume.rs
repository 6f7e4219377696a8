//! `kubectl tfclean resume`: undoes a release.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use async_trait::async_trait;
use futures::future::{join, try_join};
use jiff::Timestamp;
use serde_json::json;
use teardown::cluster::{Cluster, Feed, Query};
use teardown::conditions::{Cause, SuggestionStatus, Truth};
use teardown::error::Notice;
use teardown::object::Object;
use teardown::plan::{Plan, Step, Verb};
use teardown::run::actions::{Edit, Patch};
use teardown::run::{Action, Context, Outcome};

use super::{RELEASED, no_reaction, outage};
use crate::workloads::EXPERIMENT;
use crate::workloads::experiment::{Experiment, ResumePolicy, SUGGESTION};

pub async fn resume(cluster: &Cluster, namespace: &str, name: &str) -> Result<Plan> {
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
    let objects = async { try_join(get(EXPERIMENT.name), get(SUGGESTION)).await };
    let (objects, outage) = join(objects, outage(cluster)).await;
    let (experiment, suggestion) = objects?;
    plan(&Experiment::of(&experiment)?, &suggestion.into(), outage)
}

pub(super) fn plan(
    experiment: &Experiment,
    suggestion: &Arc<Object>,
    outage: Option<Notice>,
) -> Result<Plan> {
    let (mut plan, status) = (Plan::default(), suggestion.status::<SuggestionStatus>()?);
    if !status.is_succeeded() && !status.is_restarting() {
        plan.when_empty = Some(Notice::new(format!("{suggestion} has not been released.")));
        return Ok(plan);
    }
    let refusal = match experiment.resume_policy() {
        ResumePolicy::Never => Some(Notice::new("the Experiment's resumePolicy is Never")),
        ResumePolicy::FromVolume => Some(
            Notice::new("the Experiment's resumePolicy is FromVolume, so Katib resumes it itself")
                .hint("raise its spec.maxTrialCount"),
        ),
        ResumePolicy::LongRunning => not_ours(suggestion, &status),
    };
    plan.blockers.extend(refusal.or(outage));
    if !plan.blockers.is_empty() {
        return Ok(plan);
    }
    plan.warnings.extend(
        experiment
            .loss_on_release()
            .map(|loss| Notice::new(format!("on a release, {loss}")).hint("new trials may fail")),
    );
    let patch = Patch::new(suggestion, mark_restarting).subresource("status");
    let marked = plan.add(patch.step(Verb("resume", "resumed"), "it was released by tfclean"));
    let reason = "until Katib's new Deployment is ready";
    plan.add(
        Step::new(Verb::WAIT, suggestion, reason, AwaitReady(suggestion.clone())).after([marked]),
    );
    Ok(plan)
}

fn not_ours(suggestion: &Object, status: &SuggestionStatus) -> Option<Notice> {
    (status.is_succeeded() && !status.succeeded_because(RELEASED))
        .then(|| Notice::new(format!("{suggestion} was marked Succeeded by something else")))
}

fn mark_restarting(suggestion: &Object) -> Result<Edit> {
    let mut status: SuggestionStatus = suggestion.status()?;
    if let Some(blocker) = not_ours(suggestion, &status) {
        return Ok(Edit::Block(blocker));
    }
    if !status.is_succeeded() {
        return Ok(Edit::Unneeded);
    }
    let (reason, message) = (SuggestionStatus::RESTART_REASON, "Suggestion is not running");
    status.mark_running(Truth::False, Cause { reason, message, at: Timestamp::now() });
    Ok(Edit::Merge(json!({"status": status})))
}

struct AwaitReady(Arc<Object>);

impl AwaitReady {
    fn query(&self) -> Query {
        Query::new(self.0.resource.clone(), self.0.namespace())
    }
}

#[async_trait]
impl Action for AwaitReady {
    fn feeds(&self) -> Vec<Query> {
        vec![self.query()]
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let is_settled = |feed: &Feed| {
            let is_ready = |status: SuggestionStatus| status.is_deployment_ready();
            feed.current(&self.0).is_none_or(|it| it.status().is_ok_and(is_ready))
        };
        let stall = no_reaction(&self.0, "report a ready Deployment");
        context.until(&self.query(), &stall, is_settled).await?;
        let exists = context.feed(&self.query()).await?.current(&self.0).is_some();
        ensure!(exists, "{} has been deleted", self.0);
        Ok(Outcome::Done)
    }
}
