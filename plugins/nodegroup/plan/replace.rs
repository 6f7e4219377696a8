//! Plans the replacement of machines, for `roll` and `remove-node --replace`.
//!
//! ```text
//! journal → for each batch: launch, drain, check, terminate, remove Nodes → restore the limits → forget
//! ```

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use teardown::error::Notice;
use teardown::plan::{Start, StepId, Table, Verb};
use teardown::{Plan, Step, text};

use super::assessment::Assessment;
use super::{drain, guards, issuing, launches, machines, victims};
use crate::actions::roll::{Batches, Launch, Readiness, Roll, RollJournal, Task};
use crate::actions::{AwaitReady, MachineChange, MachinesToDelete, Terminated, remove_nodes};
use crate::model::scheduler::Scheduler;
use crate::model::{
    Backing, Drain, DrainOptions, Group, Headroom, Intent, Member, Node, NodeInventory, Pod,
    Record, RecordedCommand, Resize, Review, Reviewers, RollRecord, Scope, journal,
};

/// cluster-autoscaler's own limit for a new node.
const BOOT_WAIT: Duration = Duration::from_secs(15 * 60);

pub struct Replacement<'a> {
    pub group: &'a Group,
    pub backing: &'a Backing,
    /// In the order of their turns. None is leaving.
    pub old: Vec<Member>,
    /// See [`RollRecord::command`].
    pub command: String,
    pub batches: Batches,
    /// The ways that will do, the best first.
    pub orders: &'a [Order],
    /// Whether to wait for nodes that are launched afterwards.
    pub wait: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    LaunchFirst,
    DrainFirst,
}

/// One group after another, with the nodes of all cordoned from the first drain on.
pub fn add(
    plan: &mut Plan,
    inventory: &NodeInventory,
    reviewers: &Reviewers,
    replacements: &[Replacement],
    options: &DrainOptions,
) -> Result<()> {
    // A cordon that was there before the roll is not the roll's to lift.
    let waiting = replacements.iter().flat_map(|it| {
        let is_ours = |node: &&Arc<Node>| !node.cordoned || it.group.record_of_roll().is_some();
        it.nodes(&it.old).into_iter().filter(is_ours).map(|node| node.machine().to_owned())
    });
    let waiting: BTreeSet<_> = waiting.collect();
    let mut last = None;
    for replacement in
        replacements.iter().filter(|it| !it.old.is_empty() || it.group.record.is_some())
    {
        last = Some(replacement.add(plan, inventory, reviewers, options, waiting.clone(), last)?);
    }
    plan.warnings = plan.warnings.drain(..).unique().collect();
    machines::block(plan, []);
    Ok(())
}

impl<'a> Replacement<'a> {
    fn add(
        &self,
        plan: &mut Plan,
        inventory: &NodeInventory,
        reviewers: &Reviewers,
        options: &DrainOptions,
        waiting: BTreeSet<String>,
        after: Option<StepId>,
    ) -> Result<StepId> {
        let Self { group, backing, old, .. } = self;
        plan.irreversible |= !old.is_empty();
        plan.blockers.extend(machines::unfinished(group, Some(&self.command)));
        let (order, review) = self.order(plan, reviewers)?;
        let launch = self.launch(order, inventory, options);
        let roll = Arc::new(Roll {
            old: old.clone(),
            batches: self.batches,
            waiting,
            ..roll(group, backing, self.record(), launch, options)
        });

        let mut last = plan.add(roll.journal.step().after(after));
        let pauses =
            backing.state.headroom == Headroom::PausedAutoscaler && order == Order::LaunchFirst;
        let prepare = match pauses {
            true => launches::stop(plan, group, reviewers, Some("until the roll ends"))?,
            false => launches::resume_for_sizing(plan, group, backing, reviewers)?,
        };
        last = prepare.map_or(last, |step| plan.add(step.after([last])));

        let mut forecast = self.forecast_growth(&roll, order);
        forecast.extend(self.forecast_drains(plan, inventory, order, options));
        forecast.extend(self.forecast_end(plan, &roll, inventory, review));
        let reason = format!("{}, each batch judged afresh", text::count(old.len(), "machine"));
        let step = Step::new(
            Verb("roll", "rolled"),
            group.id.subject(),
            reason,
            Task::Replace(roll.clone()),
        );
        let rolled = issuing(plan, step.after([last]), forecast);

        let scope = Scope::Machines(old.iter().map(|member| member.id.clone()).collect());
        let put_back = drain::clean_up(plan, &scope, rolled);
        let reason = "after a failure, that the nodes which were waiting take pods again";
        let reopen = Step::new(Verb::CHECK, group.id.subject(), reason, Task::CleanUp(roll));
        plan.add(reopen.after([put_back]).start(Start::OnFailure));
        let note = Notice::new(format!(
            "The roll of {} is unfinished, and can be backed out.",
            group.id.name
        ));
        plan.when_left = Some(note.hint(group.id.undo_command()));
        Ok(plan.add(journal::of(&group.id).remove().after([rolled])))
    }

