//! The order in which the add-ons of one run go: each before those that it needs.

use std::collections::HashSet;

use itertools::Itertools;
use k8s_openapi::api::core::v1::{Namespace, PersistentVolumeClaim, Service};
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use k8s_openapi::api::storage::v1::{CSIDriver, StorageClass};
use teardown::object::{Key, Object, Resource};

use crate::model::{AddOn, Origin, Profile, webhooks};

/// What an add-on does for the whole cluster. Those that do less go earlier.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    App,
    Admission,
    LoadBalancing,
    Storage,
    Network,
    /// A namespace that was named, which takes what the releases have left.
    Namespace,
}

struct Outline {
    tier: Tier,
    has: HashSet<Key>,
    uses: HashSet<Key>,
    /// The API groups that it defines or looks after, and those that it has objects of.
    serves: HashSet<String>,
    groups: HashSet<String>,
}

pub fn sort(add_ons: Vec<AddOn>) -> Vec<AddOn> {
    if add_ons.len() < 2 {
        return add_ons;
    }
    let outlined = add_ons.into_iter().map(|add_on| (Outline::of(&add_on), add_on));
    let mut left = outlined.sorted_by_key(|(outline, _)| outline.tier).collect_vec();
    let mut sorted = Vec::new();
    while !left.is_empty() {
        let is_needed = |at: usize| {
            let mut others = left.iter().enumerate().filter(|(other, _)| *other != at);
            left[at].0.tier == Tier::Namespace
                || others.any(|(_, (other, _))| other.needs(&left[at].0))
        };
        // In a circle, the tiers decide.
        let next = (0..left.len()).find(|at| !is_needed(*at)).unwrap_or(0);
        sorted.push(left.remove(next).1);
    }
    leave_namespaces_to_the_last(&mut sorted);
    sorted
}

/// `--delete-namespace` has given a namespace to each add-on in it.
fn leave_namespaces_to_the_last(add_ons: &mut [AddOn]) {
    let mut taken = HashSet::new();
    for add_on in add_ons.iter_mut().rev() {
        let namespaces = add_on.candidates.iter().filter(|it| it.object.is::<Namespace>());
        let own = namespaces.map(|it| it.object.uid().clone()).collect_vec();
        add_on
            .candidates
            .retain(|it| it.origin != Origin::Found || !taken.contains(it.object.uid()));
        taken.extend(own);
    }
}

impl Outline {
    fn of(add_on: &AddOn) -> Self {
        let profile = Profile::of(add_on);
        let pods = add_on.parts().filter_map(|part| profile.pods_of(part)).collect_vec();
        let has = |is: fn(&Object) -> bool| add_on.parts().any(is);
        let edits = &profile.evidence.edits;
        let balanced = [Resource::of::<Service>(), Resource::of::<Ingress>()];
        let tier = if add_on.named.iter().any(Key::is::<Namespace>) {
            Tier::Namespace
        } else if pods.iter().any(|pods| pods.is_network()) {
            Tier::Network
        } else if has(Object::is::<CSIDriver>) || has(Object::is::<StorageClass>) {
            Tier::Storage
        } else if has(Object::is::<IngressClass>)
            || balanced.iter().any(|it| edits.name_status_of(it))
        {
            Tier::LoadBalancing
        } else if has(webhooks::is_webhook) {
            Tier::Admission
        } else {
            Tier::App
        };
        let declared = add_on.candidates.iter().filter(|it| it.origin == Origin::Declared);
        let homes =
            add_on.namespaces().into_iter().map(|name| Key::named::<Namespace>(None, &name));
        let custom = add_on.parts().filter(|part| part.resource.is_custom());
        let kinds = add_on.inventory.catalog().kinds().map(|kind| &kind.resource);
        let served = kinds.filter(|kind| {
            kind.is_custom()
                && (profile.evidence.owns_group(&kind.group) || edits.name_status_of(kind))
        });
        let uses = pods.iter().flat_map(|pods| &pods.uses);
        Self {
            tier,
            has: declared.map(|it| Key::of(&it.object)).collect(),
            uses: uses.cloned().chain(homes).collect(),
            serves: served.map(|kind| kind.group.clone()).collect(),
            groups: custom.map(|part| part.resource.group.clone()).collect(),
        }
    }

    fn needs(&self, other: &Self) -> bool {
        let has_claims = || self.uses.iter().any(Key::is::<PersistentVolumeClaim>);
        self.tier != Tier::Namespace
            && (!self.groups.is_disjoint(&other.serves)
                || self
                    .uses
                    .iter()
                    .any(|used| other.has.contains(used) && !self.has.contains(used))
                || (other.tier == Tier::Storage && has_claims())
                || (other.tier == Tier::Network && self.tier != Tier::Network))
    }
}
