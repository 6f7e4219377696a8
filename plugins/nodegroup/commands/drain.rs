//! `kubectl nodegroup drain`, and `drain --undo`.

use std::cell::OnceCell;

use anyhow::Result;
use futures::future::try_join_all;
use kube::core::Selector;
use teardown::cli::{ChangeFlags, Session};
use teardown::error::Notice;

use crate::actions::drain::turns;
use crate::model::{DrainOptions, Purpose, Scope};
use crate::plan::select::Selection;
use crate::plan::{drain, launches, undo};
use crate::survey::{SurveyOptions, Surveyor};

pub struct Command {
    pub selection: Selection,
    /// Of nodes, in place of groups.
    pub selector: Option<Selector>,
    pub undo: bool,
    pub options: DrainOptions,
    pub change: ChangeFlags,
}

pub async fn run(session: &mut Session, survey: SurveyOptions, mut command: Command) -> Result<()> {
    let purpose = if command.undo { Purpose::Undo } else { Purpose::Drain };
    let surveyor = Surveyor::connect(session, survey, command.selection.config(), purpose).await?;
    let node_names = command.selection.take_nodes();
    let shown = OnceCell::new();
    let planner = async || {
        let inventory = &surveyor.read().await?;
        let nodes = node_names.find(&inventory.index)?;
        let (mut plan, selected) =
            super::start_plan(inventory, &command.selection, purpose, &shown)?;
        plan.targets.extend(nodes.iter().map(|node| format!("node/{node}")));
        let scope = match &command.selector {
            Some(selector) => Scope::Labelled(selector.clone()),
            None => Scope::named(&selected, &inventory.groups, nodes),
        };
        if command.undo {
            let locks = selected
                .iter()
                .filter_map(|group| undo::unrecorded_lock(group))
                .chain([turns::lock()]);
            let leases = try_join_all(locks.map(|lock| surveyor.lease(lock)));
            let (reviewers, leases) = futures::try_join!(surveyor.reviewers(&selected), leases)?;
            plan.when_empty = Some(Notice::new("No drain has left anything to undo."));
            let reopened = undo::nodes(&mut plan, &inventory.index, &scope)?;
            undo::groups(&mut plan, &selected, &reviewers, &command.options, reopened)?;
            leases.into_iter().flatten().for_each(|lease| undo::lease(&mut plan, lease));
        } else if inventory.index.nodes.values().any(|node| scope.has(node)) {
            let reviewers = surveyor.reviewers(&selected).await?;
            let stopped = launches::try_to_stop(&mut plan, &selected, &reviewers)?;
            let (drained, _) = drain::add(&mut plan, inventory, scope, command.options.clone());
            stopped.into_iter().for_each(|stop| plan.order(stop, drained));
        } else {
            plan.when_empty = Some(Notice::new("No node matches, so there is nothing to drain."));
        }
        Ok(plan)
    };
    session.change(&surveyor.cluster, &command.change, None, planner).await
}
