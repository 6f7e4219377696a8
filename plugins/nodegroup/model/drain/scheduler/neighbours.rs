//! Where other pods let a replacement go, by the scheduler's filters InterPodAffinity and PodTopologySpread.
//!
//! The old pods leave one by one, in no fixed order. Each rule takes them to be there or gone,
//! whichever lets the replacement fit, so that a refusal is certain.

use std::collections::HashMap;

use super::{Batch, Trial};
use crate::model::cluster::{Node, Pod, Spread, Term, names_hash};
use crate::model::drain::placement::UnfitReason;

/// Which old pods are taken to be in the way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lingering {
    None,
    /// Those of the replacement's own controller.
    Own,
    All,
}

/// The pods that one term matches in one domain.
#[derive(Clone, Copy, Default)]
struct Count {
    lasting: usize,
    old: usize,
    /// Those of the old that have the replacement's controller.
    own: usize,
}

struct Domains<'a> {
    term: &'a Term,
    matches_itself: bool,
    counts: HashMap<&'a str, Count>,
}

impl<'a> Domains<'a> {
    /// Only the pods on nodes that `counts` are counted.
    fn new(
        trial: &Trial<'a, '_>,
        pod: &'a Pod,
        term: &'a Term,
        counts: impl Fn(&Node) -> bool,
    ) -> Self {
        let namespaces = &trial.scheduler.surroundings.namespaces;
        let mut new = Self {
            term,
            matches_itself: term.matches(pod.meta(), namespaces),
            counts: HashMap::new(),
        };
        for &(other, node) in
            trial.scheduler.matching(pod, term).iter().filter(|(_, node)| counts(node))
        {
            new.edit(node, |count| count.add(trial, other, pod));
        }
        for (_, nodes) in
            trial.placed.iter().filter(|(other, _)| term.matches(other.meta(), namespaces))
        {
            nodes
                .iter()
                .filter(|node| counts(node))
                .for_each(|node| new.edit(node, |count| count.lasting += 1));
        }
        new
    }

    fn edit(&mut self, node: &'a Node, change: impl FnOnce(&mut Count)) {
        if let Some(domain) = node.object.meta.label(&self.term.topology_key) {
            change(self.counts.entry(domain).or_default());
        }
    }

    /// None for a node that lacks the label.
    fn at(&self, node: &Node) -> Option<Count> {
        let domain = node.object.meta.label(&self.term.topology_key)?;
        Some(self.counts.get(domain).copied().unwrap_or_default())
    }

    fn in_the_way(&self, count: Count, lingering: Lingering) -> usize {
        // A pod that waits for its replacement has lost the label of its revision.
        match lingering {
            Lingering::None => count.lasting,
            _ if self.term.selector.as_ref().is_some_and(names_hash) => count.lasting,
            Lingering::Own => count.lasting + count.own,
            Lingering::All => count.lasting + count.old,
        }
    }
}

impl Count {
    fn add(&mut self, trial: &Trial, other: &Pod, pod: &Pod) {
        if trial.departure.pods.contains(other.uid()) {
            self.old += 1;
            self.own += usize::from(other.owner() == pod.owner());
        } else {
            self.lasting += 1;
        }
    }
}

#[derive(Default)]
pub struct Neighbours<'a> {
    affinity: Vec<Domains<'a>>,
    /// Its own terms, and those of other pods that match it.
    anti_affinity: Vec<Domains<'a>>,
    /// Each with the fewest pods that any of its domains may have now.
    spread: Vec<(&'a Spread, Domains<'a>, usize)>,
    /// Whether its controller may be without all of its old pods at once.
    may_start_over: bool,
}

