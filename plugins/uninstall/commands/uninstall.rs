//! `kubectl uninstall ADD-ON`.

use anyhow::Result;
use teardown::cli::{BackupFlags, ChangeFlags, Session};
use teardown::cluster::Cluster;

use crate::model::{AddOn, Options};
use crate::plan::{members, plan};
use crate::survey::{Selection, Target, survey};

pub async fn run(
    session: &mut Session,
    selection: &Selection,
    options: &Options,
    change: &ChangeFlags,
    backup: &BackupFlags,
) -> Result<()> {
    let target = session.read(selection.load()).await?;
    let cluster = session.connect().await?;
    let planner = async || plan(&read(&cluster, &target, options).await?, options);
    session.change(&cluster, change, Some(backup), planner).await
}

/// What the guards add, such as a Lease in another namespace, may have dependents of its own.
pub async fn read(cluster: &Cluster, target: &Target, options: &Options) -> Result<AddOn> {
    let mut add_on = survey(cluster, target, options).await?;
    let members = members(&add_on, options);
    add_on.inventory.read_cascade(cluster, &members).await?;
    Ok(add_on)
}
