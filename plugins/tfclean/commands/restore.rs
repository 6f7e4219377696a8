//! `kubectl tfclean restore`.

use anyhow::Result;
use teardown::cli::{RestoreFlags, Session};
use teardown::object::Object;

use crate::model::kinds::makers;

pub async fn restore(session: &mut Session, flags: &RestoreFlags) -> Result<()> {
    session.restore(flags, needs_owner).await
}

/// Alone, a job's submitter would run again, and its cluster would hold GPUs that no job accounts for.
fn needs_owner(object: &Object) -> Option<String> {
    let maker = makers(&object.meta.labels).into_iter().next()?;
    Some(format!("it is part of the job {}, and the backup does not record that owner", maker.name))
}
