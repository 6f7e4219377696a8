//! `kubectl nodegroup remove-node`.

use anyhow::Result;
use teardown::cli::{ChangeFlags, Session};
use teardown::error::Notice;

use crate::model::Purpose;
use crate::plan::remove_node::{self, RemoveOptions};
use crate::plan::{change, replace};
use crate::survey::{SurveyOptions, Surveyor};

pub struct Command {
    pub options: RemoveOptions,
    pub change: ChangeFlags,
}

pub async fn run(session: &mut Session, survey: SurveyOptions, command: Command) -> Result<()> {
    let surveyor = Surveyor::connect(session, survey, None, Purpose::Resize).await?;
    let options = &command.options;
    let planner = async || {
        let inventory = &surveyor.read().await?;
        let mut plan = crate::plan::start(inventory);
        let changes = remove_node::changes(&mut plan, inventory, options)?;
        let groups: Vec<_> = changes.iter().map(|change| change.group).collect();
        let reviewers = surveyor.reviewers(&groups).await?;
        plan.targets.clone_from(&options.nodes);
        plan.when_empty = Some(Notice::new("No such node, so there is nothing to remove."));
        if options.replace {
            let replacements = changes.into_iter().map(|it| remove_node::replacement(it, options));
            let replacements = Vec::from_iter(replacements);
            replace::add(&mut plan, inventory, &reviewers, &replacements, &options.draining)?;
        } else {
            change::add(&mut plan, inventory, &reviewers, &changes, &options.draining)?;
        }
        Ok(plan)
    };
    session.change(&surveyor.cluster, &command.change, None, planner).await
}
