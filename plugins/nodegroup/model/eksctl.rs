//! What we read of eksctl's ClusterConfig file.

use std::fs::File;
use std::io::stdin;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Map, Value};
use teardown::error::Notice;
use teardown::yaml;

const GROUP_LISTS: [&str; 2] = ["nodeGroups", "managedNodeGroups"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterConfig {
    pub metadata: EksClusterName,
    node_groups: Option<Vec<GroupConfig>>,
    managed_node_groups: Option<Vec<GroupConfig>>,
}

/// The cloud's name for the cluster, as eksctl's users give it.
#[derive(Clone, Default, Deserialize)]
pub struct EksClusterName {
    pub name: Option<String>,
    #[cfg_attr(not(feature = "aws"), expect(dead_code))]
    pub region: Option<String>,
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
    /// `-` is standard input.
    pub fn read(path: &Path) -> Result<Self> {
        let is_stdin = path == Path::new("-");
        Self::parse(&if is_stdin { yaml::read(stdin())? } else { yaml::read(File::open(path)?)? })
    }

    fn parse(text: &str) -> Result<Self> {
        let documents = yaml::documents(text)?;
        let configs = documents.iter().filter_map(|document| {
            let fields: Map<String, Value> = document.typed().ok()?;
            if fields.get("kind")? == "ClusterConfig" { Some((document, fields)) } else { None }
        });
        let Ok((document, fields)) = configs.exactly_one() else {
            bail!("expected exactly one document of kind ClusterConfig");
        };
        // With --only-missing, the groups under a mistyped key would all be deleted.
        for key in fields.keys() {
            let is_like =
                |list: &&str| strsim::levenshtein(&key.to_lowercase(), &list.to_lowercase()) <= 3;
            if let Some(meant) = GROUP_LISTS.into_iter().find(is_like).filter(|meant| meant != key)
            {
                let unknown = Notice::new(format!("unknown field {key}"));
                bail!(unknown.hint(format!("did you mean {meant}?")));
            }
        }
        let config: Self = document.typed()?;
        let name = config.metadata.name.as_deref().unwrap_or_default();
        ensure!(!name.is_empty(), "metadata.name is missing");
        let is_odd = |name: &&String| name.is_empty() || name.trim() != *name;
        if let Some(name) = config.groups().map(|group| &group.name).find(is_odd) {
            bail!("{name:?} is not a group's name");
        }
        Ok(config)
    }

    pub fn groups(&self) -> impl Iterator<Item = &GroupConfig> {
        self.node_groups.iter().chain(&self.managed_node_groups).flatten()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn parse(rest: &str) -> Result<Vec<String>, String> {
        let text = format!("kind: ClusterConfig\nmetadata: {{name: prod}}\n{rest}");
        let config = ClusterConfig::parse(&text).map_err(|error| error.to_string())?;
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
        let slip = parse("managedNodegroups: [{name: b}]");
        assert_eq!(slip.unwrap_err(), "unknown field managedNodegroups");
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
            let read = ClusterConfig::parse(&text).unwrap();
            let read = read.groups().map(|group| (&group.name, group.desired_capacity)).collect_vec();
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
