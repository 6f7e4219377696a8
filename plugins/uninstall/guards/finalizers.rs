//! A finalizer whose controller has gone holds its object for ever.

use std::collections::HashSet;

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::Pod;
use teardown::object::Resource;
use teardown::text;

use crate::model::finalizers;
use crate::planner::Draft;

/// Only if the add-on has a controller, and it is certain that none of its pods runs.
pub fn controller_is_gone(draft: &Draft) -> bool {
    let lasting = draft.snapshot.parts().filter(|part| !part.is::<Job>() && !part.is::<CronJob>());
    let accounts: HashSet<_> =
        lasting.filter_map(|part| Some(&draft.footprint(part)?.account)).collect();
    let operators = draft.operators();
    let named: HashSet<_> = accounts.iter().copied().filter(|it| operators.contains(it)).collect();
    let controllers = if named.is_empty() { accounts } else { named };
    let own = draft.own_pods();
    let mut pods =
        draft.world.pods().filter(|(pod, state)| state.running && own.contains(pod.uid()));
    !controllers.is_empty()
        && controllers
            .iter()
            .all(|it| draft.world.covers(&Resource::of::<Pod>(), it.namespace.as_deref()))
        && !pods.any(|(_, state)| controllers.contains(&state.footprint.account))
}

pub fn check(draft: &mut Draft) -> Result<()> {
    let (going, is_gone) = (draft.going(), controller_is_gone(draft));
    let holds = going.values().flat_map(|it| finalizers::custom(it).map(move |name| (name, it)));
    let holds = holds.filter(|(name, _)| !draft.releases(name)).into_group_map();
    for (name, mut objects) in holds.into_iter().sorted_by_key(|(name, _)| *name) {
        objects.sort_by_cached_key(ToString::to_string);
        let flag = format!("--remove-finalizers={}", text::shell_word(name));
        if is_gone && draft.signature.owns_finalizer(name) {
            let held = text::some_of(objects);
            draft.block(
                format!("the finalizer {name} is on {held}, and the controller that removes it is not running"),
                format!("start the controller again, or skip its cleanup with {flag}"),
            );
        } else if let Some(held) = objects.iter().find(|object| object.meta.is_terminating()) {
            draft.warn(
                format!("{held} is terminating already, and held by the finalizer {name}"),
                format!("if its controller has gone for good, pass {flag}"),
            );
        }
    }
    Ok(())
}
