//! What goes and what stays, as the guards see it, and the loop that settles it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem::take;
use std::sync::Arc;

use itertools::Itertools;
use teardown::inventory::{Cascade, Link, Policy, can_collect};
use teardown::object::{Key, Object, Uid};

use super::protection;
use super::verdict::Verdicts;
use crate::model::{AddOn, Candidate, Evidence, Inventory, Options, Origin, PodState, Profile};

/// It is asked in every round, and only its blockers and warnings of the last round count.
pub type Guard = fn(&Draft) -> Verdicts;

pub struct Draft<'a> {
    pub add_on: &'a AddOn,
    pub inventory: &'a Inventory,
    pub options: &'a Options,
    pub profile: Profile<'a>,
    pub policy: Policy,
    /// The candidates of the add-on's sources.
    named: HashMap<Uid, Candidate>,
    /// Those, and what the guards have added since something last came to stay.
    candidates: HashMap<Uid, Candidate>,
    pub staying: BTreeMap<Key, Staying>,
    /// All that goes. Its roots are the members: what gets a delete of its own.
    pub going: Cascade,
    /// The profile's, with what is learned from all that goes.
    pub evidence: Evidence,
}

pub struct Staying {
    pub object: Arc<Object>,
    pub reason: String,
    /// By [`Verdicts::keep`] rather than [`Verdicts::spare`].
    pub is_kept: bool,
}

impl<'a> Draft<'a> {
    /// Applies the guards' verdicts until none is news, and returns the last ones.
    ///
    /// In a round every guard sees the same draft, so their order does not matter. Nothing comes to
    /// stay while more may be added, as that can turn a stranger into a part of the add-on. What
    /// stays never goes again, so the loop ends.
    pub fn settle(add_on: &'a AddOn, options: &'a Options, guards: &[Guard]) -> (Self, Verdicts) {
        let mut draft = Self::new(add_on, options);
        loop {
            draft.update();
            let mut all =
                guards.iter().fold(Verdicts::default(), |all, guard| all.and(guard(&draft)));
            for candidate in take(&mut all.removed) {
                match protection::of(&candidate.object, add_on, options) {
                    Some(reason) => all.spare(&candidate.object, reason),
                    None => all.removed.push(candidate),
                }
            }
            let has_news = draft.add(&all.removed)
                || draft.leave(&all.kept, true)
                || draft.leave(&all.spared, false);
            if !has_news {
                return (draft, all);
            }
        }
    }

    fn new(add_on: &'a AddOn, options: &'a Options) -> Self {
        let mut draft = Self {
            add_on,
            inventory: &add_on.inventory,
            options,
            profile: Profile::of(add_on),
            policy: options.policy(),
            named: HashMap::new(),
            candidates: HashMap::new(),
            staying: BTreeMap::new(),
            going: Cascade::default(),
            evidence: Evidence::default(),
        };
        // What its own API served can be reached by nobody once that has gone.
        let dead_groups = draft.profile.dead_apis.iter().map(|(group, _)| group.clone());
        draft.policy.delete_unseen.extend(dead_groups);
        let mut protected = Vec::new();
        for candidate in add_on.candidates.iter().unique_by(|candidate| candidate.object.uid()) {
            let Candidate { object, objection, .. } = candidate.clone();
            draft.named.insert(object.uid().clone(), candidate.clone());
            let reason = protection::of(&object, add_on, options).or(objection);
            protected.extend(reason.map(|reason| (object, reason)));
        }
        for Candidate { object, policy, .. } in add_on.candidates.iter().filter(|_| !options.purge)
        {
            let is_news =
                policy.is_some() && !protected.iter().any(|(it, _)| it.uid() == object.uid());
            let reason =
                policy.iter().filter(|_| is_news).map(|it| format!("{it}; --purge removes it"));
            protected.extend(reason.map(|reason| (object.clone(), reason)));
        }
        draft.candidates = draft.named.clone();
        draft.leave(&protected, true);
        draft
    }

