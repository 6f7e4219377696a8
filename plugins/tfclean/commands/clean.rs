//! `kubectl tfclean`.

use anyhow::Result;
use jiff::Timestamp;
use teardown::cli::{BackupFlags, ChangeFlags, ScopeFlags, Session};

use crate::model::Options;
use crate::{plan, survey};

pub async fn clean(
    session: &mut Session,
    scope: &ScopeFlags,
    options: &Options,
    change: &ChangeFlags,
    backup: &BackupFlags,
) -> Result<()> {
    let cluster = session.connect().await?;
    let namespace = scope.scope(&cluster)?;
    let planner = async || {
        let inventory = survey::for_plan(&cluster, namespace, options.logs).await?;
        plan::plan(&inventory, options, Timestamp::now())
    };
    session.change(&cluster, change, Some(backup), planner).await
}
