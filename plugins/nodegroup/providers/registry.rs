//! The list of providers, and their flags.

use std::sync::Arc;

use anyhow::Result;
use teardown::cli::Session;
use teardown::cluster::Cluster;

use super::Provider;
use crate::eksctl::EksClusterName;

#[derive(clap::Args)]
pub struct ProviderFlags {
    #[cfg(feature = "aws")]
    #[command(flatten)]
    aws: super::aws::Flags,
    #[cfg(feature = "gcp")]
    #[command(flatten)]
    gcp: super::gcp::Flags,
    #[command(flatten)]
    capi: super::capi::Flags,
}

/// What a provider may use to set itself up.
pub struct Setup<'a> {
    pub session: &'a Session,
    pub cluster: &'a Cluster,
    /// What eksctl's flags say about the cluster.
    #[cfg_attr(not(feature = "aws"), expect(dead_code))]
    pub named: EksClusterName,
    /// The command cannot do without the provider, so slow credentials are worth waiting for.
    pub essential: bool,
    pub no_cloud: bool,
}

/// Looks for no credentials yet: only a survey can tell whether a provider is in use.
pub async fn connect(flags: &ProviderFlags, setup: &Setup<'_>) -> Result<Vec<Arc<dyn Provider>>> {
    let clouds: Vec<Arc<dyn Provider>> = vec![
        #[cfg(feature = "aws")]
        Arc::new(super::aws::Aws::new(&flags.aws, setup)?),
        #[cfg(feature = "gcp")]
        Arc::new(super::gcp::Google::new(&flags.gcp, setup)?),
    ];
    let controllers: [Arc<dyn Provider>; _] = [
        Arc::new(super::karpenter::Karpenter::new(setup)),
        Arc::new(super::capi::ClusterApi::connect(&flags.capi, setup).await?),
    ];
    Ok(clouds.into_iter().filter(|_| !setup.no_cloud).chain(controllers).collect())
}
