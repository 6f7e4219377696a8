//! Owners and their dependents as informers show them, so that a step can wait for a whole cascade.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::can_collect;
use crate::cluster::{Change, Informer, Query};
use crate::object::{Object, Uid};

#[derive(Default)]
pub struct LiveOwners {
    followed: Mutex<HashSet<Query>>,
    family: Arc<Mutex<Family>>,
}

#[derive(Default)]
struct Family {
    members: HashMap<Uid, Member>,
}

/// A member outlives its object: a deleted ReplicaSet still links its pods to their Deployment.
#[derive(Default)]
struct Member {
    live: Option<Arc<Object>>,
    seen_to_go: bool,
    owners: Vec<Uid>,
    /// Those that are live or have a live descendant.
    dependents: BTreeSet<Uid>,
    changed: Option<Arc<Notify>>,
}

impl LiveOwners {
    /// `query` must have no selector, or an object that stops matching would pass for gone.
    pub fn follow(&self, query: &Query, informer: &Informer) {
        if self.followed.lock().insert(query.clone()) {
            let family = self.family.clone();
            informer.subscribe(move |change| {
                family.lock().apply(change);
                true
            });
        }
    }

    /// Records the owners that the plan saw, in case the object goes before any informer shows it.
    pub fn remember(&self, object: &Object) {
        let mut family = self.family.lock();
        let member = family.member(object.uid());
        if member.live.is_none() && !member.seen_to_go {
            member.owners = owners_of(object);
            family.relink(object.uid());
        }
    }

    /// Notified when `root` or a descendant changes.
    pub fn changes(&self, root: &Uid) -> Arc<Notify> {
        self.family.lock().member(root).changed.get_or_insert_default().clone()
    }

    /// Whether an informer has ever shown the object.
    pub fn knows(&self, uid: &Uid) -> bool {
        self.family
            .lock()
            .members
            .get(uid)
            .is_some_and(|member| member.live.is_some() || member.seen_to_go)
    }

    pub fn live(&self, uid: &Uid) -> Option<Arc<Object>> {
        self.family.lock().members.get(uid)?.live.clone()
    }

    /// Quick, but it also counts what [`Self::descendants`] leaves out.
    pub fn has_descendants(&self, root: &Uid) -> bool {
        self.family.lock().members.get(root).is_some_and(|member| !member.dependents.is_empty())
    }

    /// The live ones that garbage collection would take.
    pub fn descendants(&self, root: &Object) -> Vec<Arc<Object>> {
        let family = self.family.lock();
        let is_collected = |uid: &&Uid| {
            let live = family.members.get(uid).and_then(|member| member.live.as_ref());
            live.is_none_or(|dependent| can_collect(root, dependent))
        };
        let below = family.reach(root.uid(), |member| {
            member.dependents.iter().filter(is_collected).cloned().collect()
        });
        below.iter().skip(1).filter_map(|uid| family.members.get(uid)?.live.clone()).collect()
    }
}

impl Family {
    fn member(&mut self, uid: &Uid) -> &mut Member {
        self.members.entry(uid.clone()).or_default()
    }

    fn apply(&mut self, change: &Change) {
        let uid = change.object().uid();
        let member = self.member(uid);
        match change {
            // Informers may overlap, and the slower one must not bring an object back.
            Change::Applied(_) if member.seen_to_go => return,
            Change::Applied(object) => member.live = Some(object.clone()),
            Change::Deleted(_) => (member.live, member.seen_to_go) = (None, true),
        }
        let former = std::mem::replace(&mut member.owners, owners_of(change.object()));
        for owner in &former {
            self.member(owner).dependents.remove(uid);
        }
        self.relink(uid);
        former.iter().for_each(|owner| self.relink(owner));
    }

    /// Brings the links from `start` upwards up to date, and wakes whoever waits there.
    fn relink(&mut self, start: &Uid) {
        for uid in self.reach(start, |member| member.owners.clone()) {
            let member = self.member(&uid);
            member.changed.iter().for_each(|changed| changed.notify_waiters());
            let present = member.live.is_some() || !member.dependents.is_empty();
            for owner in member.owners.clone() {
                let dependents = &mut self.member(&owner).dependents;
                if present {
                    dependents.insert(uid.clone())
                } else {
                    dependents.remove(&uid)
                };
            }
        }
    }

    /// `start`, then all that `next` leads to, nearest first.
    fn reach(&self, start: &Uid, next: impl Fn(&Member) -> Vec<Uid>) -> Vec<Uid> {
        let (mut found, mut seen) = (vec![start.clone()], HashSet::from([start.clone()]));
        let mut index = 0;
        while let Some(uid) = found.get(index) {
            let neighbours = self.members.get(uid).map(&next).unwrap_or_default();
            found.extend(neighbours.into_iter().filter(|uid| seen.insert(uid.clone())));
            index += 1;
        }
        found
    }
}

fn owners_of(object: &Object) -> Vec<Uid> {
    object.meta.owner_references.iter().map(|owner| owner.uid.clone()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::Resource;

    fn object(uid: &str, owners: &[&str]) -> Arc<Object> {
        let owners: Vec<_> = owners.iter().map(|uid| json!({"uid": uid})).collect();
        let value = json!({"metadata": {"name": uid, "uid": uid, "ownerReferences": owners}});
        Object::from_value(Resource::new("", "v1", "Thing", "things"), &value)
            .expect("an object")
            .into()
    }

    fn has_descendants_after(owners: &LiveOwners, change: Change) -> bool {
        owners.family.lock().apply(&change);
        owners.has_descendants(&"deployment".into())
    }

    #[test]
    fn pods_still_count_after_their_replica_set_has_gone() {
        let (owners, set, pod) =
            (LiveOwners::default(), object("set", &["deployment"]), object("pod", &["set"]));
        assert!(
            !has_descendants_after(&owners, Change::Applied(pod.clone())),
            "the link is not known yet"
        );
        assert!(has_descendants_after(&owners, Change::Applied(set.clone())));
        assert!(has_descendants_after(&owners, Change::Deleted(set)));
        assert!(!has_descendants_after(&owners, Change::Deleted(pod.clone())));
        assert!(!has_descendants_after(&owners, Change::Applied(pod)), "a stale event");
    }

    #[test]
    fn an_owner_in_a_namespace_takes_nothing_cluster_wide() {
        let in_namespace = |uid, owners| {
            let mut object = Arc::unwrap_or_clone(object(uid, owners));
            object.meta.namespace = Some("apps".into());
            Arc::new(object)
        };
        let owners = LiveOwners::default();
        for dependent in [
            in_namespace("pod", &["owner"]),
            object("role", &["owner"]),
            in_namespace("binding", &["role"]),
        ] {
            owners.family.lock().apply(&Change::Applied(dependent));
        }
        let taken = |owner: Arc<Object>| format!("{:?}", owners.descendants(&owner));
        assert_eq!(taken(in_namespace("owner", &[])), "[Thing apps/pod]");
        assert_eq!(taken(object("owner", &[])), "[Thing apps/pod, Thing role, Thing apps/binding]");
    }

    #[test]
    fn the_plan_supplies_a_link_that_no_feed_saw() {
        let owners = LiveOwners::default();
        owners.remember(&object("set", &["deployment"]));
        assert!(has_descendants_after(&owners, Change::Applied(object("pod", &["set"]))));
        assert!(
            !has_descendants_after(&owners, Change::Applied(object("pod", &[]))),
            "it was released"
        );
    }
}
