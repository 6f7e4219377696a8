//! Edits `mapRoles` in aws-auth as text, so that other entries keep their order, fields and comments.

use anyhow::{Context, Result};
use itertools::Itertools;
use serde_json::Value;
use teardown::yaml;

pub struct MapRoles<'a> {
    text: &'a str,
    rows: Vec<Value>,
}

impl<'a> MapRoles<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let rows = match &yaml::documents(text).context("mapRoles is not valid YAML")?[..] {
            [] => Some(Vec::new()),
            [document] => document.typed().ok(),
            _ => None,
        };
        Ok(Self { text, rows: rows.context("mapRoles is not a list")? })
    }

    /// The entries that let nodes with this role join. One that maps it to anything else is not ours.
    pub fn node_rows(&self, role: &str) -> Vec<&Value> {
        self.rows.iter().filter(|row| admits_nodes(row, role)).collect()
    }

    pub fn without(&self, role: &str) -> Result<String> {
        let kept = self.rows.iter().filter(|row| !admits_nodes(row, role)).cloned().collect_vec();
        let (mut rows, mut goes, mut edited) = (self.rows.iter(), false, String::new());
        for line in self.text.split_inclusive('\n') {
            if line.strip_prefix(self.indent()).is_some_and(starts_row) {
                goes = rows.next().is_some_and(|row| admits_nodes(row, role));
            }
            if !goes || line.trim_start().starts_with('#') {
                edited += line;
            }
        }
        verified(edited, &kept)
    }

    pub fn with(&self, rows: &[Value]) -> Result<String> {
        let added = yaml::to_string(&rows)?;
        let added = added.lines().map(|line| format!("{}{line}\n", self.indent())).join("");
        let separator = if self.text.ends_with('\n') { "" } else { "\n" };
        verified(format!("{}{separator}{added}", self.text), &[&self.rows, rows].concat())
    }

    fn indent(&self) -> &str {
        let first =
            self.text.lines().find(|line| starts_row(line.trim_start())).unwrap_or_default();
        &first[..first.len() - first.trim_start().len()]
    }
}

fn starts_row(line: &str) -> bool {
    line.starts_with("- ") || line.trim_end() == "-"
}

/// The edited text if it means exactly `rows`; for flow style or anchors, the rows written anew.
fn verified(edited: String, rows: &[Value]) -> Result<String> {
    let faithful = !rows.is_empty() && MapRoles::parse(&edited).is_ok_and(|read| read.rows == rows);
    if faithful { Ok(edited) } else { yaml::to_string(&rows) }
}

fn admits_nodes(row: &Value, role: &str) -> bool {
    let mut groups = row["groups"].as_array().into_iter().flatten();
    row["rolearn"].as_str().is_some_and(|arn| same_role(arn, role))
        && groups.any(|group| group == "system:nodes")
}

/// aws-auth must name a role without its path, and IAM ignores case in names.
pub fn same_role(one: &str, other: &str) -> bool {
    let key = |arn: &str| {
        let Some((account, path)) = arn.split_once(":role/") else { return arn.into() };
        format!("{account}/{}", path.rsplit('/').next().unwrap_or(path)).to_lowercase()
    };
    key(one) == key(other)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const ROLE: &str = "arn:aws:iam::1:role/team/nodes";
    const NODES: &str = "  - groups:\n    - system:nodes\n    rolearn: arn:aws:iam::1:role/nodes\n";
    const OTHERS: &str = "  # Admins.\n  - username: 'ops'\n    rolearn: arn:aws:iam::1:role/nodes\n    extra: {a: 1}\n  - {rolearn: 'arn:aws:iam::2:role/nodes', groups: ['system:nodes']}\n";

    #[test]
    fn every_node_row_of_the_role_goes_and_the_rest_stays_byte_for_byte() {
        let text = format!("{NODES}{OTHERS}{NODES}");
        assert_eq!(MapRoles::parse(&text).unwrap().without(ROLE).unwrap(), OTHERS);
        assert_eq!(MapRoles::parse(NODES).unwrap().without(ROLE).unwrap().trim(), "[]");
    }

    #[test]
    fn json_is_written_anew() {
        let json = r#"[{"rolearn": "arn:aws:iam::1:role/nodes", "groups": ["system:nodes"]}, {"rolearn": "x"}]"#;
        assert_eq!(MapRoles::parse(json).unwrap().without(ROLE).unwrap(), "- rolearn: x\n");
    }

    #[test]
    fn a_row_is_put_back_after_whatever_is_there() {
        let rows = MapRoles::parse(NODES).unwrap().rows;
        for text in [OTHERS, OTHERS.trim_end(), "", "[]\n"] {
            let restored = MapRoles::parse(text).unwrap().with(&rows).unwrap();
            assert_eq!(MapRoles::parse(&restored).unwrap().node_rows(ROLE), [&rows[0]]);
            assert!(text.len() < 4 || restored.starts_with(text));
        }
    }

    const PIECES: [&str; 10] = [
        NODES,
        OTHERS,
        "  - x\n",
        "  -\n",
        "    é: |\n      - y\n",
        "  - &a [1]\n",
        "  - *a\n",
        "\r\n",
        "---\n",
        ": [",
    ];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn whatever_the_text_only_the_roles_rows_change(pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..6)) {
            let text = pieces.concat();
            if let Ok(before) = MapRoles::parse(&text) {
                let (ours, others): (Vec<_>, Vec<_>) = before.rows.iter().cloned().partition(|row| admits_nodes(row, ROLE));
                let edited = before.without(ROLE).unwrap();
                let after = MapRoles::parse(&edited).unwrap();
                prop_assert_eq!(&after.rows, &others);
                let restored = after.with(&ours).unwrap();
                prop_assert_eq!(MapRoles::parse(&restored).unwrap().rows, [others, ours].concat());
            }
        }
    }
}
