//! An add-on as the survey found it: all that the planner has to go on.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::core::v1::{Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod};
use teardown::cluster::Query;
use teardown::error::Notice;
use teardown::object::status::node_is_down;
use teardown::object::{Key, Object, Resource, Uid};

use super::PodState;
use super::cleanup::CleanupTarget;
use super::helm::{OtherReleases, Release};
use super::journal::Facts;
use super::recipes::{Deployer, Recipe, Settings};

pub type Inventory = teardown::inventory::Inventory<PodState>;

#[derive(Default)]
pub struct AddOn {
    /// What the user calls it, if anything.
    pub name: Option<String>,
    /// How the plan refers to it.
    pub label: String,
    /// Names its journal.
    pub identity: String,
    /// Where its release is, and its objects that name no namespace.
    pub namespace: String,
    pub release: Option<Arc<Release>>,
    pub recipe: Option<Recipe>,
    pub settings: Settings,
    pub cleanup_targets: Vec<CleanupTarget>,
    /// Every GitOps tool that a recipe describes.
    pub deployers: Vec<Deployer>,
    pub candidates: Vec<Candidate>,
    /// The objects that the user has named one by one. None may stay.
    pub named: Vec<Key>,
    /// What its programs have made with no owner, each with the program.
    pub by_products: Vec<(Arc<Object>, String)>,
    /// Where the releases that go before it in the same run keep their records until the end.
    pub shared_namespaces: BTreeSet<String>,
    /// What is declared and has gone, as its manifest gives it.
    pub absent: Vec<Object>,
    pub inventory: Inventory,
    pub other_releases: OtherReleases,
    /// What an unfinished run wrote down.
    pub facts: Facts,
    /// The namespaces that hold a journal of such a run.
    pub journals: Vec<String>,
    /// Who we are, where the add-on has bindings and the server tells.
    pub user: Option<UserInfo>,
    pub blockers: Vec<Notice>,
    pub warnings: Vec<Notice>,
}

impl AddOn {
    /// Makes a candidate of the object that `key` names, if there is one.
    pub fn add(&mut self, key: &Key, origin: Origin, reason: &str) {
        let live = self.inventory.get(key);
        self.candidates.extend(live.map(|object| Candidate::new(object, origin, reason)));
    }

    /// Takes the cluster as the earlier add-ons of the run will leave it.
    pub fn follow(&mut self, departed: &Departed) {
        let is_gone = |uid: &Uid| departed.objects.contains(uid);
        self.inventory.forget_all(is_gone);
        self.candidates.retain(|candidate| !is_gone(candidate.object.uid()));
        self.by_products.retain(|(object, _)| !is_gone(object.uid()));
        self.shared_namespaces.extend(departed.releases.iter().map(|it| it.name.namespace.clone()));
        self.other_releases.follow(&departed.releases, &departed.kept);
    }

    /// Where its release is, if that could be read.
    pub fn release_namespace(&self) -> Option<&Arc<Object>> {
        self.inventory.get(&Key::named::<Namespace>(None, &self.release.as_ref()?.name.namespace))
    }

    /// The candidates, and what is declared and has gone.
    pub fn parts(&self) -> impl Iterator<Item = &Object> + Clone {
        self.candidates.iter().map(|candidate| &*candidate.object).chain(&self.absent)
    }

    /// Its own namespace, and every other that it has objects in.
    pub fn namespaces(&self) -> BTreeSet<String> {
        let used = self.parts().filter_map(|part| part.meta.namespace.clone());
        used.chain([self.namespace.clone()]).collect()
    }

    /// Where an object is served that one of its manifests gives as `written`.
    pub fn locate(&self, written: &Key) -> Option<(Resource, Key)> {
        self.inventory.catalog().locate(written, &self.namespace)
    }

    /// Its release's, oldest first.
    pub fn records(&self) -> &[Arc<Object>] {
        self.release.as_ref().map_or(&[], |release| &release.records)
    }

    /// Every pod that was read in full, whether it is the add-on's or not.
    pub fn pods(&self) -> impl Iterator<Item = (&Arc<Object>, &PodState)> {
        self.inventory.seen::<Pod>().filter_map(|pod| Some((pod, self.inventory.view(pod)?)))
    }

    /// Whether [`Self::pods`] has all those of `namespace`, or of the cluster.
    pub fn sees_pods(&self, namespace: Option<&str>) -> bool {
        self.inventory.gap_in(&Query::of::<Pod>(namespace)).is_none()
    }

    pub fn is_down(&self, node: &str) -> bool {
        self.inventory
            .get(&Key::named::<Node>(None, node))
            .is_some_and(|node| node.has_body() && node_is_down(node))
    }

    /// Those of the objects that its recipe's templates read which exist.
    pub fn settings_objects(&self) -> Vec<Arc<Object>> {
        let settings = self.recipe.iter().flat_map(|recipe| &recipe.settings);
        let live = settings.filter_map(|setting| {
            let written = Key::new(&setting.kind.group, &setting.kind.kind, None, &setting.name);
            let (_, key) = self.locate(&written)?;
            self.inventory.get(&key)
        });
        live.cloned().collect()
    }
}

/// What the earlier add-ons of a run take out of the cluster.
#[derive(Default)]
pub struct Departed {
    pub objects: HashSet<Uid>,
    pub releases: Vec<Arc<Release>>,
    /// What Helm's policy keeps of them, and the reason.
    pub kept: HashMap<Uid, String>,
}

/// A live object that is taken to be the add-on's.
#[derive(Clone)]
pub struct Candidate {
    pub object: Arc<Object>,
    pub origin: Origin,
    pub reason: String,
    /// What its source has against removing it.
    pub objection: Option<String>,
    /// Why Helm would keep it. `--purge` does not.
    pub policy: Option<String>,
}

impl Candidate {
    pub fn new(object: &Arc<Object>, origin: Origin, reason: impl Into<String>) -> Self {
        Self {
            object: object.clone(),
            origin,
            reason: reason.into(),
            objection: None,
            policy: None,
        }
    }
}

/// What led to a candidate, the firmest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// A manifest or a release has it.
    Declared,
    /// One of the release's hooks.
    Hook,
    /// Only evidence that the run destroys, so the journal lists it.
    Found,
    /// Its owner is deleted without its dependents. The journal lists it too.
    Orphaned,
    /// Evidence that a rerun has too, such as the Service that a webhook calls.
    Inferred,
    /// Its labels or its name match.
    Matched,
    /// It is in a CRD or a Namespace that goes.
    Contained,
}

impl Origin {
    /// Whether it would lead to an object's dependents too, which then need no delete of their own.
    pub fn is_broad(self) -> bool {
        matches!(self, Self::Matched | Self::Contained)
    }
}

pub fn is_volume(object: &Object) -> bool {
    object.is::<PersistentVolumeClaim>() || object.is::<PersistentVolume>()
}
