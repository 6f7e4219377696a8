//! From an inventory and the user's options to a plan. Nothing here does I/O.

mod classic;
pub mod entry;
mod jobs;
pub mod katib;
mod planner;
mod targets;

use std::collections::HashSet;

use anyhow::Result;
use itertools::Itertools;
use jiff::Timestamp;
use teardown::error::Notice;
use teardown::plan::Verb;
use teardown::{Plan, text};

use self::classic::ClassicCluster;
use self::entry::Entry;
use self::jobs::{Family, Orphans, Remains};
use self::planner::Planner;
use crate::model::target::Named;
use crate::model::{Options, Selection, TrainingInventory};

/// The training workloads in an inventory that pass `-l` and `--prefix`.
pub struct Found<'a> {
    families: Vec<Family<'a>>,
    orphans: Vec<Orphans<'a>>,
    classic: classic::Classics<'a>,
}

impl<'a> Found<'a> {
    pub fn new(inventory: &'a TrainingInventory, selection: &'a Selection) -> Self {
        let (families, orphans) = match selection.prefix {
            Some(_) => Default::default(),
            None => (jobs::families(inventory, selection), jobs::orphans(inventory, selection)),
        };
        Self { families, orphans, classic: classic::find(inventory, selection) }
    }

    pub fn entries(&self, now: Timestamp) -> Vec<Entry> {
        let jobs = self.families.iter().map(|family| family.entry(now));
        let orphans = self.orphans.iter().map(Orphans::entry);
        let clusters = self.classic.clusters.iter().map(ClassicCluster::entry);
        entry::most_wasteful_first(jobs.chain(orphans).chain(clusters))
    }

    fn check_targets(
        &self,
        remains: &[Remains],
        selection: &Selection,
        inventory: &TrainingInventory,
    ) -> Result<()> {
        if !selection.is_by_name() {
            return Ok(());
        }
        let clusters = self.classic.clusters.iter().map(ClassicCluster::aliases);
        let workloads = self.families.iter().map(Family::aliases).chain(clusters).collect_vec();
        let orphans = self.orphans.iter().flat_map(Orphans::aliases);
        let leftovers = orphans.chain(remains.iter().flat_map(Remains::aliases)).collect_vec();
        targets::check(selection, &workloads, &leftovers, inventory)
    }
}

pub fn plan(inventory: &TrainingInventory, options: &Options, now: Timestamp) -> Result<Plan> {
    let selection = &options.selection;
    let (mut found, remains) =
        (Found::new(inventory, selection), jobs::remains(inventory, options, now));
    let going: HashSet<_> = remains.iter().map(|remains| remains.root.uid()).collect();
    found.families.retain(|family| !going.contains(family.top.object.uid()));
    found.check_targets(&remains, selection, inventory)?;

    let mut planner = Planner::new(inventory, options, now);
    planner.plan.sweep = planner.is_sweep() && !selection.is_by_name();
    planner.plan.warnings = inventory.warnings();
    if !selection.is_by_name() {
        planner.plan.shortfall = inventory.shortfall();
    }
    for family in found.families.iter().filter(|family| selection.picks(*family)) {
        jobs::plan(&mut planner, family);
    }
    for orphans in found.orphans.iter().filter(|orphans| selection.picks(*orphans)) {
        orphans.plan(&mut planner);
    }
    for remains in remains.iter().filter(|remains| selection.picks(*remains)) {
        remains.plan(&mut planner);
    }
    classic::add_steps(&mut planner, found.classic);

    let touched = entry::most_wasteful_first(std::mem::take(&mut planner.touched));
    let mut plan = planner.finish();
    plan.identity = format!("{} {}", selection.identity(), inventory.place());
    plan.when_empty = Some(Notice::new(format!("Nothing to remove {}.", inventory.place())));
    plan.targets = touched.iter().map(|entry| entry.name.clone()).collect();
    plan.overview.push(entry::table(&touched, inventory.is_everywhere(), now));
    plan.warnings.extend(jobs::metrics_warning(&plan));
    plan.blockers.extend(options.max_deletions.and_then(|most| excess(&plan, most)));
    Ok(plan)
}

fn excess(plan: &Plan, most: usize) -> Option<Notice> {
    let steps = plan.steps();
    let size = steps.filter(|step| step.verb == Verb::DELETE || !step.takes().is_empty()).count();
    (size > most).then(|| {
        let size = text::count(size, "deletion");
        Notice::new(format!("the plan has {size}, and --max-deletions allows {most}"))
            .hint("review it, then narrow the selection or raise --max-deletions")
    })
}
