//! A finalizer whose controller has gone holds its object for ever.

use teardown::text;

use super::{Draft, Verdicts};
use crate::model::finalizers;
use crate::plan::operator::Operator;

pub fn without_controller(draft: &Draft) -> Verdicts {
    let operator = Operator::of(draft);
    let mut verdicts = Verdicts::default();
    for (name, mut objects) in finalizers::holding(draft.going.objects()) {
        if draft.options.remove_finalizers.includes(name) || operator.has_abandoned(name) {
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