    fn nodes(&self, members: &[Member]) -> Vec<&'a Arc<Node>> {
        members.iter().filter_map(|member| self.group.node_of(&member.id)).collect()
    }

    fn record(&self) -> RollRecord {
        let old = self.old.iter().map(|member| member.id.clone()).collect();
        let new = RollRecord { command: self.command.clone(), old, max: None, surge: None };
        self.group.record_of_roll().cloned().unwrap_or(new)
    }

    /// The first way that the provider allows, or else the best with its blockers.
    fn order(&self, plan: &mut Plan, reviewers: &Reviewers) -> Result<(Order, Review)> {
        let orders = match (self.backing.state.size, self.record().surge) {
            (None, _) => &[Order::DrainFirst],
            (_, Some(_)) => &[Order::LaunchFirst],
            _ => self.orders,
        };
        let reviews = orders.iter().map(|&order| {
            let intent = match order {
                Order::LaunchFirst => Intent::Surge { members: &self.old },
                Order::DrainFirst => Intent::Terminate { members: &self.old, shrink: false },
            };
            anyhow::Ok((order, reviewers.review(self.group, intent)?))
        });
        let mut reviews: Vec<_> = reviews.try_collect()?;
        let allowed =
            reviews.iter().position(|(_, review)| review.blockers.is_empty()).unwrap_or(0);
        if let [(Order::LaunchFirst, refused), ..] = &reviews[..allowed] {
            let why = format!(
                "the replacements are launched only after the drain: {}",
                refused.blockers[0]
            );
            plan.warnings.push(Notice::new(why));
        }
        Ok(reviews.swap_remove(allowed))
    }

    fn launch(&self, order: Order, inventory: &NodeInventory, options: &DrainOptions) -> Launch {
        let Self { group, backing, .. } = self;
        let NodeInventory { index, surroundings, read_at, .. } = inventory;
        if order == Order::DrainFirst {
            let wait = backing.state.size.filter(|_| self.wait).map(|size| {
                let mut wait = AwaitReady::new(group, backing, size.target, *read_at);
                wait.follows_size = true;
                wait.step(group).into()
            });
            return Launch::After(wait);
        }
        let is_zonal = |pod: &Arc<Pod>| {
            let mut volumes =
                pod.claims.iter().filter_map(|it| surroundings.volumes.of_claim(pod, it));
            volumes.any(|volume| volume.affinity.is_some())
        };
        let nodes = self.nodes(&self.old);
        let zonal = nodes.iter().filter(|node| index.pods_on(node).any(is_zonal));
        Launch::First {
            zonal: zonal.map(|node| node.machine().to_owned()).collect(),
            readiness: Readiness::new(&nodes, index, options.give_up_after.unwrap_or(BOOT_WAIT)),
        }
    }

    fn forecast_growth(&self, roll: &Roll, order: Order) -> Vec<Step> {
        let grows = order == Order::LaunchFirst && !self.old.is_empty();
        Vec::from_iter(
            grows.then(|| roll.change(MachineChange::Surge(Vec::new(), Resize::default()))),
        )
    }

    /// Judges each batch beside nodes like its own, so that every blocker is found before the first launch.
    fn forecast_drains(
        &self,
        plan: &mut Plan,
        inventory: &NodeInventory,
        order: Order,
        options: &DrainOptions,
    ) -> Vec<Step> {
        let (mut steps, mut rows, mut old) = (Vec::new(), Vec::new(), self.old.iter().cloned());
        let batches = self.batches.sizes().map(|size| old.by_ref().take(size).collect_vec());
        for (number, batch) in batches.take_while(|batch| !batch.is_empty()).enumerate() {
            let nodes = self.nodes(&batch);
            let launched = nodes.iter().filter(|_| order == Order::LaunchFirst);
            let successors = launched.map(|node| (node.successor(), node)).collect_vec();
            let mut scheduler = Scheduler::new(&inventory.index, &inventory.surroundings);
            successors.iter().for_each(|(successor, node)| scheduler.expect(successor, node));
            let scope = Scope::Machines(batch.iter().map(|member| member.id.clone()).collect());
            let drain = Drain::new(inventory, scope, removing(options));
            let assessment = Assessment::of_nodes(inventory, &scheduler, drain, nodes.clone());
            guards::check(&assessment, plan);
            drain::keep(plan, &assessment);
            steps.push(drain::step(&assessment));
            steps.extend(drain::forecast(&assessment));

            let name = |member: &Member| {
                self.group.node_of(&member.id).map_or(member.id.clone(), |node| node.name().into())
            };
            let zones = batch.iter().filter_map(|member| victims::zone(self.group, member));
            rows.push([
                self.group.id.name.clone(),
                (number + 1).to_string(),
                text::some_of(batch.iter().map(name)),
                zones.sorted().dedup().join(","),
                assessment.moving().count().to_string(),
            ]);
        }
        plan.overview.push(Table::new(&["GROUP", "BATCH", "NODES", "ZONES", "PODS"]).rows(rows));
        steps
    }

    fn forecast_end(
        &self,
        plan: &mut Plan,
        roll: &Roll,
        inventory: &NodeInventory,
        review: Review,
    ) -> Vec<Step> {
        let Self { group, backing, old, .. } = self;
        let mut steps = Vec::new();
        if !old.is_empty() {
            let terminate = MachineChange::Terminate(roll.termination(HashSet::new()));
            steps.push(machines::step(
                plan,
                backing,
                terminate,
                "by each batch, once that is drained",
                review,
            ));
        }
        steps.extend(
            old.iter().map(|member| Terminated::step(&member.id, group.node_of(&member.id))),
        );
        let mut going = machines::departed(group, backing);
        going.extend(old.iter().map(|member| (member.id.clone(), None)));
        steps.extend(remove_nodes::steps(&inventory.index, &MachinesToDelete::new(going.into())));
        if let Launch::After(Some(wait)) = &roll.launch {
            steps.push(Step::clone(wait));
        }
        steps
    }
}

