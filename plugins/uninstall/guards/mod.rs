//! What stands between an add-on's removal and other people's things. One guard a file.

mod breakage;
pub mod cascade;
pub mod data;
pub mod definitions;
pub mod finalizers;
mod gitops;
mod hooks;
mod hosts;
pub mod namespaces;
mod subcharts;
mod system;

use anyhow::Result;
use teardown::object::{Object, marks};

use crate::planner::Draft;

/// Judge the settled plan, in any order. They add blockers and warnings.
pub const CHECKS: [fn(&mut Draft) -> Result<()>; 11] = [
    gitops::check,
    hosts::network,
    hosts::mounts,
    data::served_volumes,
    data::mounted_claims,
    hooks::check,
    subcharts::check,
    finalizers::check,
    breakage::finalizers,
    breakage::conversions,
    breakage::users,
];

/// Why `object` may not be deleted.
pub fn protection(draft: &Draft, object: &Object) -> Option<String> {
    [claim_on, system::protection, data::protection].iter().find_map(|guard| guard(draft, object))
}

/// Why not even its owner, its CRD or its namespace may take `object` along.
pub fn claim_on(draft: &Draft, object: &Object) -> Option<String> {
    let marked = marks::is_kept(&object.meta).then(|| format!("it is marked {}", marks::KEEP));
    marked.or_else(|| draft.snapshot.neighbours.claim_on(object))
}
