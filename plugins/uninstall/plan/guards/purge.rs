//! What Helm would leave. It goes with `--purge`, and is otherwise listed.

use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use teardown::object::{Crd, Key, Object};

use super::{Draft, Verdicts};
use crate::model::{Origin, is_workload};
use crate::plan::{claims, protection};

/// The draft has kept them, unless the flag was given.
pub fn policies(draft: &Draft) -> Verdicts {
    let kept =
        draft.add_on.candidates.iter().filter(|it| it.policy.is_some() && it.objection.is_none());
    let kept = kept.map(|candidate| &candidate.object).filter(|object| {
        !draft.options.purge
            && is_free(draft, object)
            && !(object.is::<Secret>() && claims::lasting(draft).is_some())
    });
    Verdicts { unpurged: kept.cloned().collect(), ..Verdicts::default() }
}

/// Helm installs a subchart's `crds/` and records nothing about them.
pub fn subcharts(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    let Some(release) = &draft.add_on.release else { return verdicts };
    let is_candidate =
        |crd: &Object| draft.add_on.candidates.iter().any(|it| it.object.uid() == crd.uid());
    let crds = draft.inventory.seen::<Crd>().filter(|crd| !is_candidate(crd));
    let kinds = crds
        .filter_map(|crd| Some((crd, draft.inventory.catalog().definition(crd)?.resource()?)))
        .collect_vec();
    // An operator only reads some of its kinds, so one that it edits speaks for the group.
    let edited = kinds.iter().map(|(_, kind)| kind).filter(|kind| draft.evidence.looks_after(kind));
    let groups = edited.map(|kind| &kind.group).collect_vec();
    for (crd, kind) in &kinds {
        if groups.contains(&&kind.group)
            && draft.profile.reads.name(kind)
            && release.may_have_brought(crd)
        {
            purge(draft, crd, "a subchart's, by the add-on's roles", &mut verdicts);
        }
    }
    verdicts
}

pub fn by_products(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    if draft.add_on.by_products.is_empty() || draft.staying().any(|object| is_workload(object)) {
        return verdicts;
    }
    let made_crds = draft.add_on.by_products.iter().filter(|(it, _)| it.is::<Crd>());
    let made_crds = made_crds.map(|(crd, _)| crd.name()).collect_vec();
    let needs_keys = claims::lasting(draft).is_some()
        || draft.staying().any(|it| draft.evidence.owns_kind_of(it));
    for (object, maker) in &draft.add_on.by_products {
        let is_instance = made_crds.contains(&object.resource.to_string().as_str());
        let is_purged = draft.member(object).is_some_and(|it| it.origin == Origin::Found);
        if is_instance || (draft.goes(object) && !is_purged) {
            continue;
        }
        let reason = format!("{maker} made it");
        // In other people's namespaces an operator makes things for them, such as certificates.
        let is_elsewhere = object.namespace().is_some_and(|name| !draft.evidence.runs_in(name));
        let is_precious = object.is::<Secret>() || is_workload(object);
        if let Some(user) = draft.remaining_users(&Key::of(object)).next() {
            verdicts.spare(object, format!("{reason}, and {user} uses it"));
        } else if (is_elsewhere && !object.is::<ConfigMap>()) || (is_precious && needs_keys) {
            verdicts.spare(object, format!("{reason}, perhaps for somebody else"));
        } else {
            purge(draft, object, &reason, &mut verdicts);
        }
    }
    verdicts
}

fn purge(draft: &Draft, object: &Arc<Object>, reason: &str, verdicts: &mut Verdicts) {
    if draft.options.purge {
        verdicts.remove(object, Origin::Found, reason);
    } else if !draft.goes(object) && protection::of(object, draft.add_on, draft.options).is_none() {
        verdicts.spare(object, format!("{reason}; --purge removes it"));
        verdicts.unpurged.extend(is_free(draft, object).then(|| object.clone()));
    }
}

fn is_free(draft: &Draft, object: &Object) -> bool {
    protection::of(object, draft.add_on, draft.options).is_none()
        && !(object.is::<Crd>() && draft.options.keep_crds)
}
