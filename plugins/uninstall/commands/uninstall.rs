//! `kubectl uninstall ADD-ON`.

use std::rc::Rc;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use teardown::Plan;
use teardown::cli::{BackupFlags, ChangeFlags, Session};
use teardown::cluster::Cluster;
use teardown::object::Resource;

use crate::model::{AddOn, Departed, DoctorOptions, Options};
use crate::plan::{depart, doctor, members, plan, sequence};
use crate::survey::{self, Selection, Target, Targets, survey};

/// Each may hold a list of every pod.
const SURVEYS_AT_ONCE: usize = 4;

pub async fn run(
    session: &mut Session,
    selection: &Selection,
    options: &Options,
    change: &ChangeFlags,
    backup: &BackupFlags,
) -> Result<()> {
    let targets = session.read(selection.load()).await?;
    let cluster = session.connect().await?;
    let planner = async || match unstick(&cluster, &targets, options).await? {
        Some(plan) => Ok(plan),
        None => plan(&read(&cluster, &targets.resolve(&cluster).await?, options).await?, options),
    };
    session.change(&cluster, change, Some(backup), planner).await
}

/// In the order in which they go, each as the earlier ones will leave it.
pub async fn read(
    cluster: &Cluster,
    targets: &[Rc<Target>],
    options: &Options,
) -> Result<Vec<AddOn>> {
    let surveys = stream::iter(targets).map(|target| survey(cluster, target, options));
    let mut add_ons = sequence::sort(surveys.buffered(SURVEYS_AT_ONCE).try_collect().await?);
    let mut departed = Departed::default();
    for (index, add_on) in add_ons.iter_mut().enumerate() {
        add_on.follow(&departed);
        // What the guards add, such as a Lease in another namespace, may have dependents of its own.
        let members = members(add_on, options);
        add_on.inventory.read_cascade(cluster, &members).await?;
        add_on.follow(&departed);
        if index + 1 < targets.len() {
            depart(add_on, options, &mut departed);
        }
    }
    Ok(add_ons)
}

/// None unless the one target is a namespace that is terminating.
async fn unstick(cluster: &Cluster, targets: &Targets, options: &Options) -> Result<Option<Plan>> {
    let Some((name, target)) = targets.lone_namespace() else { return Ok(None) };
    let namespace = cluster.get(&Resource::of::<Namespace>(), None, name).await?;
    let Some(namespace) = namespace.filter(|it| it.meta.is_terminating()) else { return Ok(None) };
    let (health, journals) = tokio::try_join!(
        survey::doctor::read(cluster, Some(name)),
        survey::journals(cluster, target)
    )?;
    let options = DoctorOptions::for_namespace(name, options.remove_finalizers.clone());
    let findings = doctor::diagnose(&health, &options, Timestamp::now())?;
    doctor::unstick(&namespace.into(), findings, &journals).map(Some)
}
