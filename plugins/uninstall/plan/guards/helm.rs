//! What only a Helm release has.

use std::sync::Arc;

use itertools::Itertools;
use teardown::object::{Crd, Object, Resource};
use teardown::text;

use super::{Draft, Verdicts};
use crate::plan::hook_rights;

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
    let is_guarded = |object: &&Arc<Object>| {
        draft.evidence.owns_kind_of(object) || (object.is::<Crd>() && draft.options.keep_crds)
    };
    let kept = draft.staying().filter(is_guarded).sorted_by_key(|it| it.is::<Crd>()).collect_vec();
    if kept.is_empty() || draft.options.run_hooks {
        return verdicts;
    }
    let kinds = kept.iter().map(|object| object.resource.clone()).chain([Resource::of::<Crd>()]);
    let hooks = hook_rights::able_to_delete(draft, &kinds.unique().collect_vec());
    if !hooks.is_empty() {
        let (hooks, kept) =
            (text::some_of(hooks.iter().map(|it| &it.manifest.key)), text::some_of(kept));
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

/// `helm install --create-namespace` labels the namespace with its own name, and records nothing.
pub fn namespace(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    if let Some(namespace) = draft.add_on.release_namespace()
        && namespace.meta.label("name") == Some(namespace.name())
        && !draft.is_member(namespace)
        && !draft.options.delete_namespace
    {
        verdicts.spare(namespace, "it is not part of the release; --delete-namespace deletes it");
    }
    verdicts
}
