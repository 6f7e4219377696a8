//! `kubectl tfclean resume`.

use anyhow::Result;
use teardown::cli::{ChangeFlags, ScopeFlags, Session};
use teardown::error::Notice;

use crate::{plan, survey};

pub async fn resume(
    session: &mut Session,
    scope: &ScopeFlags,
    name: &str,
    change: &ChangeFlags,
) -> Result<()> {
    let cluster = session.connect().await?;
    let no_namespace = || Notice::new("resume works in one namespace; pass -n").usage();
    let namespace = scope.scope(&cluster)?.ok_or_else(no_namespace)?;
    let planner = async || {
        let (found, outage) = tokio::join!(
            survey::katib::experiment(&cluster, namespace, name),
            survey::katib::outage(&cluster)
        );
        let (experiment, suggestion) = found?;
        plan::katib::resume(&experiment, &suggestion.into(), outage)
    };
    session.change(&cluster, change, None, planner).await
}
