//! eksctl's ways of naming a cluster and choosing groups.

use std::cell::OnceCell;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use globset::{Glob, GlobMatcher};
use itertools::Itertools;
use serde::Deserialize;
use teardown::cli::ChangeFlags;
use teardown::cluster::config::{Config, ConnectionFlags, Entries};
use teardown::error::Notice;
use teardown::plan::Plan;
use teardown::{text, yaml};

use crate::groups::{Group, GroupId, Groups};

const GROUP_LISTS: [&str; 2] = ["nodeGroups", "managedNodeGroups"];

#[derive(clap::Args)]
#[command(next_help_heading = "As in eksctl")]
pub struct ConfigFlags {
    /// Take the cluster and the groups from a ClusterConfig; - is standard input
    #[arg(short = 'f', long, value_name = "FILE")]
    config_file: Option<PathBuf>,
    /// Only the file's groups that match one of these globs
    #[arg(long, alias = "only", value_name = "GLOB", value_delimiter = ',', value_parser = glob, requires = "config_file")]
    include: Vec<GlobMatcher>,
    /// Not the groups that match one of these globs, even if included
    #[arg(long, value_name = "GLOB", value_delimiter = ',', value_parser = glob, requires = "config_file")]
    exclude: Vec<GlobMatcher>,
    /// The same as --yes
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    approve: Option<bool>,
    /// What the first plan chose, which the plan after the question may not widen.
    #[arg(skip)]
    chosen: OnceCell<Vec<GroupId>>,
}

/// For the commands that can act on what a config leaves out.
#[derive(clap::Args)]
#[command(next_help_heading = "As in eksctl")]
pub struct MissingFlag {
    /// Select the groups that the file does not define
    #[arg(long, requires = "config_file")]
    pub only_missing: bool,
}

fn glob(text: &str) -> Result<GlobMatcher, String> {
    match text.trim() {
        "" => Err("an empty glob matches nothing".into()),
        text => {
            Glob::new(text).map(|glob| glob.compile_matcher()).map_err(|error| error.to_string())
        }
    }
}

impl ConfigFlags {
    pub fn confirming(&self, flags: &ChangeFlags) -> ChangeFlags {
        ChangeFlags { yes: flags.yes || self.approve == Some(true), ..flags.clone() }
    }

    pub fn load(&self) -> Result<Option<ClusterConfig>> {
        let Some(path) = &self.config_file else { return Ok(None) };
        let config = read(path).and_then(|bytes| ClusterConfig::parse(&bytes));
        config
            .with_context(|| path.display().to_string())
            .map(Some)
            .map_err(|error| Notice::of(&error).usage())
    }

    /// The groups that the file and the globs select. What stands in the way goes into `plan`.
    pub fn select<'a>(
        &self,
        config: &ClusterConfig,
        only_missing: bool,
        groups: &'a Groups,
        plan: &mut Plan,
    ) -> Result<Vec<&'a Group>> {
        // Unless the cloud confirms it, the file may describe another cluster altogether.
        plan.blockers.extend(groups.unavailable.iter().cloned());
        if !groups.unavailable.is_empty() || !groups.refusals.is_empty() {
            return Ok(Vec::new());
        }
        let defined = config.groups().map(|group| group.name.as_str()).collect_vec();
        if only_missing && defined.is_empty() {
            let why =
                Notice::new("the config defines no group, so --only-missing would select them all");
            plan.blockers.push(why.hint("check the file; to remove every group, name them"));
            return Ok(Vec::new());
        }
        let known =
            groups.all.iter().filter(|group| is_listed_by_eksctl(group, groups)).collect_vec();
        let existing = known.iter().map(|group| group.id.name.as_str()).collect_vec();
        let matchable = defined.iter().chain(existing.iter().filter(|_| only_missing));
        if let Some(idle) =
            self.include.iter().find(|glob| !matchable.clone().any(|name| glob.is_match(name)))
        {
            let why = Notice::new(format!("--include {} matches no group", idle.glob()));
            return Err(why
                .hint(format!("it can match {}", text::some_of(matchable.unique())))
                .usage());
        }
        let absent = defined
            .iter()
            .filter(|name| !only_missing && self.admits(name) && !existing.contains(name));
        plan.warnings.extend(absent.map(|name| {
            Notice::new(format!("the config defines {name}, which the cluster does not have"))
        }));

        let wanted = |group: &&Group| {
            defined.contains(&group.id.name.as_str()) != only_missing && self.admits(&group.id.name)
        };
        let selected = known.into_iter().filter(wanted).collect_vec();
        let chosen =
            self.chosen.get_or_init(|| selected.iter().map(|group| group.id.clone()).collect());
        Ok(selected.into_iter().filter(|group| chosen.contains(&group.id)).collect())
    }

    fn admits(&self, name: &str) -> bool {
        let matches = |globs: &[GlobMatcher]| globs.iter().any(|glob| glob.is_match(name));
        (self.include.is_empty() || matches(&self.include)) && !matches(&self.exclude)
    }
}

