//! Argo CD and Flux put back what they manage.

use anyhow::Result;
use itertools::Itertools;
use teardown::object::marks::Manager;
use teardown::text;

use crate::planner::Draft;

pub fn check(draft: &mut Draft) -> Result<()> {
    let members =
        draft.members_where(|it| !draft.options.ignore_gitops && !it.meta.is_terminating());
    let managed =
        members.iter().filter_map(|object| Some((Manager::gitops(&object.meta)?, object)));
    for (manager, objects) in managed.into_group_map().into_iter().sorted_by(|a, b| a.0.cmp(&b.0)) {
        draft.block(
            format!("{manager} manages {} and would put it back", text::some_of(objects)),
            "remove it there; if that no longer syncs, pass --ignore-gitops",
        );
    }
    Ok(())
}
