//! The one model of what a deletion takes along: by garbage collection, with a Namespace, and with
//! a CRD. It follows Kubernetes' `garbagecollector` controller.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, LazyLock};

use itertools::Itertools;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{
    ConfigMap, Namespace, PersistentVolumeClaim, Pod, ReplicationController, Secret, Service,
};

use super::catalog::Catalog;
use super::seen::{Cause, Gap};
use super::store::Inventory;
use crate::object::{Crd, Object, Resource, Uid};

/// What a controller that we do not know is taken to make.
pub(super) static USUAL_DEPENDENTS: LazyLock<[Resource; 9]> = LazyLock::new(|| {
    [
        Resource::of::<Secret>(),
        Resource::of::<ConfigMap>(),
        Resource::of::<PersistentVolumeClaim>(),
        Resource::of::<Job>(),
        Resource::of::<Deployment>(),
        Resource::of::<ReplicaSet>(),
        Resource::of::<StatefulSet>(),
        Resource::of::<ReplicationController>(),
        Resource::of::<Pod>(),
    ]
});

/// An owner in a namespace counts only for dependents in that namespace.
pub fn can_collect(owner: &Object, dependent: &Object) -> bool {
    owner.namespace().is_none() || owner.namespace() == dependent.namespace()
}

/// Why an object goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// It gets a delete of its own.
    Root,
    /// Owner references alone lead to it from the roots.
    Owner,
    /// It goes only because a Namespace or a CRD does.
    Container,
}

/// An object that goes, and where something that would go with it may hide.
#[derive(Clone)]
pub(super) struct BlindSpot {
    pub owner: Arc<Object>,
    pub gap: Gap,
    /// The owner is a root with no dependents that we know of. Deleting it with the `Orphan`
    /// policy leaves nothing that should go, and spares whatever hides here.
    pub can_orphan: bool,
}

#[derive(Clone, Default)]
pub struct Cascade {
    /// The roots first, then the rest, nearest first.
    going: Vec<Arc<Object>>,
    links: HashMap<Uid, Link>,
    shared: Vec<Arc<Object>>,
    uncollected: Vec<(Arc<Object>, Arc<Object>)>,
    pub(super) blind_spots: Vec<BlindSpot>,
    /// To look into a Namespace again before it goes.
    pub(crate) catalog: Arc<Catalog>,
    /// An operator's object goes, and the user may list the claims that it could yet make.
    pub(crate) may_gain_claims: bool,
}

impl Cascade {
    /// The roots, and all that goes along.
    pub fn objects(&self) -> impl Iterator<Item = &Arc<Object>> + Clone {
        self.going.iter()
    }

    pub fn linked(&self, link: Link) -> impl Iterator<Item = &Arc<Object>> + Clone {
        self.objects().filter(move |object| self.link(object.uid()) == Some(link))
    }

    /// All that goes without a delete of its own.
    pub fn along(&self) -> impl Iterator<Item = &Arc<Object>> + Clone {
        self.objects().filter(|object| self.link(object.uid()) != Some(Link::Root))
    }

    /// None if it does not go.
    pub fn link(&self, uid: &Uid) -> Option<Link> {
        self.links.get(uid).copied()
    }

    pub fn contains(&self, uid: &Uid) -> bool {
        self.links.contains_key(uid)
    }

    /// Dependents that another owner holds back, and theirs. They go whenever that one does.
    pub fn shared(&self) -> &[Arc<Object>] {
        &self.shared
    }

    /// Dependents that lose all their owners and that Kubernetes [cannot collect](can_collect),
    /// each after the owner that is in the wrong place.
    pub fn uncollected(&self) -> &[(Arc<Object>, Arc<Object>)] {
        &self.uncollected
    }

    fn add(&mut self, object: &Arc<Object>, link: Link) {
        if !self.contains(object.uid()) {
            self.links.insert(object.uid().clone(), link);
            self.going.push(object.clone());
        }
    }
}

