//! `kubectl nodegroup roll`.

use std::cell::OnceCell;

use anyhow::Result;
use teardown::cli::Session;
use teardown::error::Notice;

use crate::model::Purpose;
use crate::plan::replace;
use crate::plan::roll::RollOptions;
use crate::survey::{SurveyOptions, Surveyor};

pub type Command = super::Command<RollOptions>;

pub async fn run(session: &mut Session, survey: SurveyOptions, command: Command) -> Result<()> {
    let (Command { selection, options, change }, purpose) = (&command, Purpose::Resize);
    let surveyor = Surveyor::connect(session, survey, None, purpose).await?;
    let (shown_groups, shown) = (OnceCell::new(), OnceCell::new());
    let planner = async || {
        let inventory = &surveyor.read().await?;
        let (mut plan, selected) = super::start_plan(inventory, selection, purpose, &shown_groups)?;
        let reviewers = surveyor.reviewers(&selected).await?;
        let replacement = |group| options.replacement(&mut plan, inventory, group, shown.get());
        let replacements = Vec::from_iter(selected.first().copied().and_then(replacement));
        let old = replacements.iter().flat_map(|replacement| &replacement.old);
        shown.get_or_init(|| old.map(|member| member.id.clone()).collect());
        plan.when_empty = Some(Notice::new("No machine matches, so there is nothing to replace."));
        replace::add(&mut plan, inventory, &reviewers, &replacements, &options.draining)?;
        Ok(plan)
    };
    session.change(&surveyor.cluster, change, None, planner).await
}
