//! Pods that would have nowhere to go.

use std::collections::BTreeMap;

use itertools::Itertools;
use teardown::error::Notice;
use teardown::{Plan, text};

use crate::model::{Limit, Pod};
use crate::plan::assessment::Assessment;
use crate::plan::fit::Unschedulable;

pub fn check(assessment: &Assessment, plan: &mut Plan) {
    let index = &assessment.inventory.index;
    let mut grouped = BTreeMap::<_, Vec<&Pod>>::new();
    for Unschedulable { pod, unfit, autoscaler } in &assessment.unschedulable {
        grouped.entry((*unfit, *autoscaler)).or_default().push(pod);
    }
    for ((unfit, autoscaler), pods) in grouped {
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
        let notice = Notice::new(message);
        if let Some(name) = autoscaler {
            plan.warnings.push(notice.hint(format!("{name} can add a node that fits")));
        } else if assessment.drain.options.allow_pending {
            plan.warnings.push(notice);
        } else {
            let hint = "add nodes first, or pass --allow-pending to leave them Pending";
            plan.blockers.push(notice.hint(hint));
        }
    }
}
