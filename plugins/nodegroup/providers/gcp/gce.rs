//! A managed instance group as a node group.

use anyhow::{Context as _, Result, bail, ensure};
use async_trait::async_trait;
use google_cloud_compute_v1::model::autoscaling_policy::Mode;
use google_cloud_compute_v1::model::instance_group_manager_update_policy::{
    InstanceRedistributionType, Type as UpdateType,
};
use google_cloud_compute_v1::model::{AutoscalingPolicy, Operation};
use parking_lot::Mutex;
use teardown::error::Notice;
use teardown::run::Context;
use uuid::Uuid;

use super::autoscaler::Autoscaler;
use super::backends::BackendServices;
use super::mig::{Mig, MigState};
use super::names::{Declared, Location};
use crate::model::{
    GroupState, Headroom, Intent, Launches, Machines, Member, PollStatus, Purpose, Resize, Review,
    Reviewer, Size,
};

const REDISTRIBUTION: &str = "proactive instance redistribution";

pub struct GceGroup {
    pub mig: Mig,
    declared: Option<Declared>,
    surveyed: GceResources,
    /// Why its machines are not ours to delete.
    pub foreign: Option<Notice>,
    /// The latest operation of its deletion.
    latest: Mutex<Option<Operation>>,
}

struct GceResources {
    group: MigState,
    autoscaler: Option<Autoscaler>,
}

impl GceResources {
    async fn read(mig: &Mig) -> Result<Option<Self>> {
        let Some(group) = mig.read().await? else { return Ok(None) };
        Ok(Some(Self { autoscaler: mig.autoscaler(&group).await?, group }))
    }
}

impl GceGroup {
    pub async fn survey(mig: Mig, declared: Option<Declared>) -> Result<Option<Self>> {
        let Some(surveyed) = GceResources::read(&mig).await? else { return Ok(None) };
        Ok(Some(Self { mig, declared, surveyed, foreign: None, latest: Mutex::default() }))
    }

    pub fn created(&self) -> Option<jiff::Timestamp> {
        self.surveyed.group.manager.creation_timestamp.as_ref()?.parse().ok()
    }

    pub fn surveyed(&self) -> GroupState {
        self.state(&self.surveyed)
    }

    fn state(&self, resources: &GceResources) -> GroupState {
        let declared = self.declared.as_ref().map(|declared| (declared.min, declared.max));
        let (min, max) = declared.or(resources.autoscaler.as_ref().map(Autoscaler::limits)).unzip();
        let manager = &resources.group.manager;
        let policy = manager.update_policy.clone().unwrap_or_default();
        let redistributes = self.is_regional()
            && policy.instance_redistribution_type != Some(InstanceRedistributionType::None);
        let stable = manager.status.as_ref().and_then(|status| status.is_stable) == Some(true);
        let (target, min) = (resources.group.target(), min.unwrap_or_default());
        GroupState {
            size: Some(Size { target, min, max, step: 1 }),
            members: resources.group.members().collect(),
            status: if stable { "STABLE" } else { "UPDATING" }.into(),
            // A group does not show its deletion. Asking for a second one waits for the first.
            deleting: false,
            launches: resources.autoscaler.as_ref().map(Autoscaler::launches).unwrap_or_default(),
            rebalancing: if redistributes { Some(REDISTRIBUTION) } else { None },
            spreads: self.is_regional(),
            headroom: match resources.autoscaler.as_ref().map(Autoscaler::own_mode) {
                None | Some(Mode::Off) => Headroom::Free,
                Some(_) => Headroom::PausedAutoscaler,
            },
        }
    }

    /// The same group as it is now. A namesake made since is not it.
    async fn resources(&self) -> Result<Option<GceResources>> {
        let id = self.surveyed.group.manager.id;
        Ok(GceResources::read(&self.mig).await?.filter(|now| now.group.manager.id == id))
    }

