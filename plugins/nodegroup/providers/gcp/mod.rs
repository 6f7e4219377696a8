//! Google Cloud: managed instance groups, and GKE's node pools, which are made of them.

mod api;
mod autoscaler;
mod backends;
mod cluster;
mod credentials;
mod discover;
mod gce;
mod gke;
mod mig;
mod names;
mod pool;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use itertools::Itertools;
use teardown::cluster::ClientEvent;
use teardown::error::Notice;
use tokio::sync::OnceCell;

use self::api::{Api, Failure};
use self::discover::Search;
pub use self::names::Declared;
use self::names::{GkeClusterName, InstanceName};
use super::cloud::CloudCalls;
use super::{Provider, Setup};
use crate::model::{ClusterIndex, Notes, ProviderInventory};

/// The [providers](crate::model::GroupId::provider) of the two kinds of group.
const GCE: &str = "gce";
const GKE: &str = "gke";
const POOL_LABEL: &str = "cloud.google.com/gke-nodepool";

/// Keys of a group's [`Notes`].
const MIG_NOTE: &str = "gce.group";
const CLUSTER_NOTE: &str = "gke.cluster";

/// How long a token may take.
const CREDENTIALS_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Google {
    declared: Vec<Declared>,
    context: Option<GkeClusterName>,
    calls: CloudCalls,
    api: OnceCell<Arc<Api>>,
}

impl Google {
    pub fn new(declared: &[Declared], setup: &Setup) -> Result<Self> {
        if let Some(name) = declared.iter().map(|declared| &declared.mig.name).duplicates().next() {
            let why = format!("--group has a duplicate: two groups are named {name}");
            return Err(Notice::new(why).usage());
        }
        Ok(Self {
            declared: declared.to_vec(),
            context: setup.cluster.config().context.as_deref().and_then(GkeClusterName::in_context),
            calls: CloudCalls::new("Google", setup, CREDENTIALS_TIMEOUT),
            api: OnceCell::new(),
        })
    }

    fn is_in_use(&self, index: &ClusterIndex, recorded: &[&Notes]) -> bool {
        let is_instance = |id| InstanceName::in_provider_id(id).is_some();
        let mut keys = recorded.iter().flat_map(|notes| notes.keys());
        !self.declared.is_empty()
            || self.context.is_some()
            || index.nodes.values().any(|node| is_instance(&node.provider_id))
            || keys.any(|key| key == MIG_NOTE || key == CLUSTER_NOTE)
    }

    async fn connect(&self) -> Result<Arc<Api>, Notice> {
        let credentials = credentials::find(self.calls.credentials_timeout).await?;
        let api = Api::connect(&credentials, self.calls.clone()).await;
        api.map(Arc::new).map_err(|why| Notice::of(&why.context("cannot set up Google's clients")))
    }

    fn warn_of_missing(&self, found: &ProviderInventory, recorded: &[&Notes]) {
        let notes = found.groups.iter().map(|group| &group.notes).chain(recorded.iter().copied());
        let known = notes.filter_map(|notes| notes.get(MIG_NOTE)).collect_vec();
        for path in self.declared.iter().map(|declared| declared.mig.to_string()) {
            if !known.contains(&&path) && found.refusals.is_empty() {
                let warning = Notice::new(format!("--group names {path}, which does not exist"));
                (self.calls.events)(ClientEvent::Warning(warning));
            }
        }
    }
}

#[async_trait]
impl Provider for Google {
    async fn survey(&self, index: &ClusterIndex, recorded: &[&Notes]) -> Result<ProviderInventory> {
        if !self.is_in_use(index, recorded) {
            return Ok(ProviderInventory::default());
        }
        let api = match self.api.get_or_try_init(|| self.connect()).await {
            Ok(api) => api,
            Err(why) => return Ok(ProviderInventory::unavailable(why)),
        };
        let (declared, context) = (&self.declared, self.context.as_ref());
        let found = Search { api, index, recorded, declared, context }.run().await;
        let found = found.inspect(|found| self.warn_of_missing(found, recorded));
        let Err(error) = found else { return found };
        let why = match error.downcast_ref::<Failure>() {
            Some(failure) if failure.rejects_credentials() => credentials::missing(failure),
            // Many who may use a cluster may not look at its project.
            Some(failure) if failure.is_forbidden() => Notice::of(&error),
            _ => return Err(error),
        };
        Ok(ProviderInventory::unavailable(why))
    }
}