    /// Returns whether any was news.
    fn add(&mut self, candidates: &[Candidate]) -> bool {
        let news = candidates.iter().filter(|new| {
            let known = self.candidates.get(new.object.uid());
            !self.stays(&new.object)
                && !self.is_member(&new.object)
                && known.is_none_or(|known| known.origin.is_broad() && !new.origin.is_broad())
        });
        let news = news.sorted_by_key(|new| (new.origin, &new.reason)).collect_vec();
        for &new in news.iter().unique_by(|new| new.object.uid()) {
            self.candidates.insert(new.object.uid().clone(), new.clone());
        }
        !news.is_empty()
    }

    /// Returns whether any was news. What was added may have depended on their going, so it is forgotten.
    fn leave(&mut self, objects: &[(Arc<Object>, String)], is_kept: bool) -> bool {
        let known = self.staying.len();
        for (object, reason) in objects.iter().sorted_by_key(|(_, reason)| reason).cloned() {
            self.named.remove(object.uid());
            self.staying.entry(Key::of(&object)).or_insert(Staying { object, reason, is_kept });
        }
        if self.staying.len() > known {
            self.candidates = self.named.clone();
        }
        self.staying.len() > known
    }

    fn update(&mut self) {
        self.going = self.cascade();
        let mut evidence = self.profile.evidence.clone();
        self.going.objects().for_each(|object| evidence.learn_going(object));
        let goes = |service: &Key| self.inventory.get(service).is_none_or(|live| self.goes(live));
        evidence.services.retain(goes);
        self.evidence = evidence;
    }

    /// A candidate that only a broad rule led to is no member if its owners take it along.
    fn cascade(&self) -> Cascade {
        let staying: HashSet<_> = self.staying().map(|object| object.uid()).collect();
        let candidates =
            self.candidates.values().sorted_by_cached_key(|candidate| Key::of(&candidate.object));
        // An orphan follows its owner, so in a circle of owners it must not be what takes that along.
        let (orphans, candidates): (Vec<_>, Vec<_>) =
            candidates.partition(|it| it.origin == Origin::Orphaned);
        let cascade_of = |members: &[&Candidate]| {
            let roots = members.iter().map(|member| &member.object);
            self.inventory.cascade_without(roots, |object| staying.contains(object.uid()))
        };
        let (mut owned, mut members): (Vec<_>, Vec<_>) =
            candidates.into_iter().partition(|candidate| {
                candidate.origin.is_broad() && candidate.object.meta.owner().is_some()
            });
        loop {
            let going = cascade_of(&members);
            owned.retain(|candidate| going.link(candidate.object.uid()) != Some(Link::Owner));
            let left: HashSet<_> = owned.iter().map(|candidate| candidate.object.uid()).collect();
            let highest = owned.iter().copied().min_set_by_key(|candidate| {
                let above = self.inventory.owners_above(&candidate.object);
                above.filter(|owner| left.contains(owner.uid())).count()
            });
            if highest.is_empty() {
                return if orphans.is_empty() {
                    going
                } else {
                    cascade_of(&[members, orphans].concat())
                };
            }
            let promoted: HashSet<_> = highest.iter().map(|member| member.object.uid()).collect();
            owned.retain(|candidate| !promoted.contains(candidate.object.uid()));
            members.extend(highest);
        }
    }
}