    async fn autoscaler(&self, context: &Context) -> Result<Option<Autoscaler>> {
        Ok(context.wait(self.resources()).await??.context("the group no longer exists")?.autoscaler)
    }

    /// An error if that operation has failed.
    async fn check_latest(&self) -> Result<()> {
        let Some(operation) = self.latest.lock().clone() else { return Ok(()) };
        self.mig.progress(&operation).await.map(drop)
    }

    fn is_regional(&self) -> bool {
        matches!(self.mig.name.location, Location::Region(_))
    }

    /// Compute Engine refuses to resize a regional group whose autoscaler is on.
    fn is_sized_by_autoscaler(&self) -> bool {
        self.is_regional()
            && self.surveyed.autoscaler.as_ref().map(Autoscaler::own_mode) == Some(Mode::On)
    }

    fn review(&self, intent: Intent, backends: &BackendServices) -> Result<Review> {
        let (name, mut review) = (&self.mig.name.name, Review::default());
        let autoscaler = self.surveyed.autoscaler.as_ref();
        let (mut sets_size, mut resizes) = (false, false);
        match intent {
            Intent::StopLaunches | Intent::ResumeLaunches => {
                review.how = "through its autoscaler's mode".into();
                review.is_needless = !autoscaler.is_some_and(Autoscaler::is_active);
            }
            Intent::Surge { members } => {
                review.blockers.extend(self.foreign.clone());
                let policy = self.surveyed.group.manager.update_policy.as_ref();
                if policy.is_some_and(|policy| policy.r#type == Some(UpdateType::Proactive))
                    && members.iter().any(|member| member.outdated == Some(true))
                {
                    let why = format!(
                        "{name} updates proactively, so it is replacing its outdated instances itself"
                    );
                    review.block(why, "stop that first: gcloud compute instance-groups managed rolling-action stop-proactive-update");
                }
            }
            Intent::Resize(resize) => {
                sets_size = resize.target.is_some();
                // The autoscaler grows it to a new minimum by itself.
                resizes = sets_size && resize.target != resize.min;
                let hint = "give the limits with --group MIN:MAX:URL alone";
                if resize.sets_limits() && self.declared.is_some() {
                    review.block(format!("the limits of {name} are those of --group"), hint);
                } else if resize.sets_limits() && autoscaler.is_none() {
                    let why = format!("{name} has no autoscaler, and so no limits to change");
                    review.block(why, hint);
                }
            }
            Intent::Terminate { members, shrink } => {
                sets_size = true;
                resizes = !shrink && members.iter().any(|member| !member.leaving);
                if resizes && self.surveyed().rebalancing.is_some() {
                    let why = format!(
                        "a replacement in another zone would set off the {REDISTRIBUTION} of {name}"
                    );
                    review.block(why, "turn that off");
                }
                review.blockers.extend(self.foreign.clone());
            }
            Intent::Delete { .. } => {
                review.how = self.mig.name.to_string();
                review.blockers.extend(self.foreign.clone());
                backends.review_deletion(name, &mut review);
                if let Some(autoscaler) = autoscaler {
                    review.how += ", and first its autoscaler";
                    review.save("its autoscaler", serde_json::to_string(&autoscaler.original())?);
                }
            }
        }
        if resizes && self.is_sized_by_autoscaler() {
            let why =
                format!("{name} is regional and its autoscaler is on, so only that can resize it");
            review.block(why, "grow it with scale --nodes-min, or turn the autoscaler off");
        }
        if sets_size && review.blockers.is_empty() && autoscaler.is_some_and(Autoscaler::is_active)
        {
            let why = format!("the autoscaler of {name} is on, and may undo a new size");
            review.warnings.push(Notice::new(why).hint("move its limits, or turn it off"));
        }
        Ok(review)
    }
}

#[async_trait]
impl Machines for GceGroup {
    async fn read(&self) -> Result<Option<GroupState>> {
        Ok(self.resources().await?.map(|resources| self.state(&resources)))
    }

