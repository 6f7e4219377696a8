//! Whether the replacements of some pods fit on the remaining nodes, all together, by kube-scheduler's filters.
//!
//! Which of the fitting nodes the scheduler picks is partly chance. So this looks for any way to
//! place them all, and a pod counts as unschedulable only if none is found.

mod neighbours;
mod room;

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use itertools::Itertools;
use teardown::object::Uid;

pub use self::neighbours::Lingering;
use self::neighbours::Neighbours;
pub use self::room::Room;
use super::Surroundings;
use super::placement::{NodeRequirements, UnfitReason};
use crate::model::cluster::{ClusterIndex, Node, Pod, Term};

/// The most tries, and the most pairs of a pod and a node that they may look at together.
const MOST_TRIES: usize = 400;
const MOST_PAIRS: usize = 100_000;

/// What is known of the cluster whichever nodes go, so one serves for many drains.
pub struct Scheduler<'a> {
    index: &'a ClusterIndex,
    surroundings: &'a Surroundings,
    nodes: Vec<&'a Node>,
    rooms: Vec<Room>,
    /// The pods that have an anti-affinity.
    repellers: Vec<Resident<'a>>,
    /// Both by controller, whose pods have the same rules and labels.
    matching: RefCell<HashMap<&'a Uid, Vec<Matches<'a>>>>,
    repelling: RefCell<HashMap<&'a Uid, Rc<[Repeller<'a>]>>>,
}

type Resident<'a> = (&'a Pod, &'a Node);
type Matches<'a> = (&'a Term, Rc<[Resident<'a>]>);
type Repeller<'a> = (&'a Pod, &'a Term, &'a Node);

/// The nodes that are cordoned, and the pods that leave them.
pub struct Departure<'a> {
    pub nodes: HashSet<&'a str>,
    pub pods: HashSet<&'a Uid>,
}

/// Pods of one controller that ask for the same.
pub struct Batch<'a> {
    pub pods: Vec<&'a Arc<Pod>>,
    pub requirements: NodeRequirements<'a>,
    /// How many replacements start while their old pods are there.
    pub surge: usize,
    /// How many of the controller's pods may be down at once.
    pub at_once: usize,
}

#[derive(Default)]
pub struct Placing<'a> {
    pub unplaced: HashMap<&'a Uid, UnfitReason>,
    /// These fit only in the place of pods with a lower priority.
    pub preempting: Vec<&'a Arc<Pod>>,
}

impl<'a> Scheduler<'a> {
    pub fn new(index: &'a ClusterIndex, surroundings: &'a Surroundings) -> Self {
        let nodes = index.nodes.values().map(Arc::as_ref).collect_vec();
        let room = |node: &&Node| {
            Room::of(node, index.pods_on(node), surroundings.slots.free_on(node.name()))
        };
        let repels = |pod: &&Arc<Pod>| {
            pod.placement.peers.as_ref().is_some_and(|it| !it.anti_affinity.is_empty())
        };
        Self {
            index,
            surroundings,
            rooms: nodes.iter().map(room).collect(),
            nodes,
            repellers: residents(index, index.pods().filter(repels)).collect(),
            matching: RefCell::default(),
            repelling: RefCell::default(),
        }
    }

    /// Counts a node that will be launched to replace `old`.
    pub fn expect(&mut self, successor: &'a Node, old: &Node) {
        self.nodes.push(successor);
        self.rooms.push(Room::of_copy(old, self.index, &self.surroundings.slots));
    }

