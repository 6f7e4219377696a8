//! Recipes: what an add-on consists of, and how its hosts are cleaned. See `docs/recipes.md`.

mod pattern;
mod settings;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::Selector;
use serde::Deserialize;
use teardown::object::{Key, Object, selector};
use teardown::yaml;

pub use self::pattern::{Glob, KindName, Pattern, WorkloadName, parsed};
pub use self::settings::{Settings, Template};
use super::{finalizers, helm};

const FORMAT: u64 = 1;
const BUILT_IN: [&str; 3] =
    [include_str!("submariner.yaml"), include_str!("flux.yaml"), include_str!("argocd.yaml")];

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
    pub deployer: Option<Deployer>,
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

/// A GitOps tool, whose controllers would delete what they have deployed along with their custom resources.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Deployer {
    pub kinds: Vec<KindName>,
    finalizers: Vec<Glob>,
}

impl Deployer {
    pub fn prunes(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|glob| glob.matches(finalizers::domain(finalizer)))
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Cleanup {
    env: BTreeMap<String, String>,
    command: Vec<String>,
    #[serde(deserialize_with = "a_version")]
    pub minimum_version: Option<semver::Version>,
    pub installed_version: Option<Template>,
    /// The first whose fields are all set.
    pub pause_image: Vec<Template>,
    pub pause_command: Vec<String>,
    components: Vec<Component>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Component {
    pub workload: WorkloadName,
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
    namespace: Vec<Template>,
    config_map: Template,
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

    pub fn has_setting(&self, object: &Object) -> bool {
        self.settings.iter().any(|named| named.kind.is_of(object) && named.name == object.name())
    }

    pub fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let [yaml::Document { line, json }] = &yaml::documents(text)?[..] else {
            bail!("a recipe is exactly one YAML document");
        };
        // Checked first, as a later format's keys would all be unknown.
        ensure!(
            serde_json::from_str::<Versioned>(json.get())
                .is_ok_and(|recipe| recipe.version == FORMAT),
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
        for Component { workload, env, command, .. } in self.cleanup.components() {
            let message = "has no cleanup env or command, so it would only start again";
            ensure!(!env.is_empty() || !command.is_empty(), "{} {message}", workload.name);
        }
        Ok(())
    }
}

impl Component {
    pub fn is_enabled(&self, settings: &Settings) -> bool {
        self.when.as_ref().is_none_or(|condition| settings.fill(condition).is_some())
    }
}

impl ConfigEdit {
    pub fn config_map(&self, settings: &Settings) -> Option<Key> {
        let namespace = settings.first_of(&self.namespace)?;
        Some(Key::named::<ConfigMap>(Some(&namespace), &settings.fill(&self.config_map)?))
    }
}

impl Cleanup {
    /// Each with the common env and command filled in.
    pub fn components(&self) -> impl Iterator<Item = Component> {
        self.components.iter().cloned().map(|mut component| {
            component.env = self.env.clone().into_iter().chain(component.env).collect();
            if component.command.is_empty() {
                component.command.clone_from(&self.command);
            }
            component
        })
    }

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
    parsed(from, super::selector::parse)
}

fn a_label_key<'de, D: serde::Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    parsed(from, selector::key)
}
