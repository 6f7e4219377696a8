//! One file for each command: survey, plan, hand over.

pub mod check;
pub mod delete;
pub mod describe;
pub mod drain;
pub mod list;
pub mod remove_node;
pub mod roll;
pub mod scale;

use std::cell::OnceCell;

use anyhow::Result;
use teardown::Plan;
use teardown::cli::ChangeFlags;

use crate::model::{Group, GroupId, NodeInventory, Purpose};
use crate::plan::select::Selection;

/// What `delete`, `scale` and `roll` are told.
pub struct Command<Options> {
    pub selection: Selection,
    pub options: Options,
    pub change: ChangeFlags,
}

/// Starts a plan for the selected groups. A command plans again after the question, so `shown`
/// remembers the groups of its first plan.
fn start_plan<'a>(
    inventory: &'a NodeInventory,
    selection: &Selection,
    purpose: Purpose,
    shown: &OnceCell<Vec<GroupId>>,
) -> Result<(Plan, Vec<&'a Group>)> {
    let mut plan = crate::plan::start(inventory);
    let selected = selection.select(&mut plan, &inventory.groups, purpose, shown.get())?;
    shown.get_or_init(|| selected.iter().map(|group| group.id.clone()).collect());
    Ok((plan, selected))
}
