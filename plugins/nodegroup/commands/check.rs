//! `kubectl nodegroup check`.

use anyhow::Result;
use itertools::Itertools;
use teardown::cli::{Listing, Session};
use teardown::error::{Exit, Notice};
use teardown::plan::Table;
use teardown::text;

use crate::model::{DrainOptions, Purpose, Scope};
use crate::plan::check::{self, Problem, Severity};
use crate::plan::guards;
use crate::plan::select::Selection;
use crate::survey::{SurveyOptions, Surveyor};

pub struct Command {
    /// With no name, every node is checked.
    pub selection: Selection,
    pub options: DrainOptions,
}

pub async fn run(session: &mut Session, survey: SurveyOptions, command: Command) -> Result<()> {
    let surveyor = Surveyor::connect(session, survey, None, Purpose::Drain).await?;
    let inventory = session.read(surveyor.read()).await?;
    let mut nodes = inventory.index.nodes.values().collect_vec();
    let mut selection = command.selection;
    if !selection.names.is_empty() {
        let named = selection.take_nodes().find(&inventory.index)?;
        let groups = inventory.groups.named(&selection.names, selection.ignore_not_found)?;
        let scope = Scope::named(&groups, &inventory.groups, named);
        nodes.retain(|node| scope.has(node));
    }
    let items = check::problems(&inventory, &nodes, &command.options);
    let blockers = items.iter().filter(|problem| problem.severity == Severity::Blocker).count();
    let checked = text::count(nodes.len(), "node");
    let unready = guards::nodes::not_ready(nodes.iter().map(|node| &***node));
    session.list(Listing {
        tables: vec![table(&items)],
        items,
        warnings: inventory
            .warnings
            .iter()
            .chain(&inventory.groups.refusals)
            .cloned()
            .chain(unready)
            .collect(),
        when_empty: format!("Nothing would block or go down on {checked}, taken one at a time."),
    })?;
    if blockers > 0 {
        let why =
            format!("{} would stop an upgrade of {checked}", text::count(blockers, "blocker"));
        return Err(Notice::new(why).exit(Exit::Refused));
    }
    Ok(())
}

fn table(problems: &[Problem]) -> Table {
    Table::new(&["VERDICT", "NAMESPACE", "WORKLOAD", "ON NODES", "PROBLEM", "FIX"]).rows(
        problems.iter().map(|problem| {
            let verdict = match problem.severity {
                Severity::Blocker => "blocks",
                Severity::Downtime => "goes down",
                Severity::Warning => "warning",
            };
            [
                verdict.into(),
                problem.namespace.into(),
                format!("{}/{}", problem.kind, problem.name),
                text::some_of(&problem.nodes),
                problem.message.clone(),
                problem.hint.clone(),
            ]
        }),
    )
}
