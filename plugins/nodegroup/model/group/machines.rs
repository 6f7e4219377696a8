//! A group as its provider knows it, and what a provider can be asked to do with it.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use async_trait::async_trait;
use jiff::Timestamp;
use teardown::error::Notice;
use teardown::run::Context;
use teardown::text;

use super::{
    GroupId, GroupState, Member, Notes, Purpose, Record, RecordedCommand, Resize, Reviewer,
};

/// What providers found.
#[derive(Default)]
pub struct ProviderInventory {
    pub groups: Vec<Backing>,
    /// The [providers](GroupId::provider) that were listed in full: a group that is absent has gone.
    pub complete: Vec<&'static str>,
    /// Why groups may be missing, such as a lack of credentials. Commands that only need labels warn.
    pub unavailable: Vec<Notice>,
    /// Why nothing may be changed, such as the user naming another cluster than the kubeconfig's.
    pub refusals: Vec<Notice>,
}

impl ProviderInventory {
    pub fn unavailable(why: Notice) -> Self {
        Self { unavailable: vec![why], ..Self::default() }
    }

    pub fn absorb(&mut self, other: Self) {
        self.groups.extend(other.groups);
        self.complete.extend(other.complete);
        self.unavailable.extend(other.unavailable);
        self.refusals.extend(other.refusals);
    }
}

/// A group as its provider knows it.
#[derive(Clone)]
pub struct Backing {
    /// Where its nodes have a well-known label, the same id that the label gives.
    pub id: GroupId,
    pub state: GroupState,
    pub instance_types: Vec<String>,
    pub created: Option<Timestamp>,
    pub notes: Notes,
    pub machines: Arc<dyn Machines>,
}

impl Backing {
    /// With no machines yet.
    pub fn record(&self, command: RecordedCommand) -> Record {
        let (group, notes, created) = (self.id.clone(), self.notes.clone(), self.created);
        let (machines, saved_setting, roll) = Default::default();
        Record { group, command, machines, notes, created, saved_setting, roll }
    }
}

/// The machines of one group.
///
/// The methods that take a [`Context`] change something. They are never called in a dry run, must be
/// safe to call again after a crash, and return once the request is accepted.
#[async_trait]
pub trait Machines: Send + Sync {
    /// The group as it is now; None if it has gone.
    async fn read(&self) -> Result<Option<GroupState>>;

    /// Reads what reviewing the changes of `purpose` takes, beyond what the provider's survey read.
    async fn reviewer(&self, purpose: Purpose) -> Result<Reviewer<'_>>;

    /// Stops it from launching machines, and records that in the provider's own state.
    async fn stop_launches(&self, context: &Context) -> Result<()>;

    /// Reverts exactly what [`Self::stop_launches`] changed.
    async fn resume_launches(&self, context: &Context) -> Result<()>;

    /// Never asked for a size below the number of members, so the provider has no victim to pick.
    async fn resize(&self, resize: Resize, context: &Context) -> Result<()>;

    /// Grows by a machine for each of `old`, in their zones if it can choose. Its limits may not bind.
    async fn surge(&self, _old: &[Member], resize: Resize, context: &Context) -> Result<()> {
        self.resize(resize, context).await
    }

    /// Terminates these members, none of which is leaving yet. With `shrink` the target size falls by
    /// one for each, even across retries; without, they are replaced.
    async fn terminate(&self, members: &[Member], shrink: bool, context: &Context) -> Result<()>;

    /// Starts deleting the group, or tries again after a deletion that failed.
    async fn delete(&self, context: &Context) -> Result<()>;

    /// Done once the group and its machines have gone. A deletion that failed is an error.
    async fn deletion(&self) -> Result<PollStatus>;

    /// Puts back the [saved setting](super::SavedSetting) of a deletion that did not go through, if it is missing.
    async fn restore(&self, _setting: &str, _context: &Context) -> Result<()> {
        Ok(())
    }

    /// False for the groups of a controller, which may itself be built on a cloud's.
    fn is_in_a_cloud(&self) -> bool {
        true
    }

    /// What to tell someone who would set the size of a group that has none.
    fn instead_of_sizing(&self) -> &'static str {
        "remove-node and delete may still work on it"
    }

    /// Why machines that it should have launched are missing, if it knows.
    async fn launch_failure(&self) -> Option<Notice> {
        None
    }
}

impl dyn Machines + '_ {
    /// The state on which a change is judged again, just before it is made.
    pub async fn current(&self, context: &Context) -> Result<GroupState> {
        context.wait(self.read()).await??.context("the group no longer exists")
    }
}

pub enum PollStatus {
    Done,
    /// What it waits for. A change in these counts as progress.
    Waiting(Vec<Notice>),
    /// The provider is at work, and has a deadline of its own, so the run is not idle.
    #[cfg(feature = "aws")]
    Working(Notice),
}

impl PollStatus {
    pub fn waiting(message: impl Into<String>) -> Self {
        Self::Waiting(vec![Notice::new(message)])
    }

    pub fn of_termination(left: Vec<Member>) -> Self {
        if left.is_empty() {
            return Self::Done;
        }
        Self::waiting(format!("these machines have not gone yet: {}", text::some_of(left)))
    }

    /// Of a deletion, by what is left of the group.
    pub fn of_deletion(name: &str, left: Option<GroupState>) -> Self {
        let Some(GroupState { members, .. }) = left else { return Self::Done };
        if members.is_empty() {
            return Self::waiting(format!("{name} is still being deleted"));
        }
        Self::waiting(format!("{name} still has {}", text::some_of(members)))
    }
}
