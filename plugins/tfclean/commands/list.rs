//! `kubectl tfclean list`.

use anyhow::Result;
use jiff::Timestamp;
use teardown::cli::{Listing, ScopeFlags, Session};

use crate::model::Selection;
use crate::plan::{Found, entry};
use crate::survey;

pub async fn list(session: &mut Session, scope: &ScopeFlags, selection: &Selection) -> Result<()> {
    let cluster = session.connect().await?;
    let inventory = session.read(survey::for_list(&cluster, scope.scope(&cluster)?)).await?;
    let now = Timestamp::now();
    let items = Found::new(&inventory, selection).entries(now);
    session.list(Listing {
        tables: vec![entry::table(&items, inventory.is_everywhere(), now)],
        items,
        warnings: inventory.warnings(),
        when_empty: format!("No training workloads {}.", inventory.place()),
    })?;
    inventory.shortfall().map_or(Ok(()), |shortfall| Err(shortfall.into()))
}
