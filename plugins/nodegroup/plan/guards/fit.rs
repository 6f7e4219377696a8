//! Pods that would have nowhere to go.

use std::collections::BTreeMap;

use itertools::Itertools;
use teardown::error::Notice;
use teardown::text;

use super::{Code, Finding};
use crate::model::{Autoscaler, Limit};
use crate::plan::assessment::Assessment;
use crate::plan::fit::Unschedulable;

pub fn check<'a>(assessment: &Assessment<'a>) -> Vec<Finding<'a>> {
    let index = &assessment.inventory.index;
    let mut grouped = BTreeMap::<_, Vec<_>>::new();
    for Unschedulable { pod, unfit, autoscaler } in &assessment.fit.unschedulable {
        grouped.entry((*unfit, *autoscaler)).or_default().push(*pod);
    }
    let unfit = grouped.into_iter().map(|((unfit, autoscaler), pods)| {
        let workloads =
            text::some_of(pods.iter().map(|pod| index.workload_of(pod)).sorted().dedup());
        let (count, names) = (text::count(pods.len(), "pod"), text::some_of(&pods));
        let mut message =
            format!("no remaining node fits {count} of {workloads} ({}): {names}", unfit.reason());
        let budgets = pods.iter().filter_map(|pod| match assessment.drain.limit_of(index, pod) {
            Limit::Budget(budget) => Some(budget.object.to_string()),
            _ => None,
        });
        let budgets = budgets.unique().collect_vec();
        if !budgets.is_empty() {
            message +=
                &format!("; while they are Pending, {} may hold the drain", text::some_of(budgets));
        }
        let (notice, brief) =
            (Notice::new(message), format!("no other node fits it ({})", unfit.reason()));
        if let Some(autoscaler) = autoscaler {
            let hint = match autoscaler {
                Autoscaler::ClusterAutoscaler => "cluster-autoscaler can add a node that fits",
                Autoscaler::Karpenter => {
                    "Karpenter can add a node that fits; a drain has it do so first, through placeholder pods in kube-system"
                }
            };
            Code::NeedsNewNode.warning(pods, brief, notice.hint(hint))
        } else if assessment.drain.options.allow_pending {
            Code::Unschedulable.warning(pods, brief, notice)
        } else {
            let hint = "add nodes first, or pass --allow-pending to leave them Pending";
            Code::Unschedulable.blocker(pods, brief, notice.hint(hint))
        }
    });
    let preempting = Some(&assessment.fit.preempting).filter(|pods| !pods.is_empty()).map(|pods| {
        let why = format!(
            "these fit only by preempting pods of a lower priority: {}",
            text::some_of(pods)
        );
        Code::Preempts.warning(
            pods.clone(),
            "it would preempt other pods",
            Notice::new(why).hint("add nodes first"),
        )
    });
    unfit.chain(preempting).collect()
}
