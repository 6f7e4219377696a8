//! What decides whether an object goes. Each guard reads the draft and returns verdicts.

mod breakage;
mod crds;
mod data;
mod finalizers;
mod flags;
mod gitops;
mod helm;
mod hosts;
mod namespaces;
mod owners;
mod purge;
mod runtime;
mod sharing;

use super::draft::{Draft, Guard};
use super::verdict::Verdicts;

/// In any order.
pub const ALL: &[Guard] = &[
    breakage::addresses,
    breakage::conversions,
    breakage::finalizers,
    breakage::injected,
    breakage::subscriptions,
    breakage::users,
    crds::going,
    crds::kept,
    data::keys,
    data::mounted_claims,
    data::operated_claims,
    data::served_volumes,
    data::stateful_claims,
    finalizers::with_controller,
    finalizers::without_controller,
    flags::custom_resources,
    flags::targets,
    gitops::managed,
    helm::hooks,
    helm::namespace,
    hosts::cleanup,
    hosts::network,
    hosts::traces,
    namespaces::bindings,
    namespaces::going,
    owners::dependents,
    owners::of_matches,
    owners::of_what_stays,
    owners::uncollected,
    purge::by_products,
    purge::policies,
    purge::subcharts,
    runtime::leases,
    runtime::orphaned_pods,
    runtime::webhooks,
    sharing::definitions,
    sharing::roles,
];
