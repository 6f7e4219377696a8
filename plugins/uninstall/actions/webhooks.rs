//! Takes the webhooks and APIServices that call certain Services out of the cluster.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::json;
use teardown::error::Notice;
use teardown::object::{Key, Object};
use teardown::plan::Verb;
use teardown::run::actions::{Delete, Edit, Patch, Verdict};
use teardown::{Step, text};

use crate::model::webhooks::{self, calls_only};

/// Deletes `webhook`, or only its entries that call `services`. None if it calls none of them.
pub fn removal(webhook: &Arc<Object>, services: &BTreeSet<Key>) -> Option<Step> {
    let service = webhooks::calls(webhook, services).into_iter().next()?;
    if calls_only(webhook, services) {
        let delete = only_if_all_call(Delete::unsurveyed(webhook), services);
        return Some(delete.step(format!("calls {service}")));
    }
    let services = services.clone();
    let trim = Patch::new(webhook, move |current| {
        let mut entries = webhooks::entries(current)?;
        let before = entries.len();
        entries.retain(|entry| {
            webhooks::backend_of_entry(entry).is_none_or(|service| !services.contains(&service))
        });
        Ok(if entries.len() < before {
            Edit::Merge(json!({"webhooks": entries}))
        } else {
            Edit::Unneeded
        })
    });
    Some(trim.backed_up().step(Verb::PATCH, format!("loses its webhooks that call {service}")))
}

/// Someone else may have added a webhook since the plan was made.
pub fn only_if_all_call(delete: Delete, services: &BTreeSet<Key>) -> Delete {
    let services = services.clone();
    delete.guard(Vec::new(), move |current, _| {
        let shared = Notice::new("it now calls another Service too").hint("run again");
        Ok(if calls_only(current, &services) { Verdict::Proceed } else { Verdict::Block(shared) })
    })
}

/// Makes `crd` serve every version as it is stored, if it still converts through one of `services`.
pub fn stop_converting(crd: &Arc<Object>, services: &BTreeSet<Key>) -> Step {
    let reason = format!(
        "serves every version unconverted, as it converts through {}",
        text::some_of(services)
    );
    let services = services.clone();
    let patch = Patch::new(crd, move |current| {
        let patch = json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}});
        Ok(if calls_only(current, &services) { Edit::Merge(patch) } else { Edit::Unneeded })
    });
    patch.backed_up().step(Verb::PATCH, reason)
}
