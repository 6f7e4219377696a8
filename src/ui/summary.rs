//! The end of a run as text: what is done and what is left.

use itertools::Itertools;

use crate::error::Notice;
use crate::run::{Report, StepReport, StepResult};
use crate::text;

/// The failures, those with a way out first, then one line for what never began.
pub fn left(report: &Report) -> Vec<Notice> {
    let (failed, skipped): (Vec<_>, Vec<_>) = report
        .steps
        .iter()
        .filter(|step| step.left)
        .partition(|step| step.result == StepResult::Failed);
    let causes =
        failed.into_iter().flat_map(|step| step.causes.iter().map(move |cause| about(step, cause)));
    let names = skipped.iter().map(|step| format!("{} {}", step.action.0, step.subject));
    let mut left = causes.unique().sorted_by_key(|cause| cause.hint.is_empty()).collect_vec();
    if !skipped.is_empty() {
        left.insert(0, Notice::new(format!("not begun: {}", text::some_of(names))));
    }
    left
}

/// A cause, with its step unless it names that step's subject anyway.
pub fn about(step: &StepReport, cause: &Notice) -> Notice {
    if cause.message.starts_with(&step.subject.to_string()) {
        return cause.clone();
    }
    Notice {
        message: format!("{} {}: {cause}", step.action.0, step.subject),
        hint: cause.hint.clone(),
    }
}

/// `Deleted 2 Services and 2 Jobs. Freed 4 CPU, 8Gi memory and 2 nvidia.com/gpu.`
pub fn done(report: &Report) -> String {
    let done = report.steps.iter().filter(|step| step.result == StepResult::Done).collect_vec();
    let changes = done.iter().filter(|step| step.action.is_news());
    let mut sentences = Vec::new();
    for verb in changes.map(|step| step.action).unique() {
        let steps = done.iter().filter(|step| step.action == verb);
        let subjects =
            steps.flat_map(|step| [&step.subject].into_iter().chain(&step.takes)).unique();
        let kinds = subjects.map(|subject| &subject.kind).counts().into_iter().sorted();
        let kinds = kinds.map(|(kind, number)| (number, text::count(number, kind))).collect_vec();
        let what = match kinds.len() {
            ..=5 => kinds.into_iter().map(|(_, counted)| counted).join(", "),
            _ => text::count(kinds.iter().map(|(number, _)| number).sum(), "object"),
        };
        let mut letters = verb.1.chars();
        sentences.push(format!(
            "{}{} {what}.",
            letters.next().unwrap_or_default().to_uppercase(),
            letters.as_str()
        ));
    }
    if sentences.is_empty() && report.steps.iter().all(|step| !step.left) {
        sentences.push("Nothing was changed.".into());
    }
    if !report.freed.is_empty() {
        sentences.push(format!("Freed {}.", report.freed));
    }
    sentences.join(" ")
}
