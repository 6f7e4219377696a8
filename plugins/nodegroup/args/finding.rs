//! How groups are found, and each provider's own flags.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser as NonEmpty;
use teardown::object::selector;

use crate::providers::ProviderOptions;
use crate::providers::capi::CapiOptions;
use crate::survey::SurveyOptions;

#[derive(clap::Args)]
#[command(next_help_heading = "Finding groups")]
pub struct FindingFlags {
    /// Group nodes by this label instead of the well-known ones
    #[arg(long, global = true, value_name = "KEY", value_parser = selector::key)]
    group_label: Option<String>,
    /// Make no cloud call: know groups by their nodes' labels alone
    #[arg(long, global = true)]
    no_cloud: bool,
    #[arg(short, long, global = true, hide = true, value_parser = no_namespace)]
    namespace: Option<String>,
    #[cfg(feature = "aws")]
    #[command(flatten)]
    aws: AwsFlags,
    #[cfg(feature = "gcp")]
    #[command(flatten)]
    gcp: GcpFlags,
    #[command(flatten)]
    capi: CapiFlags,
}

/// To kubectl's users `-n` is a namespace, and to eksctl's a group. Either guess could do harm.
fn no_namespace(_: &str) -> Result<String, &'static str> {
    Err("node groups have no namespace; give a group's name as an argument, or with --name")
}

#[cfg(feature = "aws")]
#[derive(clap::Args)]
#[command(next_help_heading = "AWS")]
struct AwsFlags {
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

#[cfg(feature = "gcp")]
#[derive(clap::Args)]
#[command(next_help_heading = "Google Cloud")]
struct GcpFlags {
    /// A managed instance group and its limits; repeat it for several [default: the nodes' groups]
    #[arg(long = "group", global = true, value_name = "MIN:MAX:URL", allow_hyphen_values = true)]
    declared: Vec<crate::providers::gcp::Declared>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster API")]
struct CapiFlags {
    /// The context of the management cluster [default: the cluster manages itself]
    #[arg(long, global = true, value_name = "NAME", value_parser = NonEmpty::new())]
    management_context: Option<String>,
    /// The kubeconfig of the management cluster, if it has its own
    #[arg(long, global = true, value_name = "FILE")]
    management_kubeconfig: Option<PathBuf>,
}

impl FindingFlags {
    /// Those that a hinted command needs too.
    pub fn words(&self) -> Vec<String> {
        let path = self.capi.management_kubeconfig.as_ref();
        let kubeconfig = path.map(|path| path.display().to_string());
        let flags = [
            ("group-label", &self.group_label),
            #[cfg(feature = "aws")]
            ("cluster-name", &self.aws.cluster_name),
            #[cfg(feature = "aws")]
            ("region", &self.aws.region),
            #[cfg(feature = "aws")]
            ("profile", &self.aws.profile),
            ("management-context", &self.capi.management_context),
            ("management-kubeconfig", &kubeconfig),
        ];
        let word = |(flag, value): (_, &Option<_>)| Some(format!("--{flag}={}", value.as_ref()?));
        flags.into_iter().filter_map(word).collect()
    }

    pub fn options(&self) -> SurveyOptions {
        let providers = ProviderOptions {
            no_cloud: self.no_cloud,
            #[cfg(feature = "aws")]
            aws: crate::providers::aws::AwsOptions {
                cluster_name: self.aws.cluster_name.clone(),
                region: self.aws.region.clone(),
                profile: self.aws.profile.clone(),
                cfn_role_arn: self.aws.cfn_role_arn.clone(),
                update_auth_configmap: self.aws.update_auth_configmap,
                delete_shared_role: self.aws.delete_shared_role,
            },
            #[cfg(feature = "gcp")]
            gcp: self.gcp.declared.clone(),
            capi: CapiOptions {
                management_context: self.capi.management_context.clone(),
                management_kubeconfig: self.capi.management_kubeconfig.clone(),
            },
        };
        SurveyOptions { group_label: self.group_label.clone(), providers }
    }
}
