//! From what the user named to the sources that find it. Files are read here, once.

use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;
use kube::core::Selector;
use teardown::cluster::Cluster;
use teardown::error::Notice;
use tokio::task::spawn_blocking;

use super::files;
use super::sources::{FromChart, FromManifests, FromRecipe, FromRelease, FromSelectors, Source};
use crate::model::helm;
use crate::model::recipes::Recipe;

/// The add-on as the command line gives it.
#[derive(Default)]
pub struct Selection {
    /// `helm/NAME`, `recipe/NAME` or `NAME`.
    pub name: Option<String>,
    pub files: Vec<PathBuf>,
    pub recursive: bool,
    pub kustomization: Option<PathBuf>,
    pub selector: Option<Selector>,
    pub recipe: Option<PathBuf>,
    pub namespace: Option<String>,
    pub all_namespaces: bool,
    pub ignore_not_found: bool,
}

/// One add-on to remove.
pub struct Target {
    /// What the user calls it, if anything.
    pub(super) name: Option<String>,
    /// From `-n`, or from its recipe.
    namespace: Option<String>,
    /// Where two lead to one object, the earlier says why it goes.
    pub(super) sources: Vec<Box<dyn Source>>,
}

impl Selection {
    pub async fn load(&self) -> Result<Target> {
        let (mut release, mut recipe) = self.name.as_deref().map_or(Ok((None, None)), resolve)?;
        let mut name = release.clone().or(recipe.as_ref().map(|recipe| recipe.name.clone()));
        if let Some(path) = &self.recipe {
            recipe = Some(files::recipe(path)?);
        }
        let mut namespace = self.namespace.clone();
        let mut selectors = Vec::from_iter(self.selector.clone());
        let mut texts = files::read_all(&self.files, self.recursive).await?;
        if let Some(recipe) = &recipe {
            name = name.or(Some(recipe.name.clone()));
            namespace = namespace.or(recipe.namespace.clone());
            release = release.or(recipe.release.clone());
            selectors.extend(recipe.selectors.iter().map(|selector| selector.0.clone()));
            texts.extend(files::read_all(&recipe.manifests, true).await?);
        }
        if let Some(folder) = &self.kustomization {
            texts.push(files::kustomize(folder).await?);
        }

        let must_exist = self.name.is_some() && !self.ignore_not_found;
        let mut sources: Vec<Box<dyn Source>> = Vec::new();
        if !texts.is_empty() {
            // Large manifests take seconds, which must not keep Ctrl-C or --timeout waiting.
            let manifests = spawn_blocking(move || files::manifests(&texts)).await??;
            sources.push(Box::new(FromManifests { manifests, namespace: self.namespace.clone() }));
        }
        if let Some(name) = release.clone() {
            sources.push(Box::new(FromRelease { name, must_exist }));
        }
        if !selectors.is_empty() {
            sources
                .push(Box::new(FromSelectors { selectors, all_namespaces: self.all_namespaces }));
        }
        sources.push(match recipe {
            Some(recipe) => Box::new(FromRecipe {
                is_bare_name: self.name.as_ref() == Some(&recipe.name) && release.is_none(),
                finds_release: release.is_none(),
                namespace: self.namespace.clone(),
                must_exist,
                recipe,
            }),
            None => Box::new(FromChart),
        });
        Ok(Target { name, namespace, sources })
    }
}

/// To the name of a release, or to a built-in recipe.
fn resolve(typed: &str) -> Result<(Option<String>, Option<Recipe>)> {
    let recipes = Recipe::built_in()?;
    let as_recipe = typed.strip_prefix("recipe/");
    if let Some(recipe) = recipes.iter().find(|recipe| recipe.name == as_recipe.unwrap_or(typed)) {
        return Ok((None, Some(recipe.clone())));
    }
    if let Some(name) = as_recipe {
        let known = recipes.iter().map(|recipe| &recipe.name).join(", ");
        let hint = format!("built in: {known}; pass your own with --recipe FILE");
        return Err(Notice::new(format!("there is no recipe {name:?}")).hint(hint).usage());
    }
    let name = typed.strip_prefix("helm/").unwrap_or(typed);
    if !helm::is_release_name(name) {
        let hint = "name a release as helm/NAME; manifests follow -f";
        return Err(Notice::new(format!("{typed:?} is no release's name")).hint(hint).usage());
    }
    Ok((Some(name.into()), None))
}

impl Target {
    /// Where its release is, and its objects that name no namespace.
    pub fn namespace<'a>(&'a self, cluster: &'a Cluster) -> &'a str {
        self.namespace.as_deref().unwrap_or(&cluster.config().namespace)
    }

    /// How the plan refers to the add-on.
    pub(super) fn label(&self) -> String {
        let described = || self.sources.iter().find_map(|source| source.label());
        self.name.clone().or_else(described).unwrap_or_default()
    }

    /// Text that is the same for a rerun. Journals are named after it, so its form must not change.
    pub(super) fn identity(&self, namespace: &str) -> String {
        let sources = self.sources.iter().rev().filter_map(|source| source.identity());
        self.name.clone().into_iter().chain(sources).chain([namespace.into()]).join(" ")
    }
}
