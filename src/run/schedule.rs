//! Decides which steps may start as others end. It knows nothing of time or servers.

use std::collections::VecDeque;

use super::Plan;
use crate::plan::{Start, StepId};

/// How a step ended, as far as its successors care. Later variants are worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ended {
    Done,
    Spared,
    Left,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    Start(StepId),
    /// The step will not run. `because` is the step that was not done; without one it was not needed.
    Skip {
        step: StepId,
        because: Option<StepId>,
        left: bool,
    },
}

pub struct Schedule<'a> {
    plan: &'a Plan,
    successors: Vec<Vec<StepId>>,
    waiting_for: Vec<usize>,
    /// The worst among each step's predecessors, and the step that it began with.
    worst: Vec<(Ended, Option<StepId>)>,
    ready: VecDeque<StepId>,
}

impl<'a> Schedule<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let size = plan.graph().count();
        let (mut successors, mut waiting_for) = (vec![Vec::new(); size], vec![0; size]);
        for (id, step) in plan.graph() {
            let firsts = match &step.start {
                Start::ByRule(rule) => std::slice::from_ref(rule),
                _ => &step.after,
            };
            firsts.iter().for_each(|first| successors[first.0].push(id));
            waiting_for[id.0] = firsts.len();
        }
        let ready = plan.graph().map(|(id, _)| id).filter(|id| waiting_for[id.0] == 0).collect();
        Self { plan, successors, waiting_for, worst: vec![(Ended::Done, None); size], ready }
    }

    pub fn next(&mut self) -> Option<Next> {
        let step = self.ready.pop_front()?;
        let (worst, because) = self.worst[step.0];
        let left = match (self.plan.step(step).start, worst) {
            (Start::Always, _)
            | (Start::OnSuccess, Ended::Done)
            | (Start::OnFailure, Ended::Spared | Ended::Left) => {
                return Some(Next::Start(step));
            }
            _ => worst == Ended::Left,
        };
        self.end(step, Ended::Done);
        Some(Next::Skip { step, because, left })
    }

    pub fn end(&mut self, step: StepId, ended: Ended) {
        // A step that ran in spite of a failure does not hide it from what comes after.
        let inherited = self.worst[step.0];
        let (ended, origin) = if ended > inherited.0 { (ended, Some(step)) } else { inherited };
        let item = origin.and_then(|origin| self.plan.step(origin).item.as_ref());
        for &next in &self.successors[step.0] {
            // Sparing is a success only for its own item. Anything else still wanted that step done.
            let successor = self.plan.step(next);
            let shares = successor.is_hidden()
                || successor.is_forecast()
                || (item.is_some() && successor.item.as_ref() == item);
            let seen = if ended == Ended::Spared && !shares { Ended::Left } else { ended };
            if seen > self.worst[next.0].0 {
                self.worst[next.0] = (seen, origin);
            }
            self.waiting_for[next.0] -= 1;
            if self.waiting_for[next.0] == 0 {
                self.ready.push_back(next);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::plan::{Subject, Verb, Work};
    use crate::run::Step;

    fn step() -> Step {
        Step::doing(Verb::DELETE, Subject::default(), String::new(), Work::Spare("never performed"))
    }

    fn after_ending(plan: &Plan, ended: Ended) -> Vec<Next> {
        let mut schedule = Schedule::new(plan);
        assert_eq!(schedule.next(), Some(Next::Start(StepId(0))));
        assert_eq!(schedule.next(), None);
        schedule.end(StepId(0), ended);
        std::iter::from_fn(|| schedule.next()).collect()
    }

    #[test]
    fn sparing_is_success_within_an_item_and_not_beyond() {
        let mut plan = Plan::default();
        let first = plan.add(step().item("job"));
        let same = plan.add(step().item("job").after([first]));
        let other = plan.add(step().after([same]));
        let skip = |step, left| Next::Skip { step, because: Some(first), left };
        assert_eq!(after_ending(&plan, Ended::Spared), [skip(same, false), skip(other, true)]);
    }

    #[test]
    fn clean_up_steps_run_when_they_should() {
        let mut plan = Plan::default();
        let first = plan.add(step());
        let always = plan.add(step().after([first]).start(Start::Always));
        let rescue = plan.add(step().after([first]).start(Start::OnFailure));
        assert_eq!(after_ending(&plan, Ended::Left), [Next::Start(always), Next::Start(rescue)]);
        let needless = Next::Skip { step: rescue, because: None, left: false };
        assert_eq!(after_ending(&plan, Ended::Done), [Next::Start(always), needless]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_step_starts_exactly_when_all_before_it_are_done(
            shape in prop::collection::vec((prop::collection::vec(0..40usize, 0..3), prop::bool::weighted(0.15)), 1..40),
            seed: u64,
        ) {
            let mut plan = Plan::default();
            for (index, (firsts, _)) in shape.iter().enumerate() {
                plan.add(step().after(firsts.iter().filter(|_| index > 0).map(|first| StepId(first % index))));
            }
            let (mut schedule, mut random) = (Schedule::new(&plan), fastrand::Rng::with_seed(seed));
            let (mut running, mut done, mut handled) = (Vec::new(), Vec::new(), 0);
            loop {
                while let Some(next) = schedule.next() {
                    let (Next::Start(id) | Next::Skip { step: id, .. }) = next;
                    let unblocked = plan.step(id).after.iter().all(|first| done.contains(first));
                    prop_assert_eq!(next == Next::Start(id), unblocked);
                    if unblocked {
                        running.push(id);
                    }
                    handled += 1;
                }
                let Some(index) = random.choice(0..running.len()) else { break };
                let id = running.swap_remove(index);
                let fails = shape[id.0].1;
                if !fails {
                    done.push(id);
                }
                schedule.end(id, if fails { Ended::Left } else { Ended::Done });
            }
            prop_assert_eq!(handled, shape.len());
        }
    }
}
