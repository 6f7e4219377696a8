//! No guard can limit a hook, and some wipe the very things that are being kept.

use anyhow::Result;
use teardown::text;

use crate::planner::Draft;
use crate::sources::helm::Event;

pub fn check(draft: &mut Draft) -> Result<()> {
    let options = draft.options;
    let Some(release) = draft.snapshot.release.as_ref().filter(|_| !options.no_hooks) else {
        return Ok(());
    };
    for cause in &release.unreadable_hooks {
        draft.block(
            format!("cannot run the delete hook {cause}"),
            "--no-hooks uninstalls without it",
        );
    }
    let due = Event::ALL.into_iter().flat_map(|event| release.hooks_due(event));
    let hooks = text::some_of(due.filter(|it| !it.command().is_empty()).map(|it| &it.manifest.key));
    let kept = text::some_of(draft.kept().filter(|object| draft.is_of_own_kind(object)));
    if !hooks.is_empty() && !kept.is_empty() && !options.run_hooks {
        draft.block(
            format!("the delete hook {hooks} may delete what is being kept: {kept}"),
            "read its command in the plan, then pass --no-hooks or --run-hooks",
        );
    }
    Ok(())
}
