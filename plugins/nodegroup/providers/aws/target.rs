//! Which cluster, region and profile to use: from the flags, then the kubeconfig, then the nodes.

use std::collections::HashMap;

use anyhow::Result;
use itertools::Itertools;
use kube::config::ExecConfig;
use teardown::cluster::config::Config;
use teardown::error::Notice;

use super::{AwsOptions, CLUSTER_NOTE};
use crate::model::{ClusterIndex, EksClusterName, Node, Notes, ProviderInventory};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Target {
    pub cluster: Option<String>,
    pub region: Option<String>,
    /// Given as an argument, it beats keys in the environment, as it does for the AWS CLI.
    pub profile: Option<String>,
    /// From the kubeconfig's `AWS_PROFILE`, which does not.
    pub env_profile: Option<String>,
    /// The user named the cluster, and nothing that we can see without AWS says that it is this one.
    pub claimed: bool,
}

impl Target {
    pub fn new(options: &AwsOptions, named: &EksClusterName, config: &Config) -> Result<Self> {
        let agreed = |flag, typed: &Option<String>, other: &Option<String>| match (typed, other) {
            (Some(typed), Some(other)) if typed != other => {
                let why =
                    format!("{flag} says {typed}, but --cluster or the config file says {other}");
                Err(Notice::new(why).usage())
            }
            _ => Ok(typed.clone().or(other.clone())),
        };
        let typed = Self {
            cluster: agreed("--cluster-name", &options.cluster_name, &named.name)?,
            region: agreed("--region", &options.region, &named.region)?,
            profile: options.profile.clone(),
            ..Self::default()
        };
        let seen = Self::in_exec(config.user.exec.as_ref())
            .or(Self::in_name(config.context.as_deref().unwrap_or_default()))
            .or(Self::in_server(&config.server));
        let claimed = typed.cluster.is_some() && typed.cluster != seen.cluster;
        Ok(Self { claimed, ..typed.or(seen) })
    }

    /// None where nothing suggests AWS.
    pub fn completed_by(&self, index: &ClusterIndex, recorded: &[&Notes]) -> Option<Self> {
        let on_aws = || index.nodes.values().filter(|node| node.provider_id.starts_with("aws://"));
        let labelled = on_aws().find_map(|node| node.labels().get("alpha.eksctl.io/cluster-name"));
        let region = on_aws().find_map(|node| region_of(node));
        let by_nodes = Self { cluster: labelled.cloned(), region, ..Self::default() };
        let claimed = self.claimed && self.cluster != by_nodes.cluster;
        let noted = recorded.iter().find_map(|notes| notes.get(CLUSTER_NOTE));
        let target = self.clone().or(by_nodes).or(Self::in_name(noted.map_or("", String::as_str)));
        let is_in_use = on_aws().next().is_some() || target.cluster.is_some();
        if is_in_use { Some(Self { claimed, ..target }) } else { None }
    }

    /// No groups, because AWS has not confirmed that this is our cluster. If the user named one that
    /// may be another, not even a drain should go on.
    pub fn unconfirmed(&self, why: Notice) -> ProviderInventory {
        let (Some(name), true) = (&self.cluster, self.claimed) else {
            return ProviderInventory::unavailable(why);
        };
        let message = format!("cannot confirm that {name} is the kubeconfig's cluster: {why}");
        ProviderInventory { refusals: vec![Notice { message, ..why }], ..Default::default() }
    }

    fn or(self, other: Self) -> Self {
        Self {
            cluster: self.cluster.or(other.cluster),
            region: self.region.or(other.region),
            env_profile: self.env_profile.or(other.env_profile),
            profile: self.profile.or(other.profile),
            claimed: self.claimed,
        }
    }

    /// `aws eks get-token` or `aws-iam-authenticator token`.
    fn in_exec(exec: Option<&ExecConfig>) -> Self {
        let Some(exec) = exec else { return Self::default() };
        let words = exec.args.as_deref().unwrap_or_default();
        let command = exec.command.as_deref().unwrap_or_default();
        if !command.contains("aws-iam-authenticator") && !words.iter().any(|word| word == "eks") {
            return Self::default();
        }
        let argument = |flag: &str| {
            let joined = words.iter().find_map(|word| word.strip_prefix(flag)?.strip_prefix('='));
            let separate = words.iter().skip_while(|word| *word != flag).nth(1);
            joined.map(Into::into).or(separate.cloned())
        };
        let variable = |name: &str| {
            let is_named = |entry: &&HashMap<_, _>| entry.get("name") == Some(&name.to_owned());
            exec.env.iter().flatten().find(is_named)?.get("value").cloned()
        };
        let region = variable("AWS_REGION").or(variable("AWS_DEFAULT_REGION"));
        Self {
            cluster: ["--cluster-name", "--cluster-id", "-i"].into_iter().find_map(argument),
            region: argument("--region").or(region),
            profile: argument("--profile"),
            env_profile: variable("AWS_PROFILE"),
            claimed: false,
        }
    }

