//! AWS: eksctl's stacks, EKS managed node groups and plain Auto Scaling groups.

mod api;
mod auth;
mod deletion;
mod discover;
mod group;
mod map_roles;
mod need;
mod parts;
mod resize;
mod review;
mod target;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use clap::builder::NonEmptyStringValueParser as NonEmpty;
use teardown::cluster::Cluster;
use teardown::plan::{Plan, Step};
use tokio::sync::OnceCell;

use self::api::Api;
use self::target::Target;
use super::cloud::CloudCalls;
use super::{DeletedGroup, Notes, Provider, ProviderInventory, Setup};
use crate::groups::Groups;
use crate::world::ClusterIndex;

/// The [providers](crate::groups::GroupId::provider) of the three kinds of group.
const MANAGED: &str = "eks";
const UNMANAGED: &str = "eksctl";
const PLAIN: &str = "asg";
const KINDS: [&str; 3] = [MANAGED, UNMANAGED, PLAIN];

/// Keys of a group's [`Notes`].
const CLUSTER_NOTE: &str = "aws.cluster";
const ROLE_NOTE: &str = "aws.role";

/// How long credentials may take: long enough for a helper to prompt.
const CREDENTIALS_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "AWS")]
#[group(id = "aws")]
pub struct Flags {
    /// The EKS cluster [default: from the kubeconfig or the nodes]
    #[arg(short = 'c', long, global = true, value_name = "NAME", value_parser = NonEmpty::new())]
    cluster_name: Option<String>,
    /// Its region [default: from the kubeconfig or the nodes]
    #[arg(short, long, global = true, value_parser = NonEmpty::new())]
    region: Option<String>,
    /// The AWS profile [default: the kubeconfig's, then the usual credential chain]
    #[arg(short, long, global = true, value_parser = NonEmpty::new())]
    profile: Option<String>,
    /// The role that CloudFormation assumes to delete a stack
    #[arg(long, global = true, value_name = "ARN", value_parser = NonEmpty::new())]
    cfn_role_arn: Option<String>,
    /// After a delete, take the group's role out of aws-auth if nothing else uses it
    #[arg(long, global = true, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value_t = true, default_missing_value = "true", action = clap::ArgAction::Set, hide_possible_values = true)]
    update_auth_configmap: bool,
    /// Delete a stack although it owns the IAM role of another group
    #[arg(long, global = true)]
    delete_shared_role: bool,
}

#[derive(Clone)]
pub struct Aws {
    flags: Flags,
    target: Target,
    cluster: Cluster,
    calls: CloudCalls,
    api: Arc<OnceCell<Arc<Api>>>,
}

impl Aws {
    pub fn new(flags: &Flags, setup: &Setup) -> Result<Self> {
        Ok(Self {
            target: Target::new(flags, &setup.named, setup.cluster.config())?,
            flags: flags.clone(),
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

    async fn after_deletion(
        &self,
        deleted: &mut [DeletedGroup],
        index: &ClusterIndex,
        groups: &Groups,
        wait: bool,
        plan: &mut Plan,
    ) -> Result<Vec<Step>> {
        match self.flags.update_auth_configmap {
            true => auth::plan(self, deleted, index, groups, wait, plan).await,
            false => Ok(Vec::new()),
        }
    }
}
