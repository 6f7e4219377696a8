//! Grows the group for one batch, and finds the old machines that the new ones can replace.

use std::collections::{HashMap, HashSet};

use anyhow::{Context as _, Result, bail};
use itertools::Itertools;
use parking_lot::Mutex;
use teardown::error::Notice;
use teardown::run::Context;
use teardown::text;
use tokio::time::Instant;

use super::readiness::{Daemon, Readiness};
use super::{Phase, Roll, nodes};
use crate::actions::MachineChange;
use crate::model::surge::{Pairing, Surge, pair};
use crate::model::{GroupState, Headroom, Member, PollStatus, Resize};
use crate::providers::poll;

impl Roll {
    /// Returns the machines that are to go. A surge that an earlier run began is finished first.
    pub(super) async fn launch_batch(
        &self,
        state: &GroupState,
        size: usize,
        readiness: &Readiness,
        zonal: &HashSet<String>,
        context: &Context,
    ) -> Result<Vec<Member>> {
        let earlier = self.journal.roll.lock().surge.clone();
        let mut surge =
            earlier.filter(|it| it.count(state) > 0).unwrap_or_else(|| Surge::new(state));
        surge.to = surge.from + surge.count(state);
        let terminated = self.journal.terminated.lock().clone();
        let begun = state.staying().filter(|member| terminated.contains_key(&member.id)).cloned();
        let begun = begun.take(surge.count(state)).collect_vec();
        if !begun.is_empty() {
            return Ok(begun);
        }
        let most = size.max(surge.count(state));
        let mut wanted = if surge.count(state) == 0 { size } else { 0 };
        loop {
            self.grow(&mut surge, wanted, context).await?;
            let (state, ready) = self.await_newcomers(&surge, readiness, context).await?;
            let (spares, left) = (surge.spares(&state, ready), self.left(&state));
            // A group that spreads comes to every zone within as many launches as it has zones.
            let insists = surge.to - surge.from < most + surge.zones().saturating_sub(1);
            let needs_zone = |old: &Member| state.spreads || zonal.contains(&old.id);
            let mut pairing = pair(&spares, &left, most, needs_zone);
            let is_in_vain = pairing.replaced.is_empty() && !spares.is_empty() && !left.is_empty();
            if is_in_vain && insists {
                wanted = 1;
                continue;
            } else if is_in_vain {
                pairing = pair(&spares, &left, most, |_| false);
            }
            let Pairing { replaced, misplaced } = pairing;
            return Ok([replaced, misplaced].concat());
        }
    }

    async fn grow(&self, surge: &mut Surge, count: usize, context: &Context) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        let state = self.backing.machines.current(context).await?;
        let size = state.size.context("it no longer has a size")?;
        let old = self.left(&state).into_iter().take(count).collect_vec();
        let target = size.target + old.len();
        surge.to += old.len();
        let is_in_the_way =
            |max: &usize| state.headroom == Headroom::RaisedMaximum && *max < target;
        let outgrown = size.max.filter(is_in_the_way);
        {
            let mut record = self.journal.roll.lock();
            (record.max, record.surge) = (record.max.or(outgrown), Some(surge.clone()));
        }
        self.journal.write(context).await?;
        let to = Resize { target: Some(target), min: None, max: outgrown.map(|_| target) };
        context.issue_all(vec![self.change(MachineChange::Surge(old, to))]).await
    }

    /// Returns the group as it then is, and the newcomers that are fit to take over.
    async fn await_newcomers(
        &self,
        surge: &Surge,
        readiness: &Readiness,
        context: &Context,
    ) -> Result<(GroupState, Vec<Member>)> {
        let (started, fit) = (Instant::now(), Mutex::default());
        let daemons = context.wait(Readiness::daemons(context.cluster())).await??;
        *self.phase.lock() = Phase::AwaitingNodes;
        poll(context, || async {
            let causes = self.look(surge, readiness, &daemons, &fit, context).await;
            // A read that fails says nothing against the new machines.
            if causes.is_err() && context.stop_cause().is_none() {
                *self.phase.lock() = Phase::Between;
            }
            let causes = causes?;
            if causes.is_empty() {
                return Ok(PollStatus::Done);
            }
            if started.elapsed() >= readiness.patience {
                let (waited, causes) =
                    (text::duration(readiness.patience), causes.iter().join("\n"));
                let why =
                    format!("the new machines did not become Ready within {waited}:\n{causes}");
                bail!(
                    Notice::new(why)
                        .hint("check the group's template; --give-up-after waits longer")
                );
            }
            Ok(PollStatus::Waiting(causes))
        })
        .await?;
        *self.phase.lock() = Phase::Between;
        let (state, fit) = (self.state(context).await?, fit.into_inner());
        let ready =
            surge.newcomers(&state).filter(|member| fit.contains(&member.id)).cloned().collect();
        Ok((state, ready))
    }

    /// What is still missing. Adds to the machines that are `fit`.
    async fn look(
        &self,
        surge: &Surge,
        readiness: &Readiness,
        daemons: &[Daemon],
        fit: &Mutex<HashSet<String>>,
        context: &Context,
    ) -> Result<Vec<Notice>> {
        let (state, index) =
            futures::try_join!(self.backing.machines.current(context), nodes(context))?;
        let by_machine: HashMap<_, _> =
            index.nodes.values().map(|node| (node.machine(), node)).collect();
        let (newcomers, mut flaws) = (surge.newcomers(&state).collect_vec(), Vec::new());
        for member in &newcomers {
            if fit.lock().contains(&member.id) {
                continue;
            }
            let Some(node) = by_machine.get(&*member.id) else {
                flaws.push(format!("machine {member} has no node yet"));
                continue;
            };
            match readiness.flaw(node, daemons, context.cluster()).await? {
                Some(flaw) => flaws.push(format!("{} {flaw}", node.object)),
                None => _ = fit.lock().insert(member.id.clone()),
            }
        }
        let (ready, expected) = (newcomers.len() - flaws.len(), surge.expected(&state));
        if ready >= expected {
            return Ok(Vec::new());
        }
        let summary = format!("{} has {ready} of {expected} new nodes ready", self.backing.id.name);
        let mut causes = [summary].into_iter().chain(flaws).map(Notice::new).collect_vec();
        if newcomers.iter().filter(|member| by_machine.contains_key(&*member.id)).count() < expected
        {
            causes.extend(self.backing.machines.launch_failure().await);
        }
        Ok(causes)
    }
}
