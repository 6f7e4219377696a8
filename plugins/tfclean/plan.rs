//! From a snapshot and the user's selection to a plan.

use anyhow::{Result, bail};
use itertools::Itertools;
use jiff::Timestamp;
use teardown::error::Notice;
use teardown::plan::Plan;
use teardown::text;

use crate::args::Selection;
use crate::classic;
use crate::list::{self, Entry};
use crate::survey::Snapshot;

pub fn plan(snapshot: &Snapshot, selection: &Selection, now: Timestamp) -> Result<Plan> {
    let found = classic::find(snapshot, selection);
    let known = found.clusters.iter().map(|cluster| cluster.name.as_str()).collect_vec();
    if let Some(name) = selection
        .names
        .iter()
        .find(|name| !selection.ignore_not_found && !known.contains(&name.as_str()))
    {
        bail!(not_found(name, &known, snapshot));
    }

    let mut plan = Plan::default();
    plan.sweep = snapshot.namespace.is_none() && selection.names.is_empty();
    plan.warnings.clone_from(&snapshot.warnings);
    plan.when_empty = Some(Notice::new(format!("Nothing to remove {}.", snapshot.place())));
    let going = classic::plan::add(&mut plan, &found.clusters, snapshot, selection);
    plan.targets = going.iter().map(|cluster| cluster.name.clone()).collect();
    plan.overview.push(list::table(&going.into_iter().map(Entry::from).collect_vec(), true, now));
    if selection.names.is_empty() {
        found.bystanders.into_iter().for_each(|(object, reason)| plan.keep(object, reason));
    }
    Ok(plan)
}

fn not_found(name: &str, known: &[&str], snapshot: &Snapshot) -> Notice {
    // TensorFlow's delete_tf_cluster.sh took its number of polling steps here.
    let hint = if name.parse::<u64>().is_ok() {
        format!("to limit the wait, pass --timeout {name}s")
    } else if let Some(nearest) = text::nearest(name, known.iter().copied()) {
        format!("did you mean {nearest}?")
    } else {
        "kubectl tfclean list shows the names; --ignore-not-found goes on without this one".into()
    };
    Notice::new(format!("nothing is named {name:?} {}", snapshot.place())).hint(hint)
}