/// What the guards ask.
impl Draft<'_> {
    pub fn members(&self) -> impl Iterator<Item = &Arc<Object>> + Clone {
        self.going.linked(Link::Root)
    }

    /// Why `object` gets a delete of its own. None if it does not.
    pub fn member(&self, object: &Object) -> Option<&Candidate> {
        if self.is_member(object) { self.candidates.get(object.uid()) } else { None }
    }

    pub fn is_member(&self, object: &Object) -> bool {
        self.going.link(object.uid()) == Some(Link::Root)
    }

    /// The members, each with why it goes.
    pub fn removals(&self) -> impl Iterator<Item = &Candidate> {
        self.members().filter_map(|object| self.member(object))
    }

    /// Whether a source names it, and it does not stay.
    pub fn is_named(&self, object: &Object) -> bool {
        self.named.contains_key(object.uid())
    }

    pub fn goes(&self, object: &Object) -> bool {
        self.going.contains(object.uid())
    }

    /// Whether it goes as a member's dependent, and not just because it is in a Namespace or a CRD.
    pub fn goes_with_owner(&self, object: &Object) -> bool {
        self.going.link(object.uid()) == Some(Link::Owner)
    }

    /// Whether it is a member or [goes with one](Self::goes_with_owner).
    pub fn is_own(&self, object: &Object) -> bool {
        self.is_member(object) || self.goes_with_owner(object)
    }

    pub fn going_of<K: k8s_openapi::Resource>(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.going.objects().filter(|object| object.is::<K>())
    }

    pub fn staying(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.staying.values().map(|staying| &staying.object)
    }

    pub fn stays(&self, object: &Object) -> bool {
        self.staying.contains_key(&Key::of(object))
    }

    /// Whether it is there after the run.
    pub fn remains(&self, object: &Object) -> bool {
        !self.goes(object) && !object.meta.is_terminating()
    }

    /// Whether the run takes the object of this name. One that was not read is not taken.
    pub fn takes(&self, key: &Key) -> bool {
        self.inventory.get(key).is_some_and(|live| self.goes(live))
    }

    /// The pods that go on running.
    pub fn remaining_pods(&self) -> impl Iterator<Item = (&Arc<Object>, &PodState)> {
        self.add_on.pods().filter(|(pod, state)| self.remains(pod) && !state.finished)
    }

    pub fn why_staying(&self, object: &Object) -> Option<&str> {
        self.staying.get(&Key::of(object)).map(|staying| staying.reason.as_str())
    }

    /// The pods and workloads that name `object` and go on running.
    pub fn remaining_users(&self, object: &Key) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        let users = self.profile.users.get(object).into_iter().flatten().copied();
        users.filter(|user| {
            self.remains(user) && self.inventory.view(user).is_none_or(|pod| !pod.finished)
        })
    }

    /// Whether the user has given up all else that is in it.
    pub fn may_empty(&self, namespace: &Object) -> bool {
        self.options.delete_namespace || self.add_on.named.contains(&Key::of(namespace))
    }

    pub fn is_kept(&self, object: &Object) -> bool {
        self.staying.get(&Key::of(object)).is_some_and(|staying| staying.is_kept)
    }

    /// What stays, and must first lose its references to owners that go.
    pub fn detached(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.staying()
            .filter(|object| !self.goes(object) && self.going_owners(object).next().is_some())
    }

    /// The owners that go and would take `object` along, then theirs, and so on.
    pub fn going_above<'s>(&'s self, object: &'s Object) -> Vec<&'s Arc<Object>> {
        let (mut found, mut met) = (Vec::new(), HashSet::from([object.uid()]));
        let mut pending = self.going_owners(object).collect_vec();
        while let Some(owner) = pending.pop() {
            if met.insert(owner.uid()) {
                pending.extend(self.going_owners(owner));
                found.push(owner);
            }
        }
        found
    }

    fn going_owners<'s>(&'s self, object: &'s Object) -> impl Iterator<Item = &'s Arc<Object>> {
        let references = object.meta.owner_references.iter();
        let owners = references.filter_map(|owner| self.inventory.by_uid(&owner.uid));
        owners.filter(|owner| self.goes(owner) && can_collect(owner, object))
    }

    /// The members that are deleted without their dependents. A live controller puts back an owner
    /// reference that we remove, so those are the custom resources above what is detached.
    pub fn orphaning(&self) -> HashSet<&Uid> {
        let owners = self.detached().flat_map(|object| self.going_above(object));
        let custom = owners.filter(|owner| owner.resource.is_custom() && self.is_member(owner));
        custom.map(|owner| owner.uid()).collect()
    }
}