    /// The best way that was found.
    pub fn place(&self, departure: &Departure, batches: &[Batch<'a>]) -> Placing<'a> {
        let follows = |batch: &Batch| {
            batch.pods[0].placement.peers.as_ref().is_some_and(|it| !it.affinity.is_empty())
        };
        let mut order = batches
            .iter()
            .sorted_by_key(|it| (follows(it), Reverse(it.pods[0].requests.cost())))
            .collect_vec();
        let mut best = Trial::new(self, departure).run(&order, None);
        let short = |best: &Placing, batch: &Batch| {
            batch.pods.iter().any(|pod| best.unplaced.contains_key(pod.uid()))
        };
        // No order helps a pod that would not fit if it were the only one.
        let may_fit = |batch: &&Batch<'a>| {
            short(&best, batch)
                && (follows(batch) || self.fits_alone(departure, batch, Lingering::None))
        };
        if !order.iter().any(may_fit) {
            return best;
        }
        let choices = |batch: &Batch| {
            self.nodes.iter().filter(|node| batch.requirements.check(**node).is_ok()).count()
        };
        order.sort_by_cached_key(|batch| (follows(batch), choices(batch)));
        let pairs = departure.pods.len() * self.nodes.len();
        // Seeded, so that one cluster always gets one answer.
        let mut random = fastrand::Rng::with_seed(1);
        for tries in 0..(MOST_PAIRS / pairs.max(1)).clamp(2, MOST_TRIES) {
            let placing =
                Trial::new(self, departure).run(&order, (tries > 0).then_some(&mut random));
            if placing.unplaced.len() < best.unplaced.len() {
                best = placing;
            }
            if best.unplaced.is_empty() {
                break;
            }
            random.shuffle(&mut order);
        }
        best
    }

    /// Whether a replacement has to wait for old pods to go, and would fit then.
    pub fn waits_for_old_pods(
        &self,
        departure: &Departure,
        batch: &Batch<'a>,
        lingering: Lingering,
    ) -> bool {
        let pod = batch.pods[0];
        (pod.placement.peers.is_some() || !self.repelling(pod).is_empty())
            && !self.fits_alone(departure, batch, lingering)
            && self.fits_alone(departure, batch, Lingering::None)
    }

    fn fits_alone(&self, departure: &Departure, batch: &Batch<'a>, lingering: Lingering) -> bool {
        let trial = Trial::new(self, departure);
        let mut neighbours = Neighbours::new(&trial, batch);
        if lingering == Lingering::None {
            self.index.node_of(batch.pods[0]).into_iter().for_each(|node| neighbours.leave(node));
        }
        trial.find(batch, &neighbours, 0, lingering).is_ok()
    }

    fn matching(&self, pod: &'a Pod, term: &'a Term) -> Rc<[Resident<'a>]> {
        let mut all = self.matching.borrow_mut();
        let known = all.entry(pod.owner().unwrap_or(pod.uid())).or_default();
        if let Some((_, found)) = known.iter().find(|(other, _)| *other == term) {
            return found.clone();
        }
        let candidates = match term.namespace_selector {
            Some(_) => self.index.pods().collect_vec(),
            None => {
                term.namespaces.iter().flat_map(|namespace| self.index.pods_in(namespace)).collect()
            }
        };
        let found = candidates
            .into_iter()
            .filter(|other| term.matches(other.meta(), &self.surroundings.namespaces));
        let found: Rc<[_]> = residents(self.index, found).collect();
        known.push((term, found.clone()));
        found
    }

    fn repelling(&self, pod: &'a Pod) -> Rc<[Repeller<'a>]> {
        let find = || {
            let terms = |&(other, node): &Resident<'a>| {
                self.terms_against(other, pod).map(move |term| (other, term, node))
            };
            self.repellers.iter().flat_map(terms).collect()
        };
        self.repelling
            .borrow_mut()
            .entry(pod.owner().unwrap_or(pod.uid()))
            .or_insert_with(find)
            .clone()
    }

    fn terms_against(&self, other: &'a Pod, pod: &Pod) -> impl Iterator<Item = &'a Term> {
        let terms = other.placement.peers.iter().flat_map(|rules| &rules.anti_affinity);
        terms.filter(|term| term.matches(pod.meta(), &self.surroundings.namespaces))
    }
}

fn residents<'a>(
    index: &'a ClusterIndex,
    pods: impl Iterator<Item = &'a Arc<Pod>>,
) -> impl Iterator<Item = Resident<'a>> {
    let live = pods.filter(|pod| pod.is_live());
    live.filter_map(|pod| Some((&**pod, &**index.node_of(pod)?)))
}

