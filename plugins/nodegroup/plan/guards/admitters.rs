//! Webhooks that admit pods, and would lose their last pod for good.

use std::sync::Arc;

use itertools::Itertools;
use teardown::error::Notice;
use teardown::text;

use super::{Code, Finding};
use crate::model::{Admitter, Pod, WorkloadKind};
use crate::plan::assessment::Assessment;

pub fn check<'a>(assessment: &Assessment<'a>) -> Vec<Finding<'a>> {
    if assessment.drain.options.stops_everything {
        return Vec::new();
    }
    let findings = assessment
        .inventory
        .surroundings
        .admitters
        .iter()
        .filter_map(|it| check_one(assessment, it));
    findings.unique_by(|finding| finding.pods[0].uid()).collect()
}

fn check_one<'a>(assessment: &Assessment<'a>, admitter: &Admitter) -> Option<Finding<'a>> {
    let Assessment { inventory, fit, .. } = assessment;
    let index = &inventory.index;
    let pods = assessment.moving_if(|pod| admitter.has(pod) && index.is_serving(pod));
    if pods.is_empty()
        || admitter.pods(index).filter(|pod| index.is_serving(pod)).count() > pods.len()
    {
        return None;
    }
    let fits_nowhere = |pod: &Pod| {
        fit.unschedulable.iter().any(|it| it.pod.uid() == pod.uid() && it.autoscaler.is_none())
    };
    let obstacle = |pod: &&Arc<Pod>| {
        let is_refused = pods.len() == 1
            && !assessment.starts_first(pod)
            && admitter.guards_itself(pod, &inventory.surroundings.namespaces);
        match index.workload_of(pod).kind {
            WorkloadKind::Bare => {
                Some(("no controller would bring it back", "run it from a Deployment"))
            }
            _ if fits_nowhere(pod) => Some(("no remaining node fits it", "add nodes first")),
            _ if is_refused => Some((
                "without it, its own replacement would be refused",
                "add a replica, or exempt its namespace from the webhook",
            )),
            _ => None,
        }
    };
    let (why, hint) = *pods.iter().map(obstacle).collect::<Option<Vec<_>>>()?.first()?;
    let (webhook, names) = (&admitter.webhook, text::some_of(&pods));
    let notice =
        Notice::new(format!("webhook {webhook} admits pods, and only {names} serves it: {why}"));
    Some(Code::LastWebhookPod.blocker(
        pods,
        format!("it alone serves webhook {webhook}; {why}"),
        notice.hint(hint),
    ))
}