impl<V> Inventory<V> {
    /// What deleting all of `roots` takes along.
    pub fn cascade<'a>(&self, roots: impl IntoIterator<Item = &'a Arc<Object>>) -> Cascade {
        self.cascade_without(roots, |_| false)
    }

    /// The same, if the objects that are `detached` first lose their references to what goes.
    /// That saves none of them from its Namespace or its CRD.
    pub fn cascade_without<'a>(
        &self,
        roots: impl IntoIterator<Item = &'a Arc<Object>>,
        detached: impl Fn(&Object) -> bool,
    ) -> Cascade {
        self.walk(roots, &Cascade::default(), |link, object| {
            link != Link::Owner || !detached(object)
        })
    }

    /// The part of `whole` that the deletes of `roots` answer for. It ends at the other roots.
    pub fn part_of<'a>(
        &self,
        whole: &Cascade,
        roots: impl IntoIterator<Item = &'a Arc<Object>>,
    ) -> Cascade {
        self.walk(roots, whole, |link, object| match whole.link(object.uid()) {
            None | Some(Link::Root) => false,
            Some(in_whole) => link == Link::Owner || in_whole == Link::Container,
        })
    }

    /// `others` go as well, by other deletes. `follows` is asked about each step to an object.
    fn walk<'a>(
        &self,
        roots: impl IntoIterator<Item = &'a Arc<Object>>,
        others: &Cascade,
        follows: impl Fn(Link, &Object) -> bool,
    ) -> Cascade {
        let follows = |link, object: &Object| !self.is_incidental(object) && follows(link, object);
        let mut cascade = Cascade { catalog: self.catalog.clone(), ..Cascade::default() };
        roots.into_iter().for_each(|root| cascade.add(root, Link::Root));
        // A container is opened only once owners lead no further, so that each link is the strongest.
        let (mut visited, mut link, mut containers) = (0, Link::Owner, VecDeque::new());
        let mut held_back = Vec::new();
        loop {
            while let Some(owner) = cascade.going.get(visited).cloned() {
                visited += 1;
                for dependent in self.dependents(owner.uid()) {
                    if !follows(Link::Owner, dependent) {
                        continue;
                    }
                    if self.loses_every_owner(dependent, &cascade, others, can_collect) {
                        cascade.add(dependent, link);
                    } else {
                        held_back.push((owner.clone(), dependent));
                    }
                }
                if owner.resource.is_container() {
                    containers.push_back(owner);
                }
            }
            let Some(container) = containers.pop_front() else { break };
            link = Link::Container;
            for object in
                self.contents(&container).into_iter().filter(|object| follows(link, object))
            {
                cascade.add(object, link);
            }
        }
        held_back.retain(|(_, dependent)| !cascade.contains(dependent.uid()));
        let (shared, misplaced): (Vec<_>, Vec<_>) =
            held_back.into_iter().partition(|(owner, dependent)| can_collect(owner, dependent));
        cascade.uncollected = (misplaced.into_iter())
            .filter(|(_, dependent)| {
                self.loses_every_owner(dependent, &cascade, others, |_, _| true)
            })
            .unique_by(|(_, dependent)| dependent.uid())
            .map(|(owner, dependent)| (owner, dependent.clone()))
            .collect();
        let shared = shared.into_iter().map(|(_, dependent)| dependent);
        cascade.shared = self.with_descendants(shared, |object| follows(Link::Owner, object));
        cascade.shared.retain(|object| !cascade.links.contains_key(object.uid()));
        self.find_blind_spots(&mut cascade);
        cascade
    }

    fn loses_every_owner(
        &self,
        dependent: &Object,
        cascade: &Cascade,
        others: &Cascade,
        counts: fn(&Object, &Object) -> bool,
    ) -> bool {
        dependent.meta.owner_references.iter().all(|owner| {
            if cascade.contains(&owner.uid) || others.contains(&owner.uid) {
                self.by_uid(&owner.uid).is_none_or(|owner| counts(owner, dependent))
            } else {
                self.is_gone(owner, dependent)
            }
        })
    }

    fn with_descendants<'a>(
        &'a self,
        objects: impl Iterator<Item = &'a Arc<Object>>,
        follows: impl Fn(&Object) -> bool,
    ) -> Vec<Arc<Object>> {
        let (mut pending, mut met, mut found) =
            (VecDeque::from_iter(objects), HashSet::new(), vec![]);
        while let Some(object) = pending.pop_front() {
            if met.insert(object.uid()) {
                let dependents = self.dependents(object.uid()).iter();
                pending
                    .extend(dependents.filter(|next| can_collect(object, next) && follows(next)));
                found.push(object.clone());
            }
        }
        found
    }

    /// What was seen in a Namespace, or of a CRD's kind.
    pub fn contents(&self, container: &Object) -> Vec<&Arc<Object>> {
        if container.is::<Namespace>() {
            return self
                .objects()
                .filter(|object| object.namespace() == Some(container.name()))
                .collect();
        }
        let Some(definition) = self.catalog.definition(container) else { return Vec::new() };
        let instances = self.seen_of(&definition.group, definition.kind());
        instances.filter(|instance| instance.resource.is_custom()).collect()
    }

    /// Where the contents of a Namespace or a CRD may hide.
    pub fn gaps_among_contents(&self, container: &Object) -> Vec<Gap> {
        let queries = self.queries_for_contents(container);
        let mut gaps = queries.iter().filter_map(|query| self.gap_in(query)).collect_vec();
        if container.is::<Namespace>() {
            let groups = self.catalog.discovery.failing.iter().map(|(group, _)| group).dedup();
            gaps.extend(groups.map(|group| Gap::in_group(group, Some(container.name()))));
        } else if queries.is_empty() || (queries[0].resource.is::<Crd>() && gaps.is_empty()) {
            let cause = Cause::Failed("no version of it can be read".into());
            gaps.push(Gap { resource: container.name().into(), namespace: None, cause });
        }
        gaps
    }

    fn find_blind_spots(&self, cascade: &mut Cascade) {
        for owner in cascade.going.iter().chain(&cascade.shared) {
            let spot = |gap: &Gap, can_orphan| BlindSpot {
                owner: owner.clone(),
                gap: gap.clone(),
                can_orphan,
            };
            // What is terminating already is past saving.
            if owner.meta.is_terminating() {
                continue;
            }
            if owner.resource.is_container() {
                let gaps = self.gaps_among_contents(owner);
                cascade.blind_spots.extend(gaps.iter().map(|gap| spot(gap, false)));
            }
            let gaps = self.gaps_among_dependents(owner.namespace());
            cascade.may_gain_claims |=
                owner.resource.is_custom() && !gaps.iter().any(Gap::is_in::<PersistentVolumeClaim>);
            let is_lone_root =
                || cascade.links.get(owner.uid()) == Some(&Link::Root) && self.owns_nothing(owner);
            // One owner is enough to object, and a cascade may hold thousands.
            let is_known = |gap: &&Gap| {
                cascade.blind_spots.iter().any(|spot| !spot.can_orphan && spot.gap == **gap)
            };
            for gap in gaps.iter().filter(|gap| !is_known(gap)).collect_vec() {
                match suspicion(owner, gap) {
                    Suspicion::Likely => cascade.blind_spots.push(spot(gap, false)),
                    Suspicion::Possible => cascade.blind_spots.push(spot(gap, is_lone_root())),
                    Suspicion::Remote if is_lone_root() => {
                        cascade.blind_spots.push(spot(gap, true))
                    }
                    Suspicion::Remote | Suspicion::None => {}
                }
            }
        }
    }

    /// As far as we can see, and Kubernetes gives it no dependents.
    fn owns_nothing(&self, object: &Object) -> bool {
        self.dependents(object.uid()).iter().all(|dependent| self.is_incidental(dependent))
            && object.resource.controlled_kinds().is_empty()
            && !object.is::<Service>()
    }
}

/// How much reason there is to think that an owner has a dependent in a gap.
enum Suspicion {
    /// Its controller makes such objects, or we do not know its controller.
    Likely,
    /// People and tools attach such objects to anything.
    Possible,
    /// The same, but its spec would show it. It is worth sparing, and no reason to keep the owner.
    Remote,
    None,
}

fn suspicion(owner: &Object, gap: &Gap) -> Suspicion {
    let is_among = |kinds: &[Resource]| kinds.iter().any(|kind| gap.is_about(kind));
    let is_likely = || {
        if owner.resource.is_custom() {
            is_among(&*USUAL_DEPENDENTS)
        } else {
            is_among(&owner.resource.controlled_kinds())
                || (gap.is_in::<PersistentVolumeClaim>() && owner.may_own_claims())
        }
    };
    if gap.cause == Cause::NotRead || is_likely() {
        Suspicion::Likely
    } else if gap.is_in::<Secret>() || gap.is_in::<ConfigMap>() {
        Suspicion::Possible
    } else if gap.is_in::<PersistentVolumeClaim>() {
        Suspicion::Remote
    } else {
        Suspicion::None
    }
}
