//! What the user asked to remove, and the objects that this declares.

pub mod files;
pub mod helm;
pub mod manifests;

use anyhow::Result;
use itertools::Itertools;
use kube::core::{Expression, Selector};
use teardown::cli::ScopeFlags;
use teardown::cluster::Cluster;
use teardown::error::Notice;

use self::manifests::Manifest;
use crate::args::Selection;
use crate::recipes::Recipe;

/// A selector that only rules things out would match nearly all that the cluster has.
pub fn add_on_selector(text: &str) -> Result<Selector, String> {
    let selector = teardown::object::selector::parse(text)?;
    let requires_a_label =
        |term| matches!(term, Expression::Equal(..) | Expression::In(..) | Expression::Exists(_));
    let is_narrow = selector.clone().into_iter().any(requires_a_label);
    is_narrow.then_some(selector).ok_or("name at least one label that the add-on has".into())
}

/// Read once, before the cluster is asked anything.
#[derive(Default)]
pub struct Source {
    /// As the user typed it.
    pub name: Option<String>,
    /// The name may be a release's as well as a recipe's.
    pub is_ambiguous: bool,
    pub release: Option<String>,
    pub recipe: Option<Recipe>,
    pub manifests: Vec<Manifest>,
    pub selectors: Vec<Selector>,
    pub scope: ScopeFlags,
    pub ignore_not_found: bool,
}

impl Source {
    pub async fn load(selection: &Selection, scope: &ScopeFlags) -> Result<Self> {
        if scope.all_namespaces && selection.selector.is_none() {
            let hint = "name the add-on's namespace with -n";
            return Err(Notice::new("--all-namespaces works only with -l").hint(hint).usage());
        }
        let mut source = Self {
            selectors: selection.selector.iter().cloned().collect(),
            scope: scope.clone(),
            ignore_not_found: selection.ignore_not_found,
            ..Self::default()
        };
        if let Some(name) = &selection.name {
            source.resolve(name)?;
        }
        if let Some(path) = &selection.recipe {
            source.recipe = Some(Recipe::load(path)?);
        }
        let mut texts = files::read_all(&selection.filename, selection.recursive).await?;
        if let Some(recipe) = &source.recipe {
            texts.extend(files::read_all(&recipe.manifests, true).await?);
            source.selectors.extend(recipe.selectors.iter().map(|selector| selector.0.clone()));
            source.release = source.release.or(recipe.release.clone());
        }
        if let Some(folder) = &selection.kustomize {
            texts.push(files::kustomize(folder).await?);
        }
        if !texts.is_empty() {
            source.manifests = manifests::in_files(&texts)?;
        }
        Ok(source)
    }

    pub fn of_release(namespace: &str, name: &str) -> Self {
        Self {
            name: Some(name.into()),
            release: Some(name.into()),
            scope: ScopeFlags { namespace: Some(namespace.into()), all_namespaces: false },
            ignore_not_found: true,
            ..Self::default()
        }
    }

    fn resolve(&mut self, typed: &str) -> Result<()> {
        let recipes = Recipe::built_in()?;
        let as_recipe = typed.strip_prefix("recipe/");
        if let Some(recipe) = recipes.iter().find(|it| it.name == as_recipe.unwrap_or(typed)) {
            (self.name, self.recipe) = (Some(recipe.name.clone()), Some(recipe.clone()));
            self.is_ambiguous = as_recipe.is_none();
            return Ok(());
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
        (self.name, self.release) = (Some(name.into()), Some(name.into()));
        Ok(())
    }

    /// Where its release is, and its objects that name no namespace.
    pub fn namespace<'a>(&'a self, cluster: &'a Cluster) -> &'a str {
        let usual = self.recipe.as_ref().and_then(|recipe| recipe.namespace.as_deref());
        usual.filter(|_| self.scope.namespace.is_none()).unwrap_or(self.scope.namespace(cluster))
    }

    /// What the user calls the add-on, if anything.
    pub fn title(&self) -> Option<String> {
        self.name.clone().or(self.recipe.as_ref().map(|recipe| recipe.name.clone()))
    }

    /// How the plan refers to the add-on.
    pub fn label(&self) -> String {
        let file = self.manifests.first().map(|manifest| manifest.file_name().to_owned());
        let selector = self.selectors.first().map(ToString::to_string);
        self.title().or(file).or(selector).unwrap_or_default()
    }

    /// Text that is the same for a rerun, wherever the files are.
    pub fn identity(&self, namespace: &str) -> String {
        let mut checksum = flate2::Crc::new();
        for key in self.manifests.iter().map(|manifest| &manifest.key).sorted().dedup() {
            checksum.update(key.to_string().as_bytes());
        }
        let objects = (!self.manifests.is_empty()).then(|| format!("{:08x}", checksum.sum()));
        let selectors = self.selectors.iter().map(ToString::to_string);
        let parts = self.title().into_iter().chain(selectors).chain(objects);
        parts.chain([namespace.into()]).join(" ")
    }
}
