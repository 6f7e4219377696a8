//! Recipes: what an add-on consists of, and how its hosts are cleaned. See `docs/recipes.md`.

mod pattern;
mod settings;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use kube::core::Selector;
use serde::Deserialize;
use teardown::error::Notice;
use teardown::object::{Object, selector};
use teardown::yaml;

pub use self::pattern::{Glob, KindName, Pattern, Workload, parsed};
pub use self::settings::{Settings, Template};
use crate::sources::files::{self, Text};
use crate::sources::helm;

const FORMAT: u64 = 1;
const BUILT_IN: [&str; 1] = [include_str!("submariner.yaml")];

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Recipe {
    version: u64,
    pub name: String,
    /// A release of one of these charts uses the recipe, and is part of it.
    pub charts: Vec<String>,
    pub namespace: Option<String>,
    pub owns_namespace: bool,
    pub release: Option<String>,
    pub manifests: Vec<PathBuf>,
    pub selectors: Vec<Labelled>,
    pub objects: Vec<Pattern>,
    /// The objects whose fields the templates read.
    pub settings: Vec<Named>,
    pub operator: Option<Operator>,
    pub cleanup: Cleanup,
    pub config_edits: Vec<ConfigEdit>,
    pub shared: Option<Shared>,
    pub node_labels: Vec<LabelKey>,
}

