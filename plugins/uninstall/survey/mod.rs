//! Reads what the planner needs in rounds: the cluster's outline, then the add-on and its surroundings.

pub mod by_name;
mod catalog;
mod components;
mod coverage;
mod declared;
mod entry;
mod misplaced;
mod recipe;
pub mod releases;
mod selected;
mod surroundings;
mod world;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use itertools::Itertools;
use k8s_openapi::api::authentication::v1::UserInfo;
use teardown::cluster::{Cluster, Query};
use teardown::error::Notice;
use teardown::object::Object;

pub use self::catalog::Catalog;
pub use self::components::Wanted;
pub use self::recipe::{edited_map, settings_objects};
pub use self::surroundings::leases;
pub use self::world::World;
use crate::args::Options;
use crate::journal::{Facts, Journal, REFUGE};
use crate::model::{Crd, callers, is_custom};
use crate::recipes::{Recipe, Settings};
use crate::sources::Source;
use crate::sources::helm::{Neighbours, Release};

#[derive(Default)]
pub struct Snapshot {
    /// What the user calls the add-on, if anything.
    pub name: Option<String>,
    pub label: String,
    /// Names its journal.
    pub identity: String,
    /// Where its release is, and its objects that name no namespace.
    pub namespace: String,
    pub release: Option<Arc<Release>>,
    pub recipe: Option<Recipe>,
    pub settings: Settings,
    /// The workloads whose hosts need cleaning.
    pub components: Vec<Wanted>,
    pub candidates: Vec<Candidate>,
    /// What is declared and has gone, as its manifest gives it.
    pub absent: Vec<Object>,
    pub world: World,
    pub catalog: Catalog,
    pub neighbours: Neighbours,
    /// What an unfinished run wrote down, and in which namespaces.
    pub facts: Facts,
    pub journals: Vec<String>,
    /// Who we are, where the add-on has bindings and the server tells.
    pub caller: Option<UserInfo>,
    pub blockers: Vec<Notice>,
    pub warnings: Vec<Notice>,
}

/// A live object that the source leads to.
#[derive(Clone)]
pub struct Candidate {
    pub object: Arc<Object>,
    pub origin: Origin,
    pub reason: String,
    /// What the source itself has against removing it.
    pub objection: Option<String>,
}

