//! A finalizer whose controller has gone holds its object for ever.

use anyhow::Result;
use itertools::Itertools;
use teardown::text;

use crate::model::finalizers;
use crate::plan::draft::Draft;
use crate::plan::operator::Operator;
use crate::plan::verdict::Verdict;

pub fn without_controller(draft: &Draft) -> Result<Vec<Verdict>> {
    let operator = Operator::of(draft);
    let holds = draft
        .going
        .objects()
        .flat_map(|object| finalizers::custom(object).map(move |name| (name, object)));
    let holds = holds.filter(|(name, _)| {
        !draft.options.remove_finalizers.includes(name) && !operator.has_abandoned(name)
    });
    let mut verdicts = Vec::new();
    for (name, mut objects) in holds.into_group_map() {
        objects.sort_by_cached_key(ToString::to_string);
        let flag = format!("--remove-finalizers={}", text::shell_word(name));
        if draft.profile.controller_is_gone && draft.evidence.owns_finalizer(name) {
            let held = text::some_of(objects);
            verdicts.push(Verdict::block(
                format!("the finalizer {name} is on {held}, and the controller that removes it is not running"),
                format!("start the controller again, or skip its cleanup with {flag}"),
            ));
        } else if let Some(held) = objects.iter().find(|object| object.meta.is_terminating()) {
            verdicts.push(Verdict::warn(
                format!("{held} is terminating already, and held by the finalizer {name}"),
                format!("if its controller has gone for good, pass {flag}"),
            ));
        }
    }
    Ok(verdicts)
}
