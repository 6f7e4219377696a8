//! What decides whether an object goes. Each guard reads the draft and returns verdicts.

mod breakage;
mod crds;
mod data;
mod finalizers;
mod gitops;
mod helm;
mod hosts;
mod namespaces;
mod owners;
mod runtime;

use super::draft::{Draft, Guard};
use super::verdict::Verdicts;

/// In any order.
pub const ALL: &[Guard] = &[
    breakage::conversions,
    breakage::finalizers,
    breakage::users,
    crds::going,
    crds::kept,
    data::mounted_claims,
    data::served_volumes,
    data::stateful_claims,
    finalizers::without_controller,
    gitops::managed,
    helm::hook_secrets,
    helm::hooks,
    helm::namespace,
    helm::subcharts,
    hosts::cleanup,
    hosts::network,
    namespaces::going,
    owners::dependents,
    owners::of_matches,
    owners::of_what_stays,
    owners::uncollected,
    runtime::leases,
    runtime::orphaned_pods,
    runtime::webhooks,
];
