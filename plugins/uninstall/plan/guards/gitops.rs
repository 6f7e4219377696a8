//! Argo CD and Flux put back what they manage.

use anyhow::Result;
use itertools::Itertools;
use teardown::object::marks::Manager;
use teardown::text;

use crate::plan::draft::Draft;
use crate::plan::verdict::Verdict;

pub fn managed(draft: &Draft) -> Result<Vec<Verdict>> {
    if draft.options.ignore_gitops {
        return Ok(Vec::new());
    }
    let live = draft.members().filter(|object| !object.meta.is_terminating());
    let managed = live.filter_map(|object| Some((Manager::gitops(&object.meta)?, object)));
    let blockers = managed.into_group_map().into_iter().map(|(manager, objects)| {
        Verdict::block(
            format!("{manager} manages {} and would put it back", text::some_of(objects)),
            "remove it there; if that no longer syncs, pass --ignore-gitops",
        )
    });
    Ok(blockers.collect())
}
