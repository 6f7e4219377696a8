//! A managed instance group as a node group.

use anyhow::{Context as _, Result, ensure};
use async_trait::async_trait;
use google_cloud_compute_v1::model::autoscaling_policy::Mode;
use google_cloud_compute_v1::model::instance_group_manager_update_policy::InstanceRedistributionType;
use google_cloud_compute_v1::model::{Autoscaler, AutoscalingPolicy, Operation};
use parking_lot::Mutex;
use teardown::error::Notice;
use teardown::run::Context;
use uuid::Uuid;

use super::mig::{Mig, MigState, count};
use super::names::{Declared, Location};
use crate::providers::{Intent, Machines, Member, Progress, Resize, Review, Size, State};

/// Ends the description of an autoscaler that we turned off, followed by the mode that it had.
const FROZEN: &str = " teardown/frozen=";

pub struct GceGroup {
    mig: Mig,
    declared: Option<Declared>,
    surveyed: Parts,
    /// Why its machines are not ours to delete.
    pub foreign: Option<Notice>,
    deletion: Mutex<Option<Operation>>,
}

struct Parts {
    group: MigState,
    autoscaler: Option<Autoscaler>,
}

impl Parts {
    async fn read(mig: &Mig) -> Result<Option<Self>> {
        let Some(group) = mig.read().await? else { return Ok(None) };
        Ok(Some(Self { autoscaler: mig.autoscaler(&group).await?, group }))
    }

    fn policy(&self) -> Option<&AutoscalingPolicy> {
        self.autoscaler.as_ref()?.autoscaling_policy.as_ref()
    }

    fn active_mode(&self) -> Option<Mode> {
        Some(self.policy()?.mode.clone().unwrap_or(Mode::On)).filter(|mode| *mode != Mode::Off)
    }

    /// The autoscaler's own description, and the mode that we put aside.
    fn description(&self) -> (&str, Option<&str>) {
        let text =
            self.autoscaler.as_ref().and_then(|it| it.description.as_deref()).unwrap_or_default();
        text.rsplit_once(FROZEN).map_or((text, None), |(own, mode)| (own, Some(mode)))
    }

    fn changes(&self, policy: AutoscalingPolicy) -> Autoscaler {
        let name = self.autoscaler.as_ref().and_then(|it| it.name.clone());
        Autoscaler::new().set_or_clear_name(name).set_autoscaling_policy(policy)
    }
}

impl GceGroup {
    pub async fn survey(mig: Mig, declared: Option<Declared>) -> Result<Option<Self>> {
        let surveyed = Parts::read(&mig).await?;
        Ok(surveyed.map(|surveyed| Self {
            mig,
            declared,
            surveyed,
            foreign: None,
            deletion: Mutex::default(),
        }))
    }

    pub fn mig(&self) -> &Mig {
        &self.mig
    }

    pub fn created(&self) -> Option<jiff::Timestamp> {
        self.surveyed.group.manager.creation_timestamp.as_ref()?.parse().ok()
    }

    pub fn surveyed(&self) -> State {
        self.state(&self.surveyed)
    }

    fn state(&self, parts: &Parts) -> State {
        let (min, max) = match (&self.declared, parts.policy()) {
            (Some(declared), _) => (declared.min, Some(declared.max)),
            (_, Some(policy)) => {
                (count(policy.min_num_replicas), Some(count(policy.max_num_replicas)))
            }
            _ => (0, None),
        };
        let manager = &parts.group.manager;
        let redistribution =
            manager.update_policy.as_ref().and_then(|it| it.instance_redistribution_type.as_ref());
        let redistributes = matches!(self.mig.name.location, Location::Region(_))
            && redistribution != Some(&InstanceRedistributionType::None);
        let stable = manager.status.as_ref().and_then(|status| status.is_stable) == Some(true);
        State {
            size: Some(Size { target: parts.group.target(), min, max, step: 1 }),
            members: parts.group.members().collect(),
            status: if stable { "STABLE" } else { "UPDATING" }.into(),
            // A group does not show its deletion. Asking for a second one waits for the first.
            deleting: false,
            launches_stopped: parts.active_mode().is_none() && parts.description().1.is_some(),
            rebalancing: redistributes.then_some("proactive instance redistribution"),
        }
    }

    /// The same group as it is now. A namesake made since is not it.
    async fn parts(&self) -> Result<Option<Parts>> {
        let id = self.surveyed.group.manager.id;
        Ok(Parts::read(&self.mig).await?.filter(|now| now.group.manager.id == id))
    }

    async fn current(&self, context: &Context) -> Result<Parts> {
        context.wait(self.parts()).await??.context("the group no longer exists")
    }

    /// Compute Engine refuses to resize a regional group whose autoscaler is on.
    fn is_sized_by_autoscaler(&self) -> bool {
        matches!(self.mig.name.location, Location::Region(_))
            && self.surveyed.active_mode() == Some(Mode::On)
    }

