//! Which kinds have been listed, where, and in what detail.

use std::collections::HashMap;

use teardown::cluster::Query;
use teardown::object::Resource;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Detail {
    Whole,
    Metadata,
}

impl Detail {
    fn of(query: &Query) -> Self {
        if *query == query.clone().metadata_only() { Self::Metadata } else { Self::Whole }
    }
}

/// By resource, whatever its version, and by namespace or None for all. Selectors are ignored, so a
/// query may leave out only what nobody will look for.
#[derive(Default)]
pub struct Coverage(HashMap<(String, Option<String>), Detail>);

impl Coverage {
    pub fn add(&mut self, query: &Query) {
        let (scope, detail) =
            ((query.resource.to_string(), query.namespace.clone()), Detail::of(query));
        self.0.entry(scope).and_modify(|known| *known = detail.min(*known)).or_insert(detail);
    }

    pub fn includes(&self, resource: &Resource, namespace: Option<&str>) -> bool {
        self.best(resource, namespace).is_some()
    }

    pub fn answers(&self, query: &Query) -> bool {
        let best = self.best(&query.resource, query.namespace.as_deref());
        best.is_some_and(|best| best <= Detail::of(query))
    }

    fn best(&self, resource: &Resource, namespace: Option<&str>) -> Option<Detail> {
        let scopes = [None, namespace.map(str::to_owned)].into_iter();
        scopes.filter_map(|scope| self.0.get(&(resource.to_string(), scope)).copied()).min()
    }
}

/// Drops each query that a wider or a fuller one answers.
pub fn without_overlaps(mut queries: Vec<Query>) -> Vec<Query> {
    queries.sort_by_cached_key(|query| (query.namespace.is_some(), Detail::of(query)));
    let mut covered = Coverage::default();
    queries.retain(|query| {
        let is_new = !covered.answers(query);
        covered.add(query);
        is_new
    });
    queries
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::{Pod, Secret};

    use super::*;

    #[test]
    fn metadata_never_stands_in_for_whole_objects() {
        let (pods, secrets) = (Query::of::<Pod>, Query::of::<Secret>);
        let needed = [pods(None), secrets(None).metadata_only(), secrets(Some("a"))];
        let needless = [secrets(Some("b")).metadata_only(), pods(Some("a")), pods(None)];
        assert_eq!(without_overlaps([needless, needed.clone()].concat()), needed);
    }
}