fn removing(options: &DrainOptions) -> DrainOptions {
    DrainOptions { removes_machines: true, ..options.clone() }
}

/// One with no machine left to replace.
fn roll(
    group: &Group,
    backing: &Backing,
    record: RollRecord,
    launch: Launch,
    options: &DrainOptions,
) -> Roll {
    // Those of our own that are still there were drained, and go first. Another command's stay.
    let machines = match (&group.record, group.record_of_roll()) {
        (Some(earlier), Some(_)) => earlier.machines.clone(),
        _ => machines::departed(group, backing),
    };
    let journal =
        RollJournal::new(Record { machines, ..backing.record(RecordedCommand::Roll) }, record);
    let options = removing(options);
    Roll {
        backing: backing.clone(),
        old: Vec::new(),
        batches: Batches { first: 1, later: 1 },
        launch,
        waiting: BTreeSet::new(),
        judge: Box::new(move |inventory, scope| drain::judge(inventory, scope, options.clone())),
        journal,
        phase: Default::default(),
        seen_off: Default::default(),
    }
}

/// Removes the extra machines of an unfinished roll, and restores the limits. None where the provider objects.
pub fn back_out(
    plan: &mut Plan,
    group: &Group,
    backing: &Backing,
    record: &RollRecord,
    reviewers: &Reviewers,
    options: &DrainOptions,
    after: StepId,
) -> Result<Option<StepId>> {
    let (state, surge) = (&backing.state, record.surge.as_ref());
    let newcomers = surge.iter().flat_map(|surge| surge.newcomers(state)).cloned().collect();
    let spares = surge.map(|surge| surge.spares(state, newcomers)).unwrap_or_default();
    let launch = Launch::First {
        readiness: Readiness::new(&[], &Default::default(), Duration::ZERO),
        zonal: HashSet::new(),
    };
    let roll = Arc::new(roll(group, backing, record.clone(), launch, options));
    let mut forecast = Vec::new();
    if !spares.is_empty() {
        let review =
            reviewers.review(group, Intent::Terminate { members: &spares, shrink: true })?;
        if let Some(blocker) = review.blockers.first() {
            let message = format!("the extra machines of the roll stay: {blocker}");
            plan.shortfall = Some(Notice { message, ..blocker.clone() });
            return Ok(None);
        }
        plan.irreversible = true;
        let what =
            format!("by the {} that the roll has launched", text::count(spares.len(), "machine"));
        let terminate = MachineChange::Terminate(roll.termination(HashSet::new()));
        forecast.push(machines::step(plan, backing, terminate, &what, review));
        forecast.extend(spares.iter().map(|it| Terminated::step(&it.id, group.node_of(&it.id))));
    }
    let recorded = plan.add(roll.journal.step().after([after]));
    let reason = "to the size and limits that its roll found, draining the extra machines";
    let step =
        Step::new(Verb("revert", "reverted"), group.id.subject(), reason, Task::BackOut(roll));
    Ok(Some(issuing(plan, step.after([recorded]), forecast)))
}
