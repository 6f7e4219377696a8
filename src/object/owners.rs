//! Who owns what in a snapshot, followed by UID, since names get reused.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Object, Owner, Uid};

#[derive(Default)]
pub struct Owners<'a> {
    objects: HashMap<&'a Uid, &'a Arc<Object>>,
    dependents: HashMap<&'a Uid, Vec<&'a Arc<Object>>>,
}

/// Where a chain of owners ends.
pub struct Top<'a> {
    /// The highest object of the chain that the snapshot holds.
    pub object: &'a Arc<Object>,
    /// Its owner, if it has one: either gone, or of a kind that was not listed.
    pub beyond: Option<&'a Owner>,
}

impl<'a> Owners<'a> {
    pub fn new(objects: impl IntoIterator<Item = &'a Arc<Object>>) -> Self {
        let mut index = Self::default();
        for object in objects {
            index.objects.insert(object.uid(), object);
            for owner in &object.meta.owner_references {
                index.dependents.entry(&owner.uid).or_default().push(object);
            }
        }
        index
    }

    pub fn get(&self, uid: &Uid) -> Option<&'a Arc<Object>> {
        self.objects.get(uid).copied()
    }

    pub fn top(&self, mut object: &'a Arc<Object>) -> Top<'a> {
        // Owner references can form a cycle; no real chain is this long.
        for _ in 0..32 {
            match object.meta.owner().and_then(|owner| self.get(&owner.uid)) {
                Some(owner) => object = owner,
                None => break,
            }
        }
        Top { object, beyond: object.meta.owner() }
    }

    /// What names `owner` among its owners.
    pub fn dependents(&self, owner: &Uid) -> &[&'a Arc<Object>] {
        self.dependents.get(owner).map_or(&[], Vec::as_slice)
    }

    /// Everything that garbage collection may take along with `root`.
    pub fn descendants(&self, root: &Uid) -> Vec<&'a Arc<Object>> {
        let mut seen = HashSet::from([root]);
        let mut pending = vec![root];
        let mut found = Vec::new();
        while let Some(uid) = pending.pop() {
            for &dependent in self.dependents(uid) {
                if seen.insert(dependent.uid()) {
                    pending.push(dependent.uid());
                    found.push(dependent);
                }
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::Resource;

    fn owned(uid: &str, owner: &str) -> Arc<Object> {
        let value =
            json!({"metadata": {"name": uid, "uid": uid, "ownerReferences": [{"uid": owner}]}});
        Object::from_value(Resource::new("", "v1", "Thing", "things"), &value)
            .expect("an object")
            .into()
    }

    #[test]
    fn a_chain_ends_at_the_first_owner_that_is_not_there() {
        let objects = [owned("pod", "set"), owned("set", "job")];
        let top = Owners::new(&objects).top(&objects[0]);
        assert_eq!((top.object.name(), top.beyond.unwrap().uid.as_str()), ("set", "job"));
    }

    #[test]
    fn a_cycle_ends_and_still_counts_as_owned() {
        let objects = [owned("a", "b"), owned("b", "a")];
        let owners = Owners::new(&objects);
        assert!(owners.top(&objects[0]).beyond.is_some());
        assert_eq!(owners.descendants(&"a".into()).len(), 1);
    }
}