/// eksctl sees its own stacks and EKS's managed groups: no plain Auto Scaling group, no Karpenter pool.
fn is_listed_by_eksctl(group: &Group, groups: &Groups) -> bool {
    matches!(&*group.id.provider, "eks" | "eksctl")
        && (!groups.has_gone(group) || group.record.is_some())
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let source: Box<dyn Read> = if path == Path::new("-") {
        Box::new(std::io::stdin())
    } else {
        Box::new(std::fs::File::open(path)?)
    };
    let mut bytes = Vec::new();
    source.take(yaml::SIZE_LIMIT as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterConfig {
    metadata: ClusterName,
    node_groups: Option<Vec<GroupConfig>>,
    managed_node_groups: Option<Vec<GroupConfig>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupConfig {
    pub name: String,
    pub desired_capacity: Option<usize>,
    pub min_size: Option<usize>,
    pub max_size: Option<usize>,
}

impl ClusterConfig {
    fn parse(bytes: &[u8]) -> Result<Self> {
        let documents = yaml::documents(&yaml::decode(bytes)?)?;
        let configs = documents.into_iter().filter(|document| document["kind"] == "ClusterConfig");
        let Ok(document) = configs.exactly_one() else {
            bail!("expected exactly one document of kind ClusterConfig");
        };
        // With --only-missing, the groups under a mistyped key would all be deleted.
        for key in document.as_object().into_iter().flat_map(|fields| fields.keys()) {
            let is_like =
                |list: &&str| strsim::levenshtein(&key.to_lowercase(), &list.to_lowercase()) <= 3;
            if let Some(meant) = GROUP_LISTS.into_iter().find(is_like).filter(|meant| meant != key)
            {
                bail!(
                    Notice::new(format!("unknown field {key}"))
                        .hint(format!("did you mean {meant}?"))
                );
            }
        }
        let config: Self = yaml::typed(document)?;
        ensure!(
            config.metadata.name.as_ref().is_some_and(|name| !name.is_empty()),
            "metadata.name is missing"
        );
        if let Some(name) = config
            .groups()
            .map(|group| &group.name)
            .find(|name| name.is_empty() || name.trim() != *name)
        {
            bail!("{name:?} is not a group's name");
        }
        Ok(config)
    }

    pub fn groups(&self) -> impl Iterator<Item = &GroupConfig> {
        self.node_groups.iter().chain(&self.managed_node_groups).flatten()
    }
}

/// The cloud's name for the cluster, as eksctl's users give it.
#[derive(Clone, Default, Deserialize)]
pub struct ClusterName {
    pub name: Option<String>,
    #[cfg_attr(not(feature = "aws"), expect(dead_code))]
    pub region: Option<String>,
}

impl ClusterName {
    /// `--cluster` means the EKS cluster, unless the kubeconfig has a cluster of that name, or AWS
    /// will not be asked whether the two are the same.
    pub fn take(
        connection: &mut ConnectionFlags,
        config: Option<&ClusterConfig>,
        asks_aws: bool,
    ) -> Result<Self> {
        let mut named = config.map(|config| config.metadata.clone()).unwrap_or_default();
        let Some(typed) = connection.cluster.clone() else { return Ok(named) };
        if asks_aws && !Config::names(connection, Entries::Clusters)?.contains(&typed) {
            if let Some(other) = named.name.as_ref().filter(|name| **name != typed) {
                return Err(Notice::new(format!(
                    "--cluster says {typed}, but the config file says {other}"
                ))
                .usage());
            }
            named.name = connection.cluster.take();
        }
        Ok(named)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn parse(rest: &str) -> Result<Vec<String>, String> {
        let text = format!("kind: ClusterConfig\nmetadata: {{name: prod}}\n{rest}");
        let config = ClusterConfig::parse(text.as_bytes()).map_err(|error| error.to_string())?;
        Ok(config.groups().map(|group| group.name.clone()).collect())
    }

    #[test]
    fn both_lists_count_and_other_fields_are_ignored() {
        let both = "vpc: {}\nnodeGroups: [{name: a, ssh: {}}]\nmanagedNodeGroups: [{name: b}]";
        assert_eq!(parse(both).unwrap(), ["a", "b"]);
        assert_eq!(parse("nodeGroups:\n").unwrap(), [""; 0]);
    }

    #[test]
    fn what_would_hide_a_group_is_an_error() {
        assert_eq!(
            parse("managedNodegroups: [{name: b}]").unwrap_err(),
            "unknown field managedNodegroups"
        );
        assert_eq!(parse("node_group: [{name: b}]").unwrap_err(), "unknown field node_group");
        assert!(parse("nodeGroups: [{Name: b}]").unwrap_err().contains("missing field `name`"));
        assert!(parse("nodeGroups: [{name: 'b '}]").unwrap_err().contains("not a group's name"));
        assert!(parse("---\nkind: ClusterConfig").unwrap_err().contains("exactly one"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn a_config_reads_back_as_it_was_written(groups in prop::collection::vec(("[a-z][a-z0-9-]{0,8}|no|null|1e3", any::<Option<u16>>()), 0..4), managed: bool, as_json: bool) {
            let list = groups.iter().map(|(name, size)| json!({"name": name, "desiredCapacity": size}));
            let key = GROUP_LISTS[usize::from(managed)];
            let config = json!({"kind": "ClusterConfig", "metadata": {"name": "prod"}, key: list.collect_vec()});
            let text = if as_json { config.to_string() } else { yaml::to_string(&config).unwrap() };
            let read = ClusterConfig::parse(text.as_bytes()).unwrap();
            let read = read.groups().map(|it| (&it.name, it.desired_capacity)).collect_vec();
            let written = groups.iter().map(|(name, size)| (name, size.map(usize::from)));
            prop_assert_eq!(read, written.collect_vec());
        }

        #[test]
        fn any_text_gives_clean_names_or_an_error(rest in "(nodeGroups:|\n|  |- |name: |a|é|1|\\[|\\]|\\{|\\}|'|minSize: -){0,12}") {
            match parse(&rest) {
                Ok(names) => prop_assert!(names.iter().all(|name| !name.is_empty() && name.trim() == name)),
                Err(message) => prop_assert!(!message.is_empty()),
            }
        }
    }
}
