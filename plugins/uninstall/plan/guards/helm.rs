//! What only a Helm release has.

use anyhow::Result;
use k8s_openapi::api::core::v1::Namespace;
use teardown::kubectl::Kubectl;
use teardown::object::{Crd, Key};
use teardown::text;

use crate::model::helm::Event;
use crate::plan::draft::Draft;
use crate::plan::protection::claim_on;
use crate::plan::verdict::Verdict;

/// No guard can limit a hook, and some wipe the very things that are being kept.
pub fn hooks(draft: &Draft) -> Result<Vec<Verdict>> {
    let (Some(release), false) = (&draft.add_on.release, draft.options.no_hooks) else {
        return Ok(Vec::new());
    };
    let mut verdicts = Vec::new();
    for cause in &release.unreadable_hooks {
        verdicts.push(Verdict::block(
            format!("cannot run the delete hook {cause}"),
            "--no-hooks uninstalls without it",
        ));
    }
    let due = Event::ALL.into_iter().flat_map(|event| release.hooks_due(event));
    let hooks =
        text::some_of(due.filter(|hook| !hook.command().is_empty()).map(|hook| &hook.manifest.key));
    let staying = draft.staying().map(|staying| &staying.object);
    let kept = text::some_of(staying.filter(|object| draft.evidence.owns_kind_of(object)));
    if !hooks.is_empty() && !kept.is_empty() && !draft.options.run_hooks {
        verdicts.push(Verdict::block(
            format!("the delete hook {hooks} may delete what is being kept: {kept}"),
            "read its command in the plan, then pass --no-hooks or --run-hooks",
        ));
    }
    Ok(verdicts)
}

/// `helm install --create-namespace` labels the namespace with its own name, and records nothing.
pub fn namespace(draft: &Draft) -> Result<Vec<Verdict>> {
    if draft.add_on.release.is_some()
        && let Some(namespace) =
            draft.inventory.get(&Key::named::<Namespace>(None, &draft.add_on.namespace))
        && namespace.meta.label("name") == Some(namespace.name())
        && !draft.is_member(namespace)
    {
        return Ok(vec![Verdict::spare(
            namespace,
            "it is not part of the release; --delete-namespace deletes it",
        )]);
    }
    Ok(Vec::new())
}

/// Helm installs a subchart's `crds/` and records nothing about them, so there is only suspicion.
pub fn subcharts(draft: &Draft) -> Result<Vec<Verdict>> {
    let Some(release) = &draft.add_on.release else { return Ok(Vec::new()) };
    let suspects = draft.inventory.seen::<Crd>().filter(|crd| {
        !draft.goes(crd) && release.may_have_brought(crd) && claim_on(crd, draft.add_on).is_none()
    });
    let way_out = Kubectl::new(["uninstall", "-f", "-"]);
    let reason = format!(
        "probably a subchart's, which Helm does not record: helm show crds CHART | {way_out}"
    );
    Ok(suspects.map(|crd| Verdict::spare(crd, &reason)).collect())
}
