//! `kubectl nodegroup delete`.

use std::cell::OnceCell;

use anyhow::Result;
use teardown::cli::Session;
use teardown::error::Notice;

use crate::model::Purpose;
use crate::plan::delete::{DeleteOptions, Deletion};
use crate::survey::{SurveyOptions, Surveyor};

pub type Command = super::Command<DeleteOptions>;

pub async fn run(session: &mut Session, survey: SurveyOptions, command: Command) -> Result<()> {
    let (Command { selection, options, change }, purpose) = (&command, Purpose::Delete);
    let surveyor = Surveyor::connect(session, survey, selection.config(), purpose).await?;
    let shown = OnceCell::new();
    let planner = async || {
        let inventory = &surveyor.read().await?;
        let (mut plan, selected) = super::start_plan(inventory, selection, purpose, &shown)?;
        let (reviewers, clean_ups) =
            futures::try_join!(surveyor.reviewers(&selected), surveyor.clean_ups(&selected))?;
        plan.when_empty =
            Some(Notice::new("No node group matches, so there is nothing to delete."));
        Deletion { inventory, selected, reviewers, clean_ups, options }.add(&mut plan)?;
        Ok(plan)
    };
    session.change(&surveyor.cluster, change, None, planner).await
}
