//! AWS: eksctl's stacks, EKS managed node groups and plain Auto Scaling groups.

mod api;
mod auth;
mod deletion;
mod discover;
mod group;
mod launches;
mod map_roles;
mod resize;
mod resources;
mod review;
mod role_mapping;
mod role_sharers;
mod role_user;
mod surroundings;
mod target;
mod template;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use teardown::cluster::Cluster;
use tokio::sync::OnceCell;

use self::api::Api;
use self::target::Target;
use super::cloud::CloudCalls;
use super::{CleanUp, Provider, Setup};
use crate::model::{ClusterIndex, Group, GroupId, Notes, ProviderInventory};

/// The [providers](crate::model::GroupId::provider) of the three kinds of group.
const MANAGED: &str = "eks";
const UNMANAGED: &str = "eksctl";
const PLAIN: &str = "asg";
const KINDS: [&str; 3] = [MANAGED, UNMANAGED, PLAIN];

fn is_ours(id: &GroupId) -> bool {
    KINDS.contains(&id.provider.as_str())
}

/// Keys of a group's [`Notes`].
const CLUSTER_NOTE: &str = "aws.cluster";
const ROLE_NOTE: &str = "aws.role";

/// How long credentials may take: long enough for a helper to prompt.
const CREDENTIALS_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct AwsOptions {
    pub cluster_name: Option<String>,
    pub region: Option<String>,
    pub profile: Option<String>,
    pub cfn_role_arn: Option<String>,
    pub update_auth_configmap: bool,
    pub delete_shared_role: bool,
}

#[derive(Clone)]
pub struct Aws {
    options: AwsOptions,
    target: Target,
    cluster: Cluster,
    calls: CloudCalls,
    api: Arc<OnceCell<Arc<Api>>>,
}

impl Aws {
    pub fn new(options: &AwsOptions, setup: &Setup) -> Result<Self> {
        Ok(Self {
            target: Target::new(options, &setup.named, setup.cluster.config())?,
            options: options.clone(),
            cluster: setup.cluster.clone(),
            calls: CloudCalls::new("AWS", setup, CREDENTIALS_TIMEOUT),
            api: Arc::default(),
        })
    }
}

#[async_trait]
impl Provider for Aws {
    async fn survey(&self, index: &ClusterIndex, recorded: &[&Notes]) -> Result<ProviderInventory> {
        let Some(target) = self.target.completed_by(index, recorded) else {
            return Ok(ProviderInventory::default());
        };
        let found = match self.api.get_or_try_init(|| Api::connect(&self.calls, &target)).await {
            Ok(api) => discover::discover(self, api, &target, index, recorded).await,
            Err(why) => return Ok(target.unconfirmed(why)),
        };
        found.or_else(|error| match error.downcast_ref::<api::Failure>() {
            Some(failure) if failure.rejects_credentials() => {
                Ok(target.unconfirmed(api::no_credentials(failure)))
            }
            _ => Err(error),
        })
    }

    async fn clean_up(&self, deleted: &[&Group]) -> Result<Option<Box<dyn CleanUp>>> {
        if !self.options.update_auth_configmap || !deleted.iter().any(|group| is_ours(&group.id)) {
            return Ok(None);
        }
        auth::read(self).await
    }
}
