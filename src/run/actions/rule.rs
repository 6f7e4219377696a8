//! Rule steps: for work that cannot be listed in advance, such as evictions paced by a budget.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use async_trait::async_trait;
use futures::future::try_join_all;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::cluster::Right;
use crate::cluster::{Change, Informer, Query, changes_in};
use crate::error::Notice;
use crate::plan::Effect;
use crate::run::{Action, Context, Outcome, Step};

/// How often a waiting rule is asked again with no event, and asked to explain itself.
const TICK: Duration = Duration::from_millis(500);

/// A state machine with no I/O: watched state, our own writes and the time go in, steps come out.
pub trait Rule: Send + 'static {
    /// Says which of its steps has ended.
    type Ticket: Send;

    fn watches(&self) -> Vec<Query>;

    /// What its steps may need, beyond those that the plan forecasts.
    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }

    /// Called for everything in the informers before the first decision, then for each change.
    fn observe(&mut self, change: &Change) -> Result<()>;

    /// A step that failed or was deferred leaves the run incomplete, unless it is issued again and done.
    fn ended(&mut self, ticket: Self::Ticket, result: Result<Outcome>);

    /// An error fails the rule once its running steps have ended.
    fn decide(&mut self, now: Timestamp) -> Result<Decision<Self::Ticket>>;

    /// What it waits for, and the way out.
    fn stalls(&self, now: Timestamp) -> Vec<Notice>;

    /// Lines for the live progress.
    fn status(&self) -> Vec<String> {
        Vec::new()
    }
}

pub struct Decision<Ticket> {
    pub steps: Vec<(Ticket, Step)>,
    /// It takes effect once all of its steps have ended.
    pub done: bool,
    /// Something moved besides its own steps, or the user chose to wait: the run is not idle.
    pub progressed: bool,
    pub warnings: Vec<Notice>,
}

impl<Ticket> Default for Decision<Ticket> {
    fn default() -> Self {
        Self { steps: Vec::new(), done: false, progressed: false, warnings: Vec::new() }
    }
}

/// The action that drives a rule.
pub struct RunRule<R> {
    watches: Vec<Query>,
    rights: Vec<Right>,
    rule: Mutex<Option<R>>,
}

impl<R: Rule> RunRule<R> {
    pub fn new(rule: R) -> Self {
        Self { watches: rule.watches(), rights: rule.rights(), rule: Some(rule).into() }
    }
}

#[async_trait]
impl<R: Rule> Action for RunRule<R> {
    fn effect(&self) -> Effect {
        Effect::Issues
    }

    fn rights(&self) -> Vec<Right> {
        self.rights.clone()
    }

    fn watches(&self) -> Vec<Query> {
        self.watches.clone()
    }

    async fn perform(&self, context: &Context) -> Result<Outcome> {
        let mut rule = self.rule.lock().take().context("a rule runs only once")?;
        let informers =
            try_join_all(self.watches.iter().map(|query| context.informer(query))).await?;
        let mut changes = changes_in(&informers);
        let issue = async |(ticket, step)| (ticket, context.issue(step).await);
        let mut running = FuturesUnordered::new();
        let (mut explained, mut rested, mut rests) =
            (Instant::now(), Instant::now(), Rests::default());
        let result: Result<Outcome> = async {
            loop {
                while let Ok(change) = changes.try_recv() {
                    rule.observe(&change)?;
                }
                while let Some(Some((ticket, result))) = running.next().now_or_never() {
                    rule.ended(ticket, result);
                }
                let now = Instant::now();
                let pause = if now < rested { rested - now } else { TICK };
                // A decision on a stale view could repeat a write or miss a newcomer.
                if now >= rested && informers.iter().all(|informer| informer.trouble().is_none()) {
                    let decision = rule.decide(Timestamp::now())?;
                    rested = Instant::now() + rests.after(now.elapsed());
                    running.extend(decision.steps.into_iter().map(issue));
                    decision.warnings.into_iter().for_each(|warning| context.warn(warning));
                    if decision.progressed {
                        context.progressed();
                    }
                    if decision.done && running.is_empty() {
                        return Ok(Outcome::Done);
                    }
                }
                if explained.elapsed() >= TICK {
                    explained = Instant::now();
                    explain(context, &rule, &informers);
                }
                tokio::select! {
                    biased;
                    ticked = context.wait(sleep(pause)) => ticked?,
                    Some(change) = changes.recv() => rule.observe(&change)?,
                    Some((ticket, result)) = running.next() => rule.ended(ticket, result),
                }
            }
        }
        .await;
        while let Some((ticket, result)) = running.next().await {
            rule.ended(ticket, result);
        }
        if result.is_err() {
            explain(context, &rule, &informers);
        }
        result
    }
}

/// A decision costs more the larger the work is, and so do the events that ask for one. Letting them
/// gather keeps deciding to a twentieth of a core.
#[derive(Default)]
struct Rests {
    last_decision: Duration,
}

impl Rests {
    fn after(&mut self, decision: Duration) -> Duration {
        // One slow decision may only mean that the process lost its core for a moment.
        let cost = decision.min(std::mem::replace(&mut self.last_decision, decision));
        (cost * 19).min(TICK)
    }
}

fn explain(context: &Context, rule: &impl Rule, informers: &[Arc<Informer>]) {
    let troubles: Vec<_> = informers.iter().filter_map(|informer| informer.trouble()).collect();
    context.stalled(if troubles.is_empty() { rule.stalls(Timestamp::now()) } else { troubles });
    context.status(rule.status());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_decisions_that_stay_slow_earn_a_rest() {
        let mut rests = Rests::default();
        let after = |millis| rests.after(Duration::from_millis(millis)).as_millis();
        assert_eq!([0, 10, 0, 10, 10, 100, 100].map(after), [0, 0, 0, 0, 190, 190, 500]);
    }
}