    async fn reviewer(&self, purpose: Purpose) -> Result<Reviewer<'_>> {
        let backends = BackendServices::read(&[&self.mig], purpose).await?;
        Ok(Box::new(move |intent| self.review(intent, &backends)))
    }

    async fn stop_launches(&self, context: &Context) -> Result<()> {
        match self.autoscaler(context).await?.filter(Autoscaler::is_active) {
            Some(autoscaler) => self.mig.patch_autoscaler(autoscaler.freeze(), context).await,
            None => Ok(()),
        }
    }

    async fn resume_launches(&self, context: &Context) -> Result<()> {
        let Some(autoscaler) = self.autoscaler(context).await? else { return Ok(()) };
        self.mig.patch_autoscaler(autoscaler.thaw(), context).await
    }

    async fn resize(&self, resize: Resize, context: &Context) -> Result<()> {
        let Resize { target, min, max } = resize;
        if resize.sets_limits()
            && let Some(autoscaler) = &self.surveyed.autoscaler
        {
            let policy = AutoscalingPolicy::new()
                .set_or_clear_min_num_replicas(min.map(i32::try_from).transpose()?)
                .set_or_clear_max_num_replicas(max.map(i32::try_from).transpose()?);
            self.mig.patch_autoscaler(autoscaler.with(policy), context).await?;
        }
        if let Some(target) = target
            && !self.is_sized_by_autoscaler()
        {
            self.mig.resize(target, Uuid::new_v4(), context).await?;
        }
        Ok(())
    }

    /// Its autoscaler is off, so that does not bar a resize.
    async fn surge(&self, _: &[Member], resize: Resize, context: &Context) -> Result<()> {
        self.mig
            .resize(resize.target.context("a surge needs a size")?, Uuid::new_v4(), context)
            .await
    }

    async fn terminate(&self, members: &[Member], shrink: bool, context: &Context) -> Result<()> {
        let found = self.mig.terminate(members, shrink, context).await?;
        ensure!(found == members.len(), "some of the machines have left the group meanwhile");
        Ok(())
    }

    async fn delete(&self, context: &Context) -> Result<()> {
        let Some(resources) = context.wait(self.resources()).await?? else { return Ok(()) };
        // A group that an autoscaler refers to cannot be deleted.
        if let Some(autoscaler) = resources.autoscaler {
            let saved = self.surveyed.autoscaler.as_ref().map(Autoscaler::original);
            if saved != Some(autoscaler.original()) {
                let why = Notice::new("its autoscaler has changed since the plan");
                bail!(why.hint("run the command again for a new plan"));
            }
            let operation = self.mig.delete_autoscaler(autoscaler, context).await?;
            *self.latest.lock() = Some(operation.clone());
            self.mig.finish(operation, context).await?;
        }
        let operation = self.mig.delete(context).await?;
        self.latest.lock().clone_from(&operation);
        self.check_latest().await
    }

    async fn restore(&self, setting: &str, context: &Context) -> Result<()> {
        // The autoscaler's deletion may be under way. Its failure is for its own step to report.
        let latest = self.latest.lock().clone();
        if let Some(operation) = latest {
            _ = self.mig.finish(operation, context).await;
        }
        match self.autoscaler(context).await? {
            None => self.mig.insert_autoscaler(serde_json::from_str(setting)?, context).await,
            Some(autoscaler) if autoscaler.launches() == Launches::Untouched => Ok(()),
            Some(autoscaler) => self.mig.patch_autoscaler(autoscaler.thaw(), context).await,
        }
    }

    async fn deletion(&self) -> Result<PollStatus> {
        self.check_latest().await?;
        Ok(PollStatus::of_deletion(&self.mig.name.name, self.read().await?))
    }

    async fn launch_failure(&self) -> Option<Notice> {
        self.mig.read().await.ok()??.launch_failure()
    }
}
