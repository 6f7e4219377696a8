//! What only a Helm release has.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Secret};
use teardown::kubectl::Kubectl;
use teardown::object::{Crd, Key};
use teardown::text;

use super::{Draft, Verdicts};
use crate::model::helm::Event;
use crate::model::{Candidate, Origin};
use crate::plan::protection::claim_on;

/// No guard can limit a hook, and some wipe the very things that are being kept.
pub fn hooks(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    let (Some(release), false) = (&draft.add_on.release, draft.options.no_hooks) else {
        return verdicts;
    };
    for cause in &release.unreadable_hooks {
        verdicts.block(
            format!("cannot run the delete hook {cause}"),
            "--no-hooks uninstalls without it",
        );
    }
    let due = Event::ALL.into_iter().flat_map(|event| release.hooks_due(event));
    let hooks = text::some_of(
        due.filter(|hook| !hook.programs().is_empty()).map(|hook| &hook.manifest.key),
    );

    let kept = text::some_of(draft.staying().filter(|object| draft.evidence.owns_kind_of(object)));
    if !hooks.is_empty() && !kept.is_empty() && !draft.options.run_hooks {
        verdicts.block(
            format!("the delete hook {hooks} may delete what is being kept: {kept}"),
            format!(
                "pass --no-hooks or --run-hooks, once you have read it: {}",
                release.name.show_hooks()
            ),
        );
    }
    verdicts
}

/// `helm uninstall` leaves what an install hook made, and such a Secret may be the key to a claim's data.
pub fn hook_secrets(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    let mounted = draft
        .members()
        .filter_map(|member| draft.profile.pods_of(member))
        .flat_map(|pods| &pods.uses);
    let mounted = mounted
        .filter(|used| draft.inventory.get(used).is_none_or(|live| !draft.goes(live)))
        .cloned();
    let mut staying = draft.staying().map(|object| Key::of(object)).chain(mounted);
    let (Some(release), Some(claim)) =
        (&draft.add_on.release, staying.find(Key::is::<PersistentVolumeClaim>))
    else {
        return verdicts;
    };
    for Candidate { object, origin, .. } in draft.removals() {
        if *origin == Origin::Hook && object.is::<Secret>() && !release.is_delete_hook(object) {
            verdicts.spare(object, format!("an install hook made it, and {claim} stays"));
        }
    }
    verdicts
}

/// `helm install --create-namespace` labels the namespace with its own name, and records nothing.
pub fn namespace(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    if let Some(namespace) = draft.add_on.release_namespace()
        && namespace.meta.label("name") == Some(namespace.name())
        && !draft.is_member(namespace)
    {
        verdicts.spare(namespace, "it is not part of the release; --delete-namespace deletes it");
    }
    verdicts
}

/// Helm installs a subchart's `crds/` and records nothing about them, so there is only suspicion.
pub fn subcharts(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    let Some(release) = &draft.add_on.release else { return verdicts };
    let way_out = format!("helm show crds CHART | {}", Kubectl::new(["uninstall", "-f", "-"]));
    for crd in draft.inventory.seen::<Crd>().filter(|crd| release.may_have_brought(crd)) {
        if !draft.goes(crd) && claim_on(crd, draft.add_on).is_none() {
            verdicts.spare(
                crd,
                format!("probably a subchart's, which Helm does not record: {way_out}"),
            );
        }
    }
    verdicts
}