impl<'a> Neighbours<'a> {
    pub fn new(trial: &Trial<'a, '_>, batch: &Batch<'a>) -> Self {
        let (pod, mut new) = (&**batch.pods[0], Self::default());
        new.add_repellers(trial, pod);
        let Some(rules) = &pod.placement.peers else { return new };
        let domains = |term| Domains::new(trial, pod, term, |_| true);
        new.affinity.extend(rules.affinity.iter().map(domains));
        new.anti_affinity.extend(rules.anti_affinity.iter().map(domains));
        new.may_start_over = new.affinity.iter().all(|domains| {
            let (counts, own) = (|| domains.counts.values(), |count: &Count| count.own);
            domains.matches_itself && counts().map(own).sum::<usize>() <= batch.at_once
        });
        for spread in &rules.spread {
            let counts = |node: &Node| {
                rules
                    .spread
                    .iter()
                    .all(|it| node.object.meta.label(&it.term.topology_key).is_some())
                    && (!spread.honours_affinity || batch.requirements.selects(node))
                    && (!spread.honours_taints
                        || batch.requirements.tolerates(node, trial.is_closed(node)))
            };
            let mut domains = Domains::new(trial, pod, &spread.term, counts);
            trial
                .scheduler
                .nodes
                .iter()
                .filter(|node| counts(node))
                .for_each(|node| domains.edit(node, |_| ()));
            new.spread.push((spread, domains, 0));
        }
        new.find_fewest();
        new
    }

    fn add_repellers(&mut self, trial: &Trial<'a, '_>, pod: &'a Pod) {
        let mut by_key = HashMap::new();
        let mut count = |term: &'a Term, node, change: &dyn Fn(&mut Count)| {
            let new = || Domains { term, matches_itself: false, counts: HashMap::new() };
            by_key
                .entry((&term.topology_key, term.selector.as_ref().is_some_and(names_hash)))
                .or_insert_with(new)
                .edit(node, change);
        };
        for &(other, term, node) in trial.scheduler.repelling(pod).iter() {
            count(term, node, &|count| count.add(trial, other, pod));
        }
        for (other, nodes) in
            trial.placed.iter().filter(|(other, _)| other.placement.peers.is_some())
        {
            for term in trial.scheduler.terms_against(other, pod) {
                nodes.iter().for_each(|node| count(term, node, &|count| count.lasting += 1));
            }
        }
        self.anti_affinity.extend(by_key.into_values());
    }

    pub fn check(&self, node: &Node, lingering: Lingering) -> Result<(), UnfitReason> {
        let require = |holds: bool, unfit| if holds { Ok(()) } else { Err(unfit) };
        // The first pod of a group that keeps together may go anywhere.
        let is_first = || {
            self.may_start_over
                && self.affinity.iter().all(|domains| {
                    domains.counts.values().all(|count| domains.in_the_way(*count, lingering) == 0)
                })
        };
        let is_near = |domains: &Domains| {
            domains.at(node).is_some_and(|count| count.lasting + count.old > 0 || is_first())
        };
        require(self.affinity.iter().all(is_near), UnfitReason::PodAffinity)?;
        let is_clear = |domains: &Domains| {
            domains.at(node).is_none_or(|count| domains.in_the_way(count, lingering) == 0)
        };
        require(self.anti_affinity.iter().all(is_clear), UnfitReason::PodAntiAffinity)?;
        let is_even = |(spread, domains, fewest): &(&Spread, Domains, usize)| {
            domains.at(node).is_some_and(|count| {
                domains.in_the_way(count, lingering) + usize::from(domains.matches_itself)
                    <= fewest + spread.max_skew
            })
        };
        require(self.spread.iter().all(is_even), UnfitReason::Spread)
    }

    pub fn arrive(&mut self, node: &'a Node) {
        let spread = self.spread.iter_mut().map(|(_, domains, _)| domains);
        for domains in self.affinity.iter_mut().chain(&mut self.anti_affinity).chain(spread) {
            if domains.matches_itself {
                domains.edit(node, |count| count.lasting += 1);
            }
        }
        self.find_fewest();
    }

    /// An old pod of the batch has certainly left `node`.
    pub fn leave(&mut self, node: &Node) {
        for (_, domains, _) in
            self.spread.iter_mut().filter(|(_, domains, _)| domains.matches_itself)
        {
            let domain = node.object.meta.label(&domains.term.topology_key);
            if let Some(count) = domain.and_then(|domain| domains.counts.get_mut(domain)) {
                (count.old, count.own) = (count.old.saturating_sub(1), count.own.saturating_sub(1));
            }
        }
        self.find_fewest();
    }

    fn find_fewest(&mut self) {
        for (spread, Domains { counts, .. }, fewest) in &mut self.spread {
            let least = counts.values().map(|count| count.lasting + count.old).min();
            *fewest = least.filter(|_| counts.len() >= spread.min_domains).unwrap_or_default();
        }
    }
}
