//! Looks an informer's objects up by a key, so that a check before each write need not scan them all.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::sync::{Arc, Once};

use itertools::Itertools;
use parking_lot::Mutex;
use teardown::cluster::{Informer, Query};
use teardown::object::{Object, Uid};

use super::Recheck;

pub struct Index<Key> {
    query: Query,
    keys: fn(&Object) -> Vec<Key>,
    /// Whatever has ever had the key. The informer says which of them still exist and have it.
    candidates: Arc<Mutex<HashMap<Key, Candidates>>>,
    subscribed: Once,
}

type Candidates = BTreeMap<Uid, Arc<Object>>;

impl Index<Uid> {
    pub fn by_owner(query: Query) -> Arc<Self> {
        Self::new(query, |object| {
            object.meta.owner_references.iter().map(|owner| owner.uid.clone()).collect()
        })
    }
}

impl<Key: Eq + Hash + Send + Sync + 'static> Index<Key> {
    pub fn new(query: Query, keys: fn(&Object) -> Vec<Key>) -> Arc<Self> {
        Arc::new(Self { query, keys, candidates: Arc::default(), subscribed: Once::new() })
    }

    /// Objects to the first object with one of `keys` for which `objection` has a reason.
    pub fn recheck(
        self: &Arc<Self>,
        keys: Vec<Key>,
        objection: impl Fn(&Object) -> Option<String> + Send + Sync + 'static,
    ) -> Recheck {
        let index = self.clone();
        Recheck::new(self.query.clone(), move |informer| {
            keys.iter()
                .flat_map(|key| index.get(informer, key))
                .find_map(|object| objection(&object))
        })
    }

    fn get(&self, informer: &Informer, key: &Key) -> Vec<Arc<Object>> {
        self.subscribed.call_once(|| self.follow(informer));
        // The lock is let go before the informer is asked, since the informer takes it while holding its own.
        let candidates = self.candidates.lock().get(key).cloned().unwrap_or_default();
        let current = candidates.values().filter_map(|candidate| informer.current(candidate));
        current.filter(|object| (self.keys)(object).contains(key)).collect_vec()
    }

    fn follow(&self, informer: &Informer) {
        let (candidates, keys) = (self.candidates.clone(), self.keys);
        informer.subscribe(move |change| {
            let (object, mut candidates) = (change.object(), candidates.lock());
            for key in keys(object) {
                candidates.entry(key).or_default().insert(object.uid().clone(), object.clone());
            }
            true
        });
    }
}
