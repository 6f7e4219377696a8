//! What we read of eksctl's ClusterConfig file.

use std::fs::File;
use std::io::stdin;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;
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
        let mut configs = Vec::new();
        for document in yaml::strict_documents(text)? {
            let fields: Value = document.typed()?;
            if fields["kind"].is_null() {
                let stray =
                    Notice::new(format!("the document at line {} has no kind", document.line));
                bail!(stray.hint("look for a stray ---"));
            }
            if fields["kind"] == "ClusterConfig" {
                check_lists(&fields, true)?;
                configs.push(document);
            }
        }
        let Ok(document) = configs.into_iter().exactly_one() else {
            bail!("expected exactly one document of kind ClusterConfig");
        };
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

/// With --only-missing, the groups in a list that is misspelt or misplaced would all be deleted.
fn check_lists(value: &Value, is_top: bool) -> Result<()> {
    for (key, inner) in value.as_object().into_iter().flatten() {
        let is_like =
            |list: &&str| strsim::levenshtein(&key.to_lowercase(), &list.to_lowercase()) <= 3;
        match GROUP_LISTS.into_iter().find(is_like) {
            Some(meant) if is_top && meant != key => {
                let unknown = Notice::new(format!("unknown field {key}"));
                bail!(unknown.hint(format!("did you mean {meant}?")));
            }
            Some(_) if is_top => {
                inner.as_array().into_iter().flatten().try_for_each(check_group)?
            }
            // A label or a tag may well be called nodegroup.
            Some(_) if inner.is_array() => {
                let misplaced =
                    Notice::new(format!("{key} is not at the top of the ClusterConfig"));
                bail!(misplaced.hint("check its indentation"));
            }
            _ => {}
        }
        check_lists(inner, false)?;
    }
    value.as_array().into_iter().flatten().try_for_each(|item| check_lists(item, false))
}

/// A group that is indented too far becomes an item of the list above it.
fn check_group(group: &Value) -> Result<()> {
    for (key, list) in group.as_object().into_iter().flatten() {
        if let Some(name) = list.as_array().into_iter().flatten().find_map(|item| item.get("name"))
        {
            bail!(Notice::new(format!("{name} is an item of {key}")).hint("check its indentation"));
        }
    }
    Ok(())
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

    #[test]
    fn a_slip_in_the_layout_is_an_error() {
        let slips = [
            ("nodeGroups: [{name: a}]\nnodeGroups: [{name: b}]", "line 4"),
            ("nodeGroups:\n- name: a\n  name: b", "line 5"),
            ("vpc:\n  nodeGroups: [{name: a}]", "nodeGroups is not at the top"),
            ("nodeGroups:\n- name: a\n  managedNodeGroups:\n  - name: b", "is an item of"),
            ("nodeGroups:\n- name: a\n  subnets:\n  - x\n  - name: b", "is an item of subnets"),
            ("nodeGroups: [{name: a}]\n---\nmanagedNodeGroups: [{name: b}]", "has no kind"),
            ("nodeGroups:\n- name: a\n---\n- name: b", "has no kind"),
        ];
        for (slip, cause) in slips {
            let error = parse(slip).unwrap_err();
            assert!(error.contains(cause), "{slip}: {error}");
        }
        let sound =
            "nodeGroups:\n- &a {name: a, labels: {nodegroup: a}}\n- {<<: *a, name: b}\n---\n";
        assert_eq!(parse(sound).unwrap(), ["a", "b"]);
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