    fn cannot_resize(&self, intent: Intent) -> Option<Notice> {
        let resizes = match intent {
            // The autoscaler grows it to a new minimum by itself.
            Intent::Resize(Resize { target, min, .. }) => target.is_some() && target != min,
            Intent::Terminate { members, shrink } => {
                !shrink && members.iter().any(|it| !it.leaving)
            }
            _ => false,
        };
        (resizes && self.is_sized_by_autoscaler()).then(|| {
            Notice::new(format!(
                "{} is regional and its autoscaler is on, so only that can resize it",
                self.mig.name.name
            ))
            .hint("grow it with scale --nodes-min, or turn the autoscaler off")
        })
    }

    fn cannot_set_limits(&self) -> Option<Notice> {
        let name = &self.mig.name.name;
        let why = match (&self.declared, &self.surveyed.autoscaler) {
            (Some(_), _) => format!("the limits of {name} are those of --group"),
            (_, None) => format!("{name} has no autoscaler, and so no limits to change"),
            _ => return None,
        };
        Some(Notice::new(why).hint("give the limits with --group MIN:MAX:URL alone"))
    }
}

#[async_trait]
impl Machines for GceGroup {
    async fn read(&self) -> Result<Option<State>> {
        Ok(self.parts().await?.map(|parts| self.state(&parts)))
    }

    async fn review(&self, intent: Intent<'_>) -> Result<Review> {
        let (name, mut review) = (&self.mig.name, Review::default());
        let scaled = self.surveyed.autoscaler.is_some();
        match intent {
            Intent::StopLaunches if !scaled => {
                review.how = "it has no autoscaler of its own to stop".into()
            }
            Intent::StopLaunches | Intent::ResumeLaunches => {
                review.how = "through its autoscaler's mode".into()
            }
            Intent::Resize(resize) => {
                review.blockers.extend(resize.min.or(resize.max).and(self.cannot_set_limits()))
            }
            Intent::Terminate { .. } => review.blockers.extend(self.foreign.clone()),
            Intent::Delete { .. } => {
                review.how =
                    format!("{name}{}", if scaled { ", and first its autoscaler" } else { "" });
                review.blockers.extend(self.foreign.clone());
            }
        }
        review.blockers.extend(self.cannot_resize(intent));
        let sets_size = matches!(
            intent,
            Intent::Terminate { .. } | Intent::Resize(Resize { target: Some(_), .. })
        );
        if sets_size && review.blockers.is_empty() && self.surveyed.active_mode().is_some() {
            let why = format!("the autoscaler of {} is on, and may undo a new size", name.name);
            review.warnings.push(Notice::new(why).hint("move its limits, or turn it off"));
        }
        Ok(review)
    }

    async fn stop_launches(&self, context: &Context) -> Result<()> {
        let parts = self.current(context).await?;
        let Some(mode) = parts.active_mode() else { return Ok(()) };
        let changes = parts.changes(AutoscalingPolicy::new().set_mode(Mode::Off));
        let description = format!("{}{FROZEN}{mode}", parts.description().0);
        self.mig.patch_autoscaler(changes.set_description(description), context).await
    }

    async fn resume_launches(&self, context: &Context) -> Result<()> {
        let parts = self.current(context).await?;
        let (description, Some(mode)) = parts.description() else { return Ok(()) };
        let changes = parts.changes(AutoscalingPolicy::new().set_mode(mode));
        self.mig.patch_autoscaler(changes.set_description(description), context).await
    }

    async fn resize(&self, Resize { target, min, max }: Resize, context: &Context) -> Result<()> {
        if min.or(max).is_some() {
            let policy = AutoscalingPolicy::new()
                .set_or_clear_min_num_replicas(min.map(i32::try_from).transpose()?)
                .set_or_clear_max_num_replicas(max.map(i32::try_from).transpose()?);
            self.mig.patch_autoscaler(self.surveyed.changes(policy), context).await?;
        }
        match target.filter(|_| !self.is_sized_by_autoscaler()) {
            Some(target) => self.mig.resize(target, Uuid::new_v4(), context).await,
            None => Ok(()),
        }
    }

    async fn terminate(&self, members: &[Member], shrink: bool, context: &Context) -> Result<()> {
        let found = self.mig.terminate(members, shrink, context).await?;
        ensure!(found == members.len(), "some of the machines have left the group meanwhile");
        Ok(())
    }

    async fn delete(&self, context: &Context) -> Result<()> {
        let Some(parts) = context.wait(self.parts()).await?? else { return Ok(()) };
        // A group that an autoscaler refers to cannot be deleted.
        if let Some(name) = parts.autoscaler.and_then(|autoscaler| autoscaler.name) {
            self.mig.delete_autoscaler(&name, context).await?;
        }
        let Some(operation) = self.mig.delete(context).await? else { return Ok(()) };
        self.mig.progress(&operation).await?;
        *self.deletion.lock() = Some(operation);
        Ok(())
    }

    async fn deletion(&self) -> Result<Progress> {
        let operation = self.deletion.lock().clone();
        if let Some(operation) = operation {
            self.mig.progress(&operation).await?;
        }
        Ok(Progress::of_deletion(&self.mig.name.name, self.read().await?))
    }

    async fn launch_trouble(&self) -> Option<Notice> {
        self.mig.read().await.ok()??.launch_trouble()
    }
}
