//! Whether each name that the user gave means exactly one thing.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use teardown::error::Notice;
use teardown::kubectl::Kubectl;
use teardown::text;

use crate::model::kinds::KINDS;
use crate::model::target::{Alias, Target, typed};
use crate::model::{Selection, TrainingInventory};

/// Fails on a target that matches nothing, or workloads of several kinds.
/// `leftovers` share their names with jobs by nature.
pub fn check(
    selection: &Selection,
    workloads: &[Vec<Alias>],
    leftovers: &[Alias],
    inventory: &TrainingInventory,
) -> Result<()> {
    let meanings = workloads.iter().flat_map(|all| all.iter().map(|alias| (*alias, Some(all[0]))));
    let meanings = meanings.chain(leftovers.iter().map(|alias| (*alias, None)));
    let by_name = meanings.clone().into_group_map_by(|((_, name), _)| *name);
    for target in &selection.targets {
        let namesakes = by_name.get(&*target.name).into_iter().flatten();
        let picked = namesakes.filter(|(alias, _)| target.picks(*alias)).collect_vec();
        if picked.is_empty() {
            check_is_absent(target, inventory)?;
            let known = meanings.clone().map(|(alias, _)| alias);
            ensure!(selection.ignore_not_found, not_found(target, known, inventory));
        }
        let workloads = picked.iter().filter_map(|(_, workload)| *workload).unique();
        let choices = workloads.map(typed).collect_vec();
        if choices.len() > 1 {
            let notice = Notice::new(format!("more than one workload is named {target}"));
            return Err(notice.hint(format!("say which: {}", choices.join(" or "))).usage());
        }
    }
    Ok(())
}

/// Not finding it proves nothing if it may be of a kind that could not be listed.
fn check_is_absent(target: &Target, inventory: &TrainingInventory) -> Result<()> {
    let kinds = KINDS.iter().map(|kind| kind.name);
    let mut possible = kinds.filter(|kind| target.picks((kind, &target.name)));
    let Some(kind) = possible.find(|kind| inventory.is_unseen(kind)) else {
        return Ok(());
    };
    let message = format!("{target} was not found, but {kind}s could not be listed");
    let hint = match target.kind {
        Some(_) => format!("to see why: {}", list(inventory)),
        None => "if it is of another kind, say which: KIND/NAME".into(),
    };
    bail!(Notice::new(message).hint(hint))
}

fn not_found<'a>(
    target: &Target,
    known: impl Iterator<Item = Alias<'a>>,
    inventory: &TrainingInventory,
) -> Notice {
    let known = known.collect_vec();
    let hint = if let Some(alias) = known.iter().find(|(_, name)| *name == target.name) {
        format!("did you mean {}?", typed(*alias))
    } else if target.name.parse::<u64>().is_ok() {
        // TensorFlow's delete_tf_cluster.sh took its number of polling steps here.
        format!("to limit the wait, pass --timeout {}s", target.name)
    } else if let Some(nearest) = text::nearest(&target.name, known.iter().map(|alias| alias.1)) {
        format!("did you mean {nearest}?")
    } else {
        format!("--ignore-not-found goes on without it; to see the names: {}", list(inventory))
    };
    Notice::new(format!("nothing is named {:?} {}", target.to_string(), inventory.place()))
        .hint(hint)
}

fn list(inventory: &TrainingInventory) -> Kubectl {
    let list = Kubectl::new(["tfclean", "list"]);
    if inventory.is_everywhere() {
        list.args(["-A"])
    } else {
        list.in_namespace(inventory.namespace.as_deref())
    }
}
