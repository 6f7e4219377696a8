//! A finalizer sets off a cleanup that we cannot see. If its controller has gone, it holds its object for ever.

use teardown::text;

use super::{Draft, Verdicts};
use crate::model::finalizers;
use crate::model::managed::Managed;
use crate::plan::operator::Operator;

pub fn with_controller(draft: &Draft) -> Verdicts {
    let mut verdicts = Verdicts::default();
    let resources =
        draft.going.objects().filter(|it| it.resource.is_custom() && !it.meta.is_terminating());
    let triggers = Operator::of(draft).triggers;
    let resources = resources.filter(|it| triggers.iter().all(|trigger| trigger.uid() != it.uid()));
    for (name, mut objects) in finalizers::holding(resources) {
        if draft.profile.prunes(name)
            || (draft.profile.controller_is_gone && draft.evidence.owns_finalizer(name))
        {
            continue;
        }
        objects.sort_by_cached_key(ToString::to_string);
        let mut managed = Vec::new();
        for object in &objects {
            let Managed { external, objects } = Managed::by(object);
            verdicts.irreversible |= external.is_some();
            let dependents =
                draft.inventory.dependents(object.uid()).iter().map(ToString::to_string);
            managed.extend(external.into_iter().chain(objects).chain(dependents));
        }
        let what = if managed.is_empty() {
            "what it has made for that".into()
        } else {
            text::some_of(managed)
        };
        let held = text::some_of(objects);
        verdicts.warn(
            format!(
                "the controller behind {name} will clean up after {held}, and may delete {what}"
            ),
            "",
        );
    }
    verdicts
}

pub fn without_controller(draft: &Draft) -> Verdicts {
    let operator = Operator::of(draft);
    let mut verdicts = Verdicts::default();
    for (name, mut objects) in finalizers::holding(draft.going.objects()) {
        if draft.options.remove_finalizers.includes(name)
            || operator.has_abandoned(name)
            || draft.profile.prunes(name)
        {
            continue;
        }
        objects.sort_by_cached_key(ToString::to_string);
        let flag = format!("--remove-finalizers={}", text::shell_word(name));
        if draft.profile.controller_is_gone && draft.evidence.owns_finalizer(name) {
            let held = text::some_of(objects);
            verdicts.block(
                format!("the finalizer {name} is on {held}, and the controller that removes it is not running"),
                format!("start the controller again, or skip its cleanup with {flag}"),
            );
        } else if let Some(held) = objects.iter().find(|object| object.meta.is_terminating()) {
            verdicts.warn(
                format!("{held} is terminating already, and held by the finalizer {name}"),
                format!("if its controller has gone for good, pass {flag}"),
            );
        }
    }
    verdicts
}