impl Candidate {
    pub fn new(object: &Arc<Object>, origin: Origin, reason: impl Into<String>) -> Self {
        Self { object: object.clone(), origin, reason: reason.into(), objection: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A manifest or a release has it.
    Declared,
    /// One of the release's hooks.
    Hook,
    /// Its labels or its name match.
    Matched,
    /// An instance of a CRD that goes.
    Instance,
    /// Only evidence leads to it, which the run destroys.
    Found,
}

impl Snapshot {
    /// The candidates, and what is declared and has gone.
    pub fn parts(&self) -> impl Iterator<Item = &Object> + Clone {
        self.candidates.iter().map(|candidate| &*candidate.object).chain(&self.absent)
    }

    /// The namespaces that the add-on has objects in.
    pub fn homes(&self) -> BTreeSet<String> {
        let used = self.parts().filter_map(|object| object.meta.namespace.clone());
        used.chain([self.namespace.clone()]).collect()
    }

    fn meet_neighbours(&mut self, records: &World) {
        let own = self.release.as_ref();
        let custom = self.world.all().filter(|object| is_custom(&object.resource));
        let unrecorded =
            self.world.every::<Crd>().filter(|crd| own.is_some_and(|it| it.may_have_brought(crd)));
        let names = custom.chain(unrecorded).map(|it| it.name());
        let names = names.chain(self.parts().map(Object::name)).collect();
        self.neighbours = Neighbours::new(records.all(), records.is_whole(), own, &names);
        if !records.is_whole() {
            let unseen = "you may not list Helm's records everywhere, so another release may \
                          ship some of these objects too";
            self.warnings.push(Notice::new(unseen));
        }
    }

    /// Lists at once. If that brings the CRDs, the catalog learns from them.
    async fn read(&mut self, cluster: &Cluster, queries: Vec<Query>) -> Result<()> {
        let definitions = Query::of::<Crd>(None);
        let are_news = queries.contains(&definitions) && self.world.lacks(&definitions);
        self.world.read(cluster, queries).await?;
        Ok(self.catalog.define(self.world.every::<Crd>().filter(|_| are_news))?)
    }

    async fn read_definitions(&mut self, cluster: &Cluster) -> Result<()> {
        self.read(cluster, vec![Query::of::<Crd>(None)]).await
    }

    fn add(&mut self, candidate: Candidate) {
        self.world.insert(candidate.object.clone());
        self.candidates.push(candidate);
    }
}

pub async fn survey(cluster: &Cluster, source: &Source, options: &Options) -> Result<Snapshot> {
    source.scope.scope(cluster)?;
    let namespace = source.namespace(cluster).to_owned();
    let identity = source.identity(&namespace);
    let looks_at_every_kind =
        source.recipe.is_some() || !source.selectors.is_empty() || options.delete_namespace;
    let ((catalog, world), records, history, (facts, journals)) = tokio::try_join!(
        outline(cluster, looks_at_every_kind.then(|| Query::of::<Crd>(None))),
        releases::current(cluster, None, &namespace),
        releases::history(cluster, &namespace, source.release.as_deref()),
        read_journals(cluster, &namespace, &identity),
    )?;
    let release = releases::open(cluster, history, &records).await?;
    let (release, recipe) = releases::pair_with_recipe(cluster, source, release, &records).await?;
    let mut snapshot = Snapshot {
        name: source.title(),
        label: source.label(),
        identity,
        namespace,
        release: release.map(Arc::new),
        recipe,
        world,
        catalog,
        facts,
        journals,
        ..Snapshot::default()
    };
    declared::read(cluster, source, &mut snapshot).await?;
    selected::read(cluster, source, &mut snapshot).await?;
    if let Some(recipe) = snapshot.recipe.clone() {
        recipe::read(cluster, &recipe, &mut snapshot).await?;
    }
    let is_missing = source.release.is_some() || snapshot.candidates.is_empty();
    if is_missing && snapshot.release.is_none() && snapshot.journals.is_empty() {
        releases::excuse_absence(source, &snapshot.namespace, &records)?;
    }
    components::read(cluster, &options.cleanup, &mut snapshot).await?;
    declared::add_release_namespace(&mut snapshot, options);
    surroundings::read(cluster, &mut snapshot).await?;
    snapshot.meet_neighbours(&records);
    Ok(snapshot)
}

/// The kinds, what extends the API server, and `definitions` if they are sure to be needed.
pub async fn outline(cluster: &Cluster, definitions: Option<Query>) -> Result<(Catalog, World)> {
    let (discovery, world) = tokio::try_join!(
        async { cluster.discover().await.context("cannot ask the server for its kinds") },
        World::of(cluster, callers::queries().into_iter().chain(definitions)),
    )?;
    let mut catalog = Catalog::new(discovery);
    catalog.define(world.every::<Crd>())?;
    Ok((catalog, world))
}

async fn read_journals(
    cluster: &Cluster,
    namespace: &str,
    identity: &str,
) -> Result<(Facts, Vec<String>)> {
    // A journal only ever moves to the refuge, so that one is the newer.
    let places = [REFUGE, namespace].into_iter().unique().map(async |place| {
        let facts = Journal::new(place, identity).read(cluster).await?;
        anyhow::Ok(facts.map(|facts| (facts, place.to_owned())))
    });
    let (facts, places): (Vec<_>, _) = try_join_all(places).await?.into_iter().flatten().unzip();
    Ok((facts.into_iter().next().unwrap_or_default(), places))
}
