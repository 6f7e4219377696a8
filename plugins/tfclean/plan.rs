//! From a snapshot and the user's selection to a plan.

use std::collections::HashSet;

use anyhow::Result;
use itertools::Itertools;
use jiff::Timestamp;
use teardown::error::Notice;
use teardown::plan::{Plan, Verb};
use teardown::text;

use crate::args::{Args, Selection};
use crate::classic::{self, ClassicCluster};
use crate::jobs::{self, Family, Orphans, Remains};
use crate::list;
use crate::planner::Planner;
use crate::snapshot::{Snapshot, Tree};
use crate::target::Named;

/// The training workloads in a snapshot that pass `-l` and `--prefix`.
pub struct Found<'a> {
    pub families: Vec<Family<'a>>,
    pub orphans: Vec<Orphans<'a>>,
    pub classic: classic::Found<'a>,
}

impl<'a> Found<'a> {
    pub fn new(tree: &'a Tree<'a>, selection: &'a Selection) -> Self {
        let (families, orphans) = match selection.prefix {
            Some(_) => Default::default(),
            None => (jobs::families(tree, selection), jobs::orphans(tree, selection)),
        };
        Self { families, orphans, classic: classic::find(tree, selection) }
    }

    fn check_targets(
        &self,
        remains: &[Remains],
        selection: &Selection,
        snapshot: &Snapshot,
    ) -> Result<()> {
        if !selection.is_by_name() {
            return Ok(());
        }
        let clusters = self.classic.clusters.iter().map(ClassicCluster::aliases);
        let workloads = self.families.iter().map(Family::aliases).chain(clusters).collect_vec();
        let orphans = self.orphans.iter().flat_map(Orphans::aliases);
        let leftovers = orphans.chain(remains.iter().flat_map(Remains::aliases)).collect_vec();
        selection.check_targets(&workloads, &leftovers, snapshot)
    }
}

pub fn plan(snapshot: &Snapshot, args: &Args, now: Timestamp) -> Result<Plan> {
    let (tree, selection) = (Tree::new(snapshot), &args.selection);
    let (mut found, remains) = (Found::new(&tree, selection), jobs::remains(&tree, args, now));
    let going: HashSet<_> = remains.iter().map(|remains| remains.root.uid()).collect();
    found.families.retain(|family| !going.contains(family.top.object.uid()));
    found.check_targets(&remains, selection, snapshot)?;

    let mut planner = Planner::new(&tree, args, now)?;
    planner.plan.sweep = planner.is_sweep() && !selection.is_by_name();
    planner.plan.warnings.clone_from(&snapshot.warnings);
    for family in found.families.iter().filter(|family| selection.picks(*family)) {
        jobs::plan(&mut planner, family);
    }
    for orphans in found.orphans.iter().filter(|orphans| selection.picks(*orphans)) {
        orphans.plan(&mut planner);
    }
    for remains in remains.iter().filter(|remains| selection.picks(*remains)) {
        remains.plan(&mut planner);
    }
    classic::plan::add(&mut planner, found.classic);

    let touched = list::most_wasteful_first(std::mem::take(&mut planner.touched));
    let mut plan = planner.finish();
    plan.when_empty = Some(Notice::new(format!("Nothing to remove {}.", snapshot.place())));
    plan.targets = touched.iter().map(|entry| entry.name.clone()).collect();
    plan.overview.push(list::table(&touched, snapshot.is_everywhere(), now));
    plan.warnings.extend(jobs::metrics_warning(&plan));
    plan.blockers.extend(args.extent.max_deletions.and_then(|most| excess(&plan, most)));
    Ok(plan)
}

fn excess(plan: &Plan, most: usize) -> Option<Notice> {
    let steps = plan.steps();
    let size = steps.filter(|it| it.verb == Verb::DELETE || !it.action.takes().is_empty()).count();
    (size > most).then(|| {
        let size = text::count(size, "deletion");
        Notice::new(format!("the plan has {size}, and --max-deletions allows {most}"))
            .hint("review it, then narrow the selection or raise --max-deletions")
    })
}
