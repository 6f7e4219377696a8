//! What the user has named, or asked for with a flag, is done or refused.

use itertools::Itertools;
use k8s_openapi::api::core::v1::Namespace;
use teardown::object::{Crd, Key};
use teardown::text;

use super::{Draft, Verdicts};
use crate::model::{Candidate, Origin, is_workload};
use crate::plan::protection::{claim_on, is_built_in};

pub fn targets(draft: &Draft) -> Verdicts {
    let (add_on, mut verdicts) = (draft.add_on, Verdicts::default());
    // A rerun finds what the first run kept, beside what that removed.
    let is_all_kept = draft.members().next().is_none()
        && add_on.release.is_none()
        && add_on.absent.is_empty()
        && add_on.journals.is_empty()
        && !draft.options.ignore_not_found;
    let has_own_namespace =
        add_on.candidates.iter().any(|it| it.object.is::<Namespace>() && !is_built_in(&it.object));
    let is_wanted = |Candidate { object, origin, .. }: &&Candidate| {
        let is_meant = *origin == Origin::Declared
            || is_workload(object)
            || add_on.other_releases.claim_on(object).is_some();
        let is_flagged = draft.options.delete_namespace
            && object.is::<Namespace>()
            && (!origin.is_broad() || object.name() == add_on.namespace)
            && !(has_own_namespace && is_built_in(object));
        add_on.named.contains(&Key::of(object))
            || is_flagged
            || (is_all_kept && is_meant && !(draft.options.keep_crds && object.is::<Crd>()))
    };
    let refused = add_on.candidates.iter().filter(is_wanted);
    let refused = refused.filter_map(|it| Some((draft.why_staying(&it.object)?, &it.object)));
    for (reason, objects) in refused.unique_by(|(_, it)| it.uid()).into_group_map() {
        verdicts.block(format!("{} would stay: {reason}", text::some_of(objects)), "");
    }
    verdicts
}

/// `--delete-custom-resources` under a CRD that stays.
pub fn custom_resources(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    let staying =
        draft.staying().filter(|it| it.is::<Crd>() && draft.options.delete_custom_resources);
    for crd in staying {
        let instances = draft.inventory.contents(crd).into_iter();
        let left = instances.filter(|it| draft.remains(it) && claim_on(it, draft.add_on).is_none());
        let left = text::some_of(left);
        if !left.is_empty() && !super::crds::is_only_kept_by_policy(draft, crd) {
            let reason = draft.why_staying(crd).unwrap_or_default();
            let message =
                format!("--delete-custom-resources would leave {left}, as {crd} stays: {reason}");
            verdicts.block(message, "leave the flag out, or delete those first");
        }
    }
    verdicts
}
