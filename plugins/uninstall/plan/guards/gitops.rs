//! Argo CD and Flux put back what they manage.

use itertools::Itertools;
use teardown::object::marks::Manager;
use teardown::text;

use super::{Draft, Verdicts};
use crate::model::is_workload;

pub fn managed(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    if draft.options.ignore_gitops {
        return verdicts;
    }
    let live = draft.members().filter(|object| !object.meta.is_terminating());
    let managed = live.filter_map(|object| Some((Manager::gitops(&object.meta)?, object)));
    for (manager, objects) in
        managed.into_group_map().into_iter().filter(|(it, _)| !is_itself(draft, it))
    {
        let message = format!("{manager} manages {} and would put it back", text::some_of(objects));
        verdicts.block(message, "remove it there; if that no longer syncs, pass --ignore-gitops");
    }
    verdicts
}

/// A GitOps tool often manages its own parts, and stops doing so when its pods go.
fn is_itself(draft: &Draft, manager: &Manager) -> bool {
    let (kind, name) = match manager {
        Manager::ArgoCd { application } => ("Application", application),
        Manager::Flux { kind, name } => (*kind, name),
        Manager::Helm { .. } => return false,
    };
    // Either may put a namespace before the name.
    let name = name.rsplit(['/', '_']).next();
    let kinds =
        draft.profile.deployers.iter().flat_map(|it| &it.kinds).filter(|it| it.kind == kind);
    let mut here = kinds.flat_map(|it| draft.inventory.seen_of(&it.group, &it.kind));
    here.any(|object| Some(object.name()) == name) && draft.members().any(|it| is_workload(it))
}
