//! Looks a feed's objects up by a key, so that a check before each write need not scan them all.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::sync::{Arc, Once};

use itertools::Itertools;
use parking_lot::Mutex;
use teardown::cluster::{Feed, Query};
use teardown::object::{Object, Uid};

use super::Recheck;

pub struct Index<Key> {
    query: Query,
    keys: fn(&Object) -> Vec<Key>,
    /// Whatever has ever had the key. The feed says which of them still exist and have it.
    candidates: Arc<Mutex<HashMap<Key, Candidates>>>,
    subscribed: Once,
}

type Candidates = BTreeMap<Uid, Arc<Object>>;

impl Index<Uid> {
    pub fn by_owner(query: Query) -> Arc<Self> {
        Self::new(query, |it| it.meta.owner_references.iter().map(|it| it.uid.clone()).collect())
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
        Recheck::new(self.query.clone(), move |feed| {
            keys.iter().flat_map(|key| index.get(feed, key)).find_map(|it| objection(&it))
        })
    }

    fn get(&self, feed: &Feed, key: &Key) -> Vec<Arc<Object>> {
        self.subscribed.call_once(|| self.follow(feed));
        // The lock is let go before the feed is asked, since the feed takes it while holding its own.
        let candidates = self.candidates.lock().get(key).cloned().unwrap_or_default();
        let current = candidates.values().filter_map(|candidate| feed.current(candidate));
        current.filter(|object| (self.keys)(object).contains(key)).collect_vec()
    }

    fn follow(&self, feed: &Feed) {
        let (candidates, keys) = (self.candidates.clone(), self.keys);
        feed.subscribe(move |change| {
            let (object, mut candidates) = (change.object(), candidates.lock());
            for key in keys(object) {
                candidates.entry(key).or_default().insert(object.uid().clone(), object.clone());
            }
            true
        });
    }
}
