//! Takes the webhooks and APIServices that call certain Services out of the cluster.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use serde_json::json;
use teardown::error::Notice;
use teardown::object::Object;
use teardown::plan::{Step, Verb};
use teardown::run::actions::{Delete, Edit, Patch, Verdict};

use crate::model::{Key, callers};

/// Deletes `caller`, or only its entries that call `services`. None if it calls none of them.
pub fn removal(caller: &Arc<Object>, services: &BTreeSet<Key>) -> Result<Option<Step>> {
    let backends = callers::backends(caller)?;
    let Some(service) = backends.iter().flatten().find(|it| services.contains(it)) else {
        return Ok(None);
    };
    if all_call(caller, services)? {
        return Ok(Some(
            only_if_all_call(Delete::new(caller), services).step(format!("calls {service}")),
        ));
    }
    let services = services.clone();
    let trim = Patch::new(caller, move |current| {
        let mut webhooks = callers::webhooks(current)?;
        let before = webhooks.len();
        webhooks
            .retain(|it| !callers::backend_of_webhook(it).is_some_and(|it| services.contains(&it)));
        Ok(if webhooks.len() < before {
            Edit::Merge(json!({"webhooks": webhooks}))
        } else {
            Edit::Unneeded
        })
    });
    Ok(Some(trim.backed_up().step(Verb::PATCH, format!("loses its webhooks that call {service}"))))
}

/// Someone else may have added a webhook since the plan was made.
pub fn only_if_all_call(delete: Delete, services: &BTreeSet<Key>) -> Delete {
    let services = services.clone();
    delete.guard(Vec::new(), move |current, _| {
        let shared = Notice::new("it now calls another Service too").hint("run again");
        Ok(if all_call(current, &services)? { Verdict::Proceed } else { Verdict::Block(shared) })
    })
}

fn all_call(caller: &Object, services: &BTreeSet<Key>) -> Result<bool> {
    let backends = callers::backends(caller)?;
    Ok(backends.iter().all(|backend| backend.as_ref().is_some_and(|it| services.contains(it))))
}