    /// A cluster's ARN, or eksctl's `user@cluster.region.eksctl.io`.
    fn in_name(name: &str) -> Self {
        let from_arn = || {
            let ["arn", _, "eks", region, _, id] = name.split(':').collect_array()? else {
                return None;
            };
            Some((id.strip_prefix("cluster/")?, region))
        };
        let from_eksctl = || name.strip_suffix(".eksctl.io")?.rsplit('@').next()?.split_once('.');
        let (cluster, region) = from_arn().or_else(from_eksctl).unzip();
        Self { cluster: cluster.map(Into::into), region: region.map(Into::into), ..Self::default() }
    }

    /// `https://ID.gr7.REGION.eks.amazonaws.com`.
    fn in_server(server: &str) -> Self {
        let region =
            server.split_once(".eks.amazonaws.com").and_then(|(host, _)| host.rsplit('.').next());
        Self { region: region.map(Into::into), ..Self::default() }
    }
}

/// The region in a zone such as `us-east-1a` or `us-west-2-lax-1a`.
fn region_of(node: &Node) -> Option<String> {
    let from_zone = || {
        let zone = node.provider_id.strip_prefix("aws:///")?.split('/').next()?;
        let is_digit = |character: char| character.is_ascii_digit();
        zone.strip_suffix(zone[zone.find(is_digit)?..].trim_start_matches(is_digit))
    };
    node.object.meta.label("topology.kubernetes.io/region").or_else(from_zone).map(Into::into)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::fixtures::{inventory, node};

    fn said(target: Target) -> String {
        [target.cluster, target.region, target.profile.or(target.env_profile)]
            .map(Option::unwrap_or_default)
            .join(" ")
    }

    #[test]
    fn the_kubeconfigs_of_the_aws_cli_and_eksctl_are_understood() {
        let exec = |command: &str, args: &str| {
            let env = json!([{"name": "AWS_PROFILE", "value": "ops"}]);
            let exec = json!({"command": command, "args": args.split(' ').collect::<Vec<_>>(), "env": env});
            said(Target::in_exec(Some(&serde_json::from_value(exec).unwrap())))
        };
        let get_token = "--region eu-west-1 eks get-token --cluster-name=prod";
        assert_eq!(exec("aws", get_token), "prod eu-west-1 ops");
        assert_eq!(exec("aws-iam-authenticator", "token -i prod"), "prod  ops");
        assert_eq!(exec("other-cloud", "token --cluster-name prod"), "  ");
        for context in [
            "arn:aws-cn:eks:cn-north-1:1:cluster/prod",
            "me@corp.example@prod.cn-north-1.eksctl.io",
        ] {
            assert_eq!(said(Target::in_name(context)), "prod cn-north-1 ");
        }
        let server = "https://A1.gr7.eu-west-1.eks.amazonaws.com";
        assert_eq!(said(Target::in_server(server)), " eu-west-1 ");
    }

    #[test]
    fn only_nodes_on_aws_bring_it_in() {
        let region = |id: &str| {
            let index = inventory([node("a").spec(json!({"providerID": id}))]).index;
            Some(Target::default().completed_by(&index, &[])?.region.unwrap_or_default())
        };
        assert_eq!(region("aws:///us-west-2-lax-1a/i-1").unwrap(), "us-west-2");
        assert_eq!(region("aws:////i-1").unwrap(), "");
        assert_eq!(["", "aws", "gce://p/z/n"].map(region), [None, None, None]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn what_is_read_from_an_id_or_a_name_is_part_of_it(text in "(aws:|/|//|arn|:|eks|cluster/|\\.|@|\\.eksctl\\.io|us-1|é|i-){0,9}") {
            let node = Node::of(&node("a").spec(json!({"providerID": text})).object()).unwrap();
            let Target { cluster, region, .. } = Target::in_name(&text).or(Target::in_server(&text));
            let read = [cluster, region, region_of(&node), Some(node.machine().into())];
            prop_assert!(read.into_iter().flatten().all(|part| text.contains(&part)));
        }
    }
}
