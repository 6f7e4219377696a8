//! A plan as text.

use std::collections::HashMap;
use std::hash::Hash;

use itertools::Itertools;

use crate::plan::{Subject, Table};
use crate::run::Plan;
use crate::text;

/// A longer table is grouped or cut, unless `-o wide` is given.
const LONG: usize = 30;

struct Line<'a> {
    action: &'static str,
    subject: &'a Subject,
    reason: &'a str,
    takes: Vec<Subject>,
}

/// `width` is the terminal's. None if the plan is empty.
pub fn render(plan: &Plan, place: &str, wide: bool, width: Option<usize>) -> Option<String> {
    let mut shortened = false;
    let mut sections = Vec::new();
    for table in plan.overview.iter().filter(|table| !table.is_empty()) {
        let mut table = table.clone();
        let cut = if wide { 0 } else { table.truncate(LONG) };
        shortened |= cut > 0;
        sections.push(
            table.render(wide)
                + &if cut > 0 { format!("\n… and {cut} more") } else { String::new() },
        );
    }

    let steps = plan.steps().map(|step| {
        let takes = step.takes().iter().map(Subject::from).collect();
        Line { action: step.verb.0, subject: &step.subject, reason: &step.reason, takes }
    });
    let kept = plan.kept.iter().map(|kept| Line {
        action: "keep",
        subject: &kept.subject,
        reason: &kept.reason,
        takes: vec![],
    });
    let (steps, kept) = (steps.collect_vec(), kept.collect_vec());
    let namespaces = steps.iter().chain(&kept).map(|line| line.subject.namespace.as_deref());
    let only_namespace = namespaces.dedup().exactly_one().ok();
    let mut table = Table::new(&["ACTION", "NAMESPACE", "KIND", "NAME", "REASON"])
        .wide_only_if(only_namespace.is_some(), "NAMESPACE");
    for lines in [&steps, &kept] {
        if wide {
            table = table.rows(lines.iter().flat_map(in_full));
        } else {
            let groups = grouped(lines);
            shortened |= groups.len() < lines.len();
            table = table.rows(groups.iter().map(|group| row(group)));
        }
    }
    if !table.is_empty() {
        sections.push(
            width.map_or_else(|| table.render(wide), |width| table.render_within(wide, width)),
        );
    }
    if shortened {
        sections.push("-o wide lists everything.".into());
    }
    let scope =
        only_namespace.flatten().map(|name| format!(", namespace {name}")).unwrap_or_default();
    let heading = super::escape(&format!("Plan for {place}{scope}"));
    (!sections.is_empty()).then(|| format!("{heading}\n\n{}\n\n", sections.join("\n\n")))
}

/// The finest grouping that is short enough to read.
fn grouped<'a>(lines: &'a [Line<'a>]) -> Vec<Vec<&'a Line<'a>>> {
    let kind = |line: &'a Line| (line.action, &line.subject.kind);
    let groupings = [
        lines.iter().map(|line| vec![line]).collect(),
        group_by(lines, |line| (kind(line), &line.subject.namespace, line.reason)),
        group_by(lines, |line| (kind(line), line.reason)),
        group_by(lines, |line| (kind(line), &line.subject.namespace)),
    ];
    groupings
        .into_iter()
        .find(|groups| groups.len() <= LONG)
        .unwrap_or_else(|| group_by(lines, kind))
}

/// Groups stand in the order of their first members.
fn group_by<'a, T, Key: Hash + Eq>(items: &'a [T], key: impl Fn(&'a T) -> Key) -> Vec<Vec<&'a T>> {
    let (mut groups, mut places) = (Vec::<Vec<_>>::new(), HashMap::new());
    for item in items {
        let place = *places.entry(key(item)).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(item);
    }
    groups
}

fn row(group: &[&Line]) -> [String; 5] {
    let first = group[0];
    let namespaces =
        group.iter().filter_map(|line| line.subject.namespace.as_deref()).unique().collect_vec();
    let namespace = match namespaces[..] {
        [] => "-".into(),
        [only] => only.into(),
        _ => text::count(namespaces.len(), "namespace"),
    };
    let name = match group.len() {
        1 => first.subject.name.clone(),
        size => format!("{} and {} more", first.subject.name, size - 1),
    };
    let same_reason = group.iter().map(|line| line.reason).all_equal();
    let mut reason = format!("{}{}", if same_reason { "" } else { "e.g. " }, first.reason);
    let taken = group.iter().flat_map(|line| &line.takes).map(|subject| &subject.kind).counts();
    if !taken.is_empty() {
        reason += &format!(
            "; takes {}",
            taken.into_iter().sorted().map(|(kind, n)| text::count(n, kind)).join(", ")
        );
    }
    [first.action.into(), namespace, first.subject.kind.clone(), name, reason]
}

fn in_full(line: &Line) -> Vec<[String; 5]> {
    let reason = format!("goes with {} {}", line.subject.kind, line.subject.name);
    let taken = line.takes.iter().map(|subject| Line {
        action: "(along)",
        subject,
        reason: &reason,
        takes: vec![],
    });
    [row(&[line])].into_iter().chain(taken.map(|line| row(&[&line]))).collect()
}
