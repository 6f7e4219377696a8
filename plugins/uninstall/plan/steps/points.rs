//! The places in the order at which a source may add steps of its own.

use anyhow::Result;
use teardown::object::Key;
use teardown::plan::StepId;

use super::builder::Builder;
use crate::plan::draft::Draft;

/// In the order in which they come.
#[derive(Clone, Copy)]
pub enum Point {
    /// The add-on is whole, and the journal is written.
    BeforeRemoval,
    /// A live operator has cleaned up; in a dead one's place, we are about to.
    BeforeCustomResources,
    /// Its pods have gone, with all that they used.
    AfterWorkloads,
    AfterNamespaces,
    /// A last look has found nothing left.
    AfterCheck,
}

pub trait SourceSteps {
    /// Returns the point at which its steps are done: `after` itself if it has none there.
    fn add_steps(&self, point: Point, builder: &mut Builder, after: StepId) -> Result<StepId>;

    /// The members that its own steps remove.
    fn removes(&self, _: &Draft) -> Vec<Key> {
        Vec::new()
    }
}
