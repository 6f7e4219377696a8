//! The list of providers.

use std::sync::Arc;

use anyhow::Result;
use teardown::cli::Session;
use teardown::cluster::Cluster;

use super::Provider;
use crate::model::{EksClusterName, Purpose};

pub struct ProviderOptions {
    pub no_cloud: bool,
    #[cfg(feature = "aws")]
    pub aws: super::aws::AwsOptions,
    #[cfg(feature = "gcp")]
    pub gcp: Vec<super::gcp::Declared>,
    pub capi: super::capi::CapiOptions,
}

pub type Providers = Vec<Arc<dyn Provider>>;

/// What a provider may use to set itself up.
pub struct Setup<'a> {
    pub session: &'a Session,
    pub cluster: &'a Cluster,
    /// What eksctl's flags say about the cluster.
    #[cfg_attr(not(feature = "aws"), expect(dead_code))]
    pub named: EksClusterName,
    pub purpose: Purpose,
}

/// Looks for no credentials yet: only a survey can tell whether a provider is in use.
pub async fn connect(options: &ProviderOptions, setup: &Setup<'_>) -> Result<Providers> {
    let mut providers = Providers::new();
    if !options.no_cloud {
        #[cfg(feature = "aws")]
        providers.push(Arc::new(super::aws::Aws::new(&options.aws, setup)?));
        #[cfg(feature = "gcp")]
        providers.push(Arc::new(super::gcp::Google::new(&options.gcp, setup)?));
    }
    providers.push(Arc::new(super::karpenter::Karpenter::new(setup)));
    providers.push(Arc::new(super::capi::ClusterApi::connect(&options.capi, setup).await?));
    Ok(providers)
}
