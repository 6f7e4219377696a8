//! What owns the machines behind a group. A provider only reads and carries out changes; bounds,
//! membership, the choice of victims and draining are decided above it, in the plan.

#[cfg(feature = "aws")]
pub mod aws;
pub mod capi;
#[cfg(any(feature = "aws", feature = "gcp"))]
mod cloud;
#[cfg(feature = "gcp")]
pub mod gcp;
mod karpenter;
mod objects;
mod poll;
mod registry;

use anyhow::Result;
use async_trait::async_trait;
use teardown::{Plan, Step};

pub use self::poll::poll;
pub use self::registry::{ProviderOptions, Providers, Setup, connect};
use crate::model::{ClusterIndex, Group, NodeInventory, Notes, ProviderInventory};

/// A cloud or a controller that has groups.
#[async_trait]
pub trait Provider: Send + Sync {
    /// Every group of this cluster, empty ones too; nothing, and no call, where the nodes and the
    /// flags show no sign of this provider. A failed lookup is an error, never a shorter list.
    ///
    /// `recorded` holds the notes that unfinished runs left in this cluster.
    async fn survey(&self, index: &ClusterIndex, recorded: &[&Notes]) -> Result<ProviderInventory>;

    /// Reads what else must change once these groups have gone, if anything.
    async fn clean_up(&self, _deleted: &[&Group]) -> Result<Option<Box<dyn CleanUp>>> {
        Ok(None)
    }
}

/// Plans a provider's own steps after a deletion.
pub trait CleanUp: Send + Sync {
    /// It may add to the groups' notes, which reach the journal before anything is deleted, and to
    /// the plan's notices. The steps that it returns follow the deletions, and cannot be optional.
    fn plan(&self, plan: &mut Plan, deleted: &mut Deleted) -> Result<Vec<Step>>;
}

/// The groups that are being deleted, or that an unfinished run has deleted.
#[cfg_attr(not(feature = "aws"), expect(dead_code))]
pub struct Deleted<'a> {
    pub inventory: &'a NodeInventory,
    pub groups: Vec<(&'a Group, Notes)>,
    /// False where the deletions will only have been started.
    pub wait: bool,
}
