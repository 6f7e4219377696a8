//! Argo CD and Flux put back what they manage.

use itertools::Itertools;
use teardown::object::marks::Manager;
use teardown::text;

use super::{Draft, Verdicts};

pub fn managed(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    if draft.options.ignore_gitops {
        return verdicts;
    }
    let live = draft.members().filter(|object| !object.meta.is_terminating());
    let managed = live.filter_map(|object| Some((Manager::gitops(&object.meta)?, object)));
    for (manager, objects) in managed.into_group_map() {
        let message = format!("{manager} manages {} and would put it back", text::some_of(objects));
        verdicts.block(message, "remove it there; if that no longer syncs, pass --ignore-gitops");
    }
    verdicts
}