/// One try at placing every batch.
struct Trial<'a, 's> {
    scheduler: &'s Scheduler<'a>,
    departure: &'s Departure<'s>,
    /// The rooms that it has changed, by their place in the scheduler's.
    rooms: HashMap<usize, Room>,
    /// A pod of each batch, and the nodes that its pods have got.
    placed: Vec<(&'a Pod, Vec<&'a Node>)>,
}

impl<'a, 's> Trial<'a, 's> {
    fn new(scheduler: &'s Scheduler<'a>, departure: &'s Departure<'s>) -> Self {
        Self { scheduler, departure, rooms: HashMap::new(), placed: Vec::new() }
    }

    fn is_closed(&self, node: &Node) -> bool {
        self.departure.nodes.contains(node.name())
    }

    /// Without `random`, each pod gets the first node that fits.
    fn run(
        mut self,
        batches: &[&Batch<'a>],
        mut random: Option<&mut fastrand::Rng>,
    ) -> Placing<'a> {
        let (Scheduler { index, nodes, rooms, surroundings, .. }, mut placing) =
            (self.scheduler, Placing::default());
        for batch in batches {
            let (mut neighbours, mut taken, mut start) =
                (Neighbours::new(&self, batch), Vec::new(), 0);
            for (number, &pod) in batch.pods.iter().enumerate() {
                let gone =
                    number.checked_sub(batch.surge).and_then(|old| index.node_of(batch.pods[old]));
                gone.into_iter().for_each(|node| neighbours.leave(node));
                start = random.as_mut().map_or(start, |random| random.usize(..nodes.len()));
                let (place, preempts) = match self.find(batch, &neighbours, start, Lingering::None)
                {
                    Ok(found) => found,
                    Err(reason) => {
                        placing
                            .unplaced
                            .extend(batch.pods[number..].iter().map(|&pod| (pod.uid(), reason)));
                        break;
                    }
                };
                placing.preempting.extend(preempts.then_some(pod));
                self.rooms
                    .entry(place)
                    .or_insert_with(|| rooms[place].clone())
                    .take(pod, surroundings.slots.needs_of(pod));
                neighbours.arrive(nodes[place]);
                taken.push(nodes[place]);
                start = place;
            }
            self.placed.push((batch.pods[0], taken));
        }
        placing
    }

    /// The place of a node from `start` on, and whether pods there must be preempted. Or else the
    /// rule that stopped the node which came closest.
    fn find(
        &self,
        batch: &Batch,
        neighbours: &Neighbours,
        start: usize,
        lingering: Lingering,
    ) -> Result<(usize, bool), UnfitReason> {
        let Scheduler { index, nodes, rooms, surroundings, .. } = self.scheduler;
        let (pod, needs) = (batch.pods[0], surroundings.slots.needs_of(batch.pods[0]));
        let (mut closest, mut crowded) = (UnfitReason::NoNode, Vec::new());
        for place in (start..nodes.len()).chain(0..start) {
            let (node, room) = (nodes[place], self.rooms.get(&place).unwrap_or(&rooms[place]));
            if !node.takes_pods() || self.is_closed(node) {
                continue;
            }
            let verdict = batch.requirements.check(node).and_then(|()| room.check(pod, needs));
            match verdict.and_then(|()| neighbours.check(node, lingering)) {
                Ok(()) => return Ok((place, false)),
                Err(reason) => closest = closest.max(reason),
            }
            if verdict == Err(UnfitReason::Capacity)
                && pod.preempts
                && room.lowest_priority < pod.priority
            {
                crowded.push((place, node, room));
            }
        }
        let could_preempt = crowded.into_iter().find(|(_, node, room)| {
            let victims =
                index.pods_on(node).filter(|it| it.priority < pod.priority && it.is_live());
            room.without(victims)
                .check(pod, needs)
                .and_then(|()| neighbours.check(node, lingering))
                .is_ok()
        });
        could_preempt.map(|(place, ..)| (place, true)).ok_or(closest)
    }
}
