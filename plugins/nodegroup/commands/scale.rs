//! `kubectl nodegroup scale`.

use std::cell::OnceCell;

use anyhow::Result;
use teardown::cli::Session;
use teardown::error::Notice;

use crate::model::Purpose;
use crate::plan::change;
use crate::plan::scale::{self, ScaleOptions, Scaling};
use crate::survey::{SurveyOptions, Surveyor};

pub type Command = super::Command<ScaleOptions>;

pub async fn run(session: &mut Session, survey: SurveyOptions, command: Command) -> Result<()> {
    let (Command { selection, options, .. }, purpose) = (&command, Purpose::Resize);
    let config = selection.config();
    let surveyor = Surveyor::connect(session, survey, config, purpose).await?;
    let (shown_groups, shown) = (OnceCell::new(), OnceCell::new());
    let planner = async || {
        let inventory = &surveyor.read().await?;
        let (mut plan, selected) = super::start_plan(inventory, selection, purpose, &shown_groups)?;
        let reviewers = surveyor.reviewers(&selected).await?;
        let scaling = Scaling { inventory, options, config, shown: shown.get() };
        let changes = scaling.changes(&mut plan, &selected);
        shown.get_or_init(|| scale::shown(&changes));
        plan.when_empty = Some(Notice::new("No size needs to change."));
        change::add(&mut plan, inventory, &reviewers, &changes, &options.draining)?;
        Ok(plan)
    };
    session.change(&surveyor.cluster, &command.change, None, planner).await
}
