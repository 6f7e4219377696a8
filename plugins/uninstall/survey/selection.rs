//! From what the user named to the sources that find it. Files are read here, once.

use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use itertools::Itertools;
use kube::core::Selector;
use teardown::cluster::Cluster;
use teardown::error::Notice;
use tokio::task::spawn_blocking;

use super::sources::{
    FromChart, FromManifests, FromObjects, FromRecipe, FromRelease, FromSelectors, Source,
};
use super::{files, records};
use crate::model::helm::{self, ReleaseName};
use crate::model::object_name::ObjectName;
use crate::model::recipes::Recipe;

/// The add-on as the command line gives it.
#[derive(Default)]
pub struct Selection {
    /// Each is `helm/NAME`, `recipe/NAME`, `NAME`, or an object's name.
    pub names: Vec<String>,
    /// Every release in the scope.
    pub all: bool,
    pub purge: bool,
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

/// All that one command removes.
#[derive(Default)]
pub struct Targets {
    named: Vec<Rc<Target>>,
    /// Those of `namespace/NAME`, by that name.
    namespaces: Vec<(String, Rc<Target>)>,
    /// For `--all`: the namespace that was given, and whether every one is meant.
    all: Option<(Option<String>, bool)>,
}

impl Targets {
    /// The namespace, if nothing else was named.
    pub fn lone_namespace(&self) -> Option<&(String, Rc<Target>)> {
        self.namespaces.iter().exactly_one().ok().filter(|_| self.named.is_empty())
    }

    /// With a target for each release that `--all` or a namespace takes.
    pub async fn resolve(&self, cluster: &Cluster) -> Result<Vec<Rc<Target>>> {
        let here = &cluster.config().namespace;
        let all = self
            .all
            .iter()
            .map(|(given, everywhere)| (!everywhere).then(|| given.as_deref().unwrap_or(here)));
        let mut targets = self.named.clone();
        for scope in all.chain(self.namespaces.iter().map(|(name, _)| Some(name.as_str()))) {
            let records = records::current(cluster, scope, here).await?;
            records.require_all()?;
            let releases = helm::newest(records.objects()).into_iter();
            targets
                .extend(releases.map(|it| Target::of_release(ReleaseName::of_record(it)).into()));
        }
        targets.extend(self.namespaces.iter().map(|(_, target)| target.clone()));
        Ok(targets.into_iter().unique_by(|it| it.identity(it.namespace(cluster))).collect())
    }
}

impl Selection {
    pub async fn load(&self) -> Result<Targets> {
        let all = self.all.then(|| (self.namespace.clone(), self.all_namespaces));
        let (mut targets, mut objects) = (Targets { all, ..Targets::default() }, Vec::new());
        if self.names.is_empty() && !self.all {
            targets.named.push(self.add_on(None).await?.into());
        }
        for typed in &self.names {
            let is_add_on =
                typed.split_once('/').is_none_or(|(of, _)| ["helm", "recipe"].contains(&of));
            match ObjectName::parse(typed).filter(|_| !is_add_on) {
                None => targets.named.push(self.add_on(Some(typed)).await?.into()),
                Some(object) if object.is_namespace() => {
                    let (name, target) = (object.name.clone(), self.objects(vec![object]));
                    let target = Target {
                        name: Some(name.clone()),
                        namespace: Some(name.clone()),
                        ..target
                    };
                    targets.namespaces.push((name, target.into()));
                }
                Some(object) => objects.push(object),
            }
        }
        if self.recipe.is_some() && (self.names.len() > 1 || targets.named.is_empty()) {
            return Err(Notice::new(
                "--recipe describes one add-on, and goes with no other target",
            )
            .usage());
        }
        if !objects.is_empty() {
            targets.named.push(self.objects(objects).into());
        }
        Ok(targets)
    }

    fn objects(&self, names: Vec<ObjectName>) -> Target {
        let source = FromObjects { names, must_exist: !self.ignore_not_found };
        Target { name: None, namespace: self.namespace.clone(), sources: vec![Box::new(source)] }
    }

    async fn add_on(&self, typed: Option<&str>) -> Result<Target> {
        let (mut release, mut recipe) = typed.map_or(Ok((None, None)), resolve)?;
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

        let must_exist = typed.is_some() && !self.ignore_not_found;
        let mut sources: Vec<Box<dyn Source>> = Vec::new();
        if !texts.is_empty() {
            // Large manifests take seconds, which must not keep Ctrl-C or --timeout waiting.
            let manifests = spawn_blocking(move || files::manifests(&texts)).await??;
            sources.push(Box::new(FromManifests { manifests, namespace: self.namespace.clone() }));
        }
        if let Some(name) = release.clone() {
            sources.push(Box::new(FromRelease {
                name,
                must_exist,
                seeks_remains: must_exist || self.purge,
            }));
        }
        if !selectors.is_empty() {
            sources
                .push(Box::new(FromSelectors { selectors, all_namespaces: self.all_namespaces }));
        }
        sources.push(match recipe {
            Some(recipe) => Box::new(FromRecipe {
                is_bare_name: typed == Some(&recipe.name) && release.is_none(),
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
    pub fn of_release(ReleaseName { name, namespace }: ReleaseName) -> Self {
        let release = FromRelease { name: name.clone(), must_exist: false, seeks_remains: false };
        let sources: Vec<Box<dyn Source>> = vec![Box::new(release), Box::new(FromChart)];
        Self { name: Some(name), namespace: Some(namespace), sources }
    }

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
