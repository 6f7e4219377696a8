//! Which kinds have been listed, where, and in what detail.

use std::collections::HashMap;

use super::seen::{Cause, Gap};
use crate::cluster::{Detail, Query};
use crate::object::Resource;

#[derive(Clone, Default)]
pub struct Coverage {
    /// By kind, whatever its version.
    lists: HashMap<String, Vec<List>>,
    /// Whatever has no gap counts as listed.
    pub is_complete: bool,
}

#[derive(Clone)]
struct List {
    query: Query,
    gap: Option<Gap>,
}

impl List {
    /// Whether it asked for all that `query` does, in that detail or another.
    fn spans(&self, query: &Query) -> bool {
        self.query.resource.group == query.resource.group
            && (self.query.namespace.is_none() || self.query.namespace == query.namespace)
            && self.query.selects_all_of(query)
    }
}

impl Coverage {
    pub fn add(&mut self, query: Query, gap: Option<Gap>) {
        self.lists.entry(query.resource.kind.clone()).or_default().push(List { query, gap });
    }

    fn spanning<'a>(&'a self, query: &Query) -> impl Iterator<Item = &'a List> + Clone {
        self.lists.get(&query.resource.kind).into_iter().flatten().filter(|list| list.spans(query))
    }

    /// None if all that `query` asks for has been seen.
    pub fn gap(&self, query: &Query) -> Option<Gap> {
        let lists = self.spanning(query);
        if lists.clone().any(|list| list.gap.is_none() && list.query.detail >= query.detail) {
            return None;
        }
        match lists.filter_map(|list| list.gap.as_ref()).last() {
            Some(gap) => Some(gap.clone()),
            None if self.is_complete => None,
            None => Some(Gap::new(&query.resource, query.namespace.as_deref(), Cause::NotRead)),
        }
    }

    /// Whether asking could tell us more. What fails cluster-wide may be allowed in a namespace, and
    /// what fails in one version may need no conversion in another.
    pub fn lacks(&self, query: &Query) -> bool {
        let would_fail_too = |list: &List| {
            list.query.namespace == query.namespace
                && list.query.resource == query.resource
                && list.gap.is_some()
        };
        self.gap(query).is_some() && !self.spanning(query).any(would_fail_too)
    }

    /// The lists that failed, and that no other has made up for.
    pub fn failures(&self) -> impl Iterator<Item = (&Query, &Gap)> {
        let lists = self.lists.values().flatten().filter(|list| self.gap(&list.query).is_some());
        lists.filter_map(|list| Some((&list.query, list.gap.as_ref()?)))
    }
}

/// Drops each query that a wider or a fuller one answers.
pub fn without_overlaps(mut queries: Vec<Query>) -> Vec<Query> {
    queries.sort_by_key(|query| {
        (query.namespace.is_some(), query.has_selector(), std::cmp::Reverse(query.detail))
    });
    let mut covered = Coverage::default();
    queries.retain(|query| {
        let is_new = covered.lacks(query);
        covered.add(query.clone(), None);
        is_new
    });
    queries
}

/// The objects of a kind that have an owner.
pub fn owned(resource: &Resource, namespace: Option<&str>) -> Query {
    Query::new(resource.clone(), namespace).in_detail(Detail::OwnedMetadata)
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

    #[test]
    fn a_list_with_a_selector_vouches_only_for_itself() {
        let (all, mut coverage) = (Query::of::<Pod>(None), Coverage::default());
        let some = all.clone().field("spec.nodeName", "a");
        coverage.add(some.clone(), None);
        assert_eq!(coverage.gap(&some), None);
        assert_eq!(coverage.gap(&all).unwrap().cause, Cause::NotRead);
    }
}
