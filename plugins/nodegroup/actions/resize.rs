//! Sets the size or the limits, but never so that the provider would pick machines to terminate.

use anyhow::{Context as _, Result, bail};
use teardown::error::Notice;
use teardown::run::Context;

use crate::model::{Machines, Resize};

pub async fn apply(resize: Resize, machines: &dyn Machines, context: &Context) -> Result<()> {
    let state = machines.current(context).await?;
    let size = state.size.context("it no longer has a size")?;
    let target = resize.target.unwrap_or(size.target);
    let (min, max) = (resize.min.unwrap_or(size.min), resize.max.or(size.max));
    let members = state.staying().count();
    let what = if !(min..=max.unwrap_or(usize::MAX)).contains(&target) {
        format!("a size of {target} is outside its limits")
    } else if target < size.target.min(members) {
        format!("it has {members} machines, and a size of {target} would terminate some undrained")
    } else {
        return machines.resize(resize, context).await;
    };
    let changed = Notice::new(format!("it has changed since the plan: {what}"));
    bail!(changed.hint("run the command again for a new plan"))
}
