//! What owns the machines behind a group. A provider only reads and carries out orders; bounds,
//! membership, the choice of victims and draining are decided above it, in [`crate::machines`].

#[cfg(feature = "aws")]
mod aws;
mod capi;
#[cfg(any(feature = "aws", feature = "gcp"))]
mod cloud;
#[cfg(feature = "gcp")]
mod gcp;
mod karpenter;
mod model;
mod objects;
mod poll;
mod registry;

use anyhow::Result;
use async_trait::async_trait;
use teardown::error::Notice;
use teardown::plan::{Plan, Step};
use teardown::run::Context;

pub use self::model::{
    Backing, DeletedGroup, GroupState, Intent, Launches, Member, Notes, ProviderInventory, Resize,
    Review, SavedSetting, Size,
};
pub use self::poll::{PollStatus, poll};
pub use self::registry::{ProviderFlags, Setup, connect};
use crate::groups::Groups;
use crate::world::ClusterIndex;

/// A cloud or a controller that has groups.
#[async_trait]
pub trait Provider: Send + Sync {
    /// Every group of this cluster, empty ones too; nothing, and no call, where the nodes and the
    /// flags show no sign of this provider. A failed lookup is an error, never a shorter list.
    ///
    /// `remembered` holds the [notes](Backing::notes) that unfinished runs left in this cluster.
    async fn survey(&self, index: &ClusterIndex, recorded: &[&Notes]) -> Result<ProviderInventory>;

    /// What else must change once groups have gone. It may add to the departures' notes, which
    /// reach the journal before anything is deleted, and to the plan's notices. The steps that it
    /// returns follow the deletions, and cannot be optional. `wait` is false where those will only
    /// have been started.
    async fn after_deletion(
        &self,
        _departures: &mut [DeletedGroup],
        _world: &ClusterIndex,
        _groups: &Groups,
        _wait: bool,
        _plan: &mut Plan,
    ) -> Result<Vec<Step>> {
        Ok(Vec::new())
    }
}

/// The machines of one group.
///
/// The methods that take a [`Context`] change something. They are never called in a dry run, must be
/// safe to call again after a crash, and return once the order is accepted.
#[async_trait]
pub trait Machines: Send + Sync {
    /// The group as it is now; None if it has gone.
    async fn read(&self) -> Result<Option<GroupState>>;

    /// The provider's own word on a change, before anything is cordoned. It may read.
    async fn review(&self, intent: Intent<'_>) -> Result<Review>;

    /// Stops it from launching machines, and records that in the provider's own state.
    async fn stop_launches(&self, context: &Context) -> Result<()>;

    /// Reverts exactly what [`Self::stop_launches`] changed.
    async fn resume_launches(&self, context: &Context) -> Result<()>;

    /// Never asked for a size below the number of members, so the provider has no victim to pick.
    async fn resize(&self, resize: Resize, context: &Context) -> Result<()>;

    /// Terminates these members, none of which is leaving yet. With `shrink` the target size falls by
    /// one for each, even across retries; without, they are replaced.
    async fn terminate(&self, members: &[Member], shrink: bool, context: &Context) -> Result<()>;

    /// Starts deleting the group, or tries again after a deletion that failed.
    async fn delete(&self, context: &Context) -> Result<()>;

    /// Done once the group and its machines have gone. A deletion that failed is an error.
    async fn deletion(&self) -> Result<PollStatus>;

    /// Puts back the [`SavedSetting::setting`] of a deletion that did not go through, if it is missing.
    async fn restore(&self, _setting: &str, _context: &Context) -> Result<()> {
        Ok(())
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
