//! The ways to name an add-on's objects. `Selection::load` picks among them.

mod declared;
mod manifests;
mod objects;
mod recipe;
mod release;
mod selectors;

use anyhow::Result;
use async_trait::async_trait;
use teardown::cluster::Cluster;
use teardown::kubectl::Kubectl;

pub use self::manifests::FromManifests;
pub use self::objects::FromObjects;
pub use self::recipe::{FromChart, FromRecipe};
pub use self::release::FromRelease;
pub use self::selectors::FromSelectors;
use crate::model::{AddOn, Inventory};

fn see_list() -> String {
    format!("see what is installed: {}", Kubectl::new(["uninstall", "list", "-A"]))
}

#[async_trait(?Send)]
pub trait Source {
    /// Adds the live objects that it names to the add-on's candidates.
    async fn find(&self, search: &Search, add_on: &mut AddOn) -> Result<()>;

    /// What the plan calls an add-on that has no name.
    fn label(&self) -> Option<String> {
        None
    }

    /// What tells this source from another of its type, beyond the add-on's name and namespace.
    fn identity(&self) -> Option<String> {
        None
    }

    /// Whether the CRDs are sure to be needed, so that they can be read in the first round.
    fn needs_crds(&self) -> bool {
        false
    }
}

/// What every source may draw on.
pub struct Search<'a> {
    pub cluster: &'a Cluster,
    /// Helm's current records, in every namespace.
    pub records: Inventory,
    /// The metadata of all its records in the add-on's namespace.
    pub history: Inventory,
}