#[derive(Clone, Deserialize)]
pub struct Labelled(#[serde(deserialize_with = "a_selector")] pub Selector);

#[derive(Clone, Deserialize)]
pub struct LabelKey(#[serde(deserialize_with = "a_label_key")] pub String);

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Named {
    pub kind: KindName,
    pub name: String,
}

/// An operator that cleans the hosts itself when one of the `settings` is deleted.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Operator {
    pub deployment: Glob,
    pub finalizer: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Cleanup {
    pub env: BTreeMap<String, String>,
    pub command: Vec<String>,
    #[serde(deserialize_with = "a_version")]
    pub minimum_version: Option<semver::Version>,
    pub installed_version: Option<Template>,
    /// The first whose fields are all set.
    pub pause_image: Vec<Template>,
    pub pause_command: Vec<String>,
    pub components: Vec<Component>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Component {
    pub workload: Workload,
    pub when: Option<Template>,
    /// The first, if there are none.
    #[serde(default)]
    pub containers: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    #[serde(default)]
    pub command: Vec<String>,
}

/// Something that the add-on wrote into another's ConfigMap.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ConfigEdit {
    pub namespace: Vec<Template>,
    pub config_map: Template,
    pub key: String,
    /// Marks on the first and the last line to remove. Without them the whole key goes.
    pub between: Option<(String, String)>,
}

/// A part in a namespace of its own that other clusters may use too.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Shared {
    pub name: String,
    pub namespaces_of: KindName,
    pub users: Users,
    #[serde(default)]
    pub objects: Vec<Pattern>,
    /// What stays with it while it is in use.
    #[serde(default)]
    pub needs: Vec<Pattern>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Users {
    pub kinds: Vec<KindName>,
    pub field: String,
    pub own: Template,
}

impl Recipe {
    pub fn built_in() -> Result<Vec<Self>> {
        BUILT_IN.into_iter().map(Self::parse).collect()
    }

    /// Its manifests are relative to the file.
    pub fn load(path: &Path) -> Result<Self> {
        let Text { name, content } = Text::of_file(path)?;
        let mut recipe = Self::parse(&content)
            .map_err(|error| Notice::new(format!("{name}: {error:#}")).usage())?;
        for place in recipe.manifests.iter_mut().filter(|place| files::as_url(place).is_none()) {
            *place = path.with_file_name("").join(&place);
        }
        Ok(recipe)
    }

    pub fn has_setting(&self, object: &Object) -> bool {
        self.settings.iter().any(|named| named.kind.is_of(object) && named.name == object.name())
    }

    fn parse(text: &str) -> Result<Self> {
        let [(line, document)] = &yaml::numbered_documents(text)?[..] else {
            bail!("a recipe is exactly one YAML document");
        };
        // Checked first, as a later format's keys would all be unknown.
        ensure!(
            document["version"] == FORMAT,
            "line {line}: this program reads recipes with `version: {FORMAT}`"
        );
        let documents = serde_yaml::Deserializer::from_str(text).map(Option::<Self>::deserialize);
        let recipe = documents.filter_map(Result::transpose).next().context("it is empty")??;
        recipe.check().with_context(|| format!("line {line}"))?;
        Ok(recipe)
    }

    fn check(&self) -> Result<()> {
        ensure!(!self.name.is_empty(), "name is missing");
        for (field, name) in [("namespace", &self.namespace), ("release", &self.release)] {
            ensure!(
                name.as_deref().is_none_or(helm::is_release_name),
                "{field} is not a valid name"
            );
        }
        let Cleanup { env, command, components, .. } = &self.cleanup;
        for it in components.iter().filter(|_| env.is_empty() && command.is_empty()) {
            let message = "has no cleanup env or command, so it would only start again";
            ensure!(!it.env.is_empty() || !it.command.is_empty(), "{} {message}", it.workload.name);
        }
        Ok(())
    }
}

impl Cleanup {
    /// A version that is not semver, such as `devel`, counts as supported.
    pub fn is_too_old(&self, version: &str) -> bool {
        let minimum = self.minimum_version.as_ref();
        version_of(version).ok().zip(minimum).is_some_and(|(version, minimum)| version < *minimum)
    }
}

fn version_of(text: &str) -> Result<semver::Version, String> {
    let parsed = text.trim().trim_start_matches('v').parse();
    parsed.map_err(|_| "expected a version such as 1.2.0".into())
}

fn a_version<'de, D: serde::Deserializer<'de>>(
    from: D,
) -> Result<Option<semver::Version>, D::Error> {
    parsed(from, version_of).map(Some)
}

fn a_selector<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Selector, D::Error> {
    parsed(from, crate::sources::add_on_selector)
}

fn a_label_key<'de, D: serde::Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    parsed(from, selector::key)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn error_in(tail: &str) -> String {
        format!("{:#}", Recipe::parse(&format!("version: 1\nname: agent\n{tail}")).err().unwrap())
    }

    #[test]
    fn a_fault_is_given_with_its_line() {
        for (tail, cause, line) in [
            ("cleanup:\n  env: {A: b}\n  pause: x", "unknown field `pause`", 5),
            (
                "cleanup:\n  components:\n  - workload: job/x",
                "daemonset/NAME or deployment/NAME",
                5,
            ),
            ("selectors:\n- a=b\n- ''", "an empty selector", 5),
            ("cleanup:\n  minimumVersion: soon", "a version such as", 4),
            ("cleanup:\n  installedVersion: '{spec'", "such as {/spec/version}", 4),
            ("cleanup: {components: [{workload: ds/x}]}", "no cleanup env or command", 1),
        ] {
            let error = error_in(tail);
            assert!(error.contains(cause) && error.contains(&format!("line {line}")), "{error}");
        }
        assert!(
            Recipe::parse("version: 2\nlater: key")
                .err()
                .unwrap()
                .to_string()
                .contains("version: 1")
        );
    }

    #[test]
    fn submariner_cleans_from_0_12_and_whatever_is_not_semver() {
        let cleanup = Recipe::built_in().unwrap().remove(0).cleanup;
        assert!(["0.11.2", "v0.11.2", "0.12.0-rc1"].iter().all(|it| cleanup.is_too_old(it)));
        assert!(
            !["0.12.0", "v0.18.1", "devel", "release-0.11", ""]
                .iter()
                .any(|it| cleanup.is_too_old(it))
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_damaged_recipe_is_read_or_refused_with_a_line(at in 0..BUILT_IN[0].len(), cut in 0..30usize, junk in r#"[\[\]{}:*&"\n -z]{0,4}"#) {
            let (head, tail) = BUILT_IN[0].split_at(at);
            if let Err(error) = Recipe::parse(&format!("{head}{junk}{}", tail.get(cut..).unwrap_or_default())) {
                prop_assert!(format!("{error:#}").contains("line "), "{error:#}");
            }
        }
    }

    #[test]
    fn the_manuals_examples_are_valid() {
        let examples = include_str!("../../../docs/recipes.md").split("```yaml\n").skip(1);
        let parsed = examples.map(|rest| Recipe::parse(rest.split("```").next().unwrap()).unwrap());
        assert!(parsed.count() > 0);
    }
}
