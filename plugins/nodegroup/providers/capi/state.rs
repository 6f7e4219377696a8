//! How a MachineDeployment or a MachinePool and its Machines read as a group.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use itertools::Itertools;
use serde::Deserialize;
use teardown::conditions::{Conditions, Truth};
use teardown::object::Object;
use teardown::object::status::Conditioned;

use crate::model::{GroupState, Launches, Member, Node, Size};
use crate::providers::objects::{FROZEN, noted};

pub const MIN: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size";
pub const MAX: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";
pub const DELETING: &str = "Deleting";
/// Such a Machine is the first to go when the replica count falls.
pub const DELETE_MARK: &str = "cluster.x-k8s.io/delete-machine";

#[derive(PartialEq, Eq)]
pub struct OwnerKind {
    pub name: &'static str,
    pub provider: &'static str,
    /// On its Machines, with the [`label_value`] of its name.
    pub label: &'static str,
}

pub const POOL: OwnerKind =
    OwnerKind { name: "MachinePool", provider: "capi-pool", label: "cluster.x-k8s.io/pool-name" };
const DEPLOYMENT: OwnerKind = OwnerKind {
    name: "MachineDeployment",
    provider: "capi",
    label: "cluster.x-k8s.io/deployment-name",
};
pub static KINDS: [OwnerKind; 2] = [DEPLOYMENT, POOL];

/// What we read of the spec of either kind, of a Machine or of a Cluster, in v1beta1 and v1beta2.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub cluster_name: String,
    pub replicas: Option<usize>,
    pub paused: bool,
    /// v1beta1 has the strategy here, and v1beta2 in `rollout`.
    strategy: Strategy,
    rollout: Rollout,
    #[serde(rename = "providerIDList")]
    provider_ids: Vec<String>,
    #[serde(rename = "providerID")]
    provider_id: String,
    failure_domain: Option<String>,
}

impl Spec {
    /// Whether it leaves its outdated Machines for someone else to delete.
    pub fn rolls_on_delete(&self) -> bool {
        [&self.strategy, &self.rollout.strategy].iter().any(|it| it.r#type == "OnDelete")
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rollout {
    strategy: Strategy,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Strategy {
    r#type: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
    conditions: Conditions,
    /// Where v1beta1 keeps the newer conditions.
    v1beta2: Conditioned,
}

pub struct CapiObjects {
    pub kind: &'static OwnerKind,
    /// In older versions it goes before its Machines do.
    pub owner: Option<Arc<Object>>,
    pub machines: Vec<Arc<Object>>,
}

impl CapiObjects {
    pub fn state(&self) -> Result<Option<GroupState>> {
        let mut members: Vec<_> = self.machines.iter().map(member).try_collect()?;
        let Some(owner) = &self.owner else {
            if members.is_empty() {
                return Ok(None);
            }
            let status = DELETING.into();
            return Ok(Some(GroupState { members, status, deleting: true, ..Default::default() }));
        };
        let (spec, status) = owner.spec_and_status::<Spec, Status>()?;
        let target = spec.replicas.unwrap_or(1);
        // The count has fallen for these already, though the controller has yet to delete them.
        let staying = members.iter().filter(|member| !member.leaving).count();
        let pairs = members.iter_mut().zip(&self.machines);
        let marked = pairs.filter(|(member, machine)| !member.leaving && is_marked(machine));
        marked.take(staying.saturating_sub(target)).for_each(|(member, _)| member.leaving = true);
        // A pool need not have Machines.
        let known: HashSet<_> = members.iter().map(|member| member.id.clone()).collect();
        for id in spec.provider_ids.iter().map(|id| Node::machine_in(id)) {
            if !known.contains(id) {
                // Its list trails its Machines, where it has them.
                let leaving = target == 0 || !self.machines.is_empty() && members.len() >= target;
                let (id, status) = (id.into(), "Listed".into());
                members.push(Member { id, status, leaving, ..Member::default() });
            }
        }
        let [min, max] = bounds(owner)?;
        Ok(Some(GroupState {
            size: Some(Size { target, min: min.unwrap_or_default(), max, step: 1 }),
            members,
            status: status.phase,
            deleting: owner.meta.is_terminating(),
            launches: Launches::of(owner.meta.annotation(FROZEN).is_some(), true),
            ..GroupState::default()
        }))
    }

    pub fn owner(&self) -> Result<Arc<Object>> {
        self.owner.clone().context("the group no longer exists")
    }

    /// A member that a pool only lists has none.
    pub fn machines_of(&self, members: &[Member]) -> Result<Vec<&Arc<Object>>> {
        let by_id = self.machines.iter().map(|machine| Ok((member(machine)?.id, machine)));
        let by_id = by_id.collect::<Result<HashMap<_, _>>>()?;
        Ok(members.iter().filter_map(|member| by_id.get(&member.id).copied()).collect())
    }
}

/// For a name that is too long for a label, Cluster API writes its FNV-1a hash.
pub fn label_value(name: &str) -> String {
    if name.len() <= 63 {
        return name.into();
    }
    let mix = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    let hash = name.bytes().fold(0x811c_9dc5, mix);
    format!("hash_{}_z", URL_SAFE_NO_PAD.encode(hash.to_be_bytes()))
}

pub fn is_marked(machine: &Object) -> bool {
    machine.meta.annotation(DELETE_MARK).is_some()
}

pub fn member(machine: &Arc<Object>) -> Result<Member> {
    let (spec, status) = machine.spec_and_status::<Spec, Status>()?;
    let leaving = machine.meta.is_terminating();
    let up_to_date =
        status.conditions.get("UpToDate").or(status.v1beta2.conditions.get("UpToDate"));
    Ok(Member {
        id: match Node::machine_in(&spec.provider_id) {
            "" => format!("machine/{}", machine.name()),
            id => id.into(),
        },
        zone: spec.failure_domain,
        outdated: up_to_date.map(|condition| condition.status == Truth::False),
        status: if leaving { DELETING.into() } else { status.phase },
        leaving,
        protected: false,
    })
}

/// The autoscaler's minimum and maximum, also while we have put them aside.
pub fn bounds(owner: &Object) -> Result<[Option<usize>; 2]> {
    let saved: BTreeMap<String, String> = noted(owner, FROZEN)?.unwrap_or_default();
    let read = |key: &str| {
        let text = owner.meta.annotation(key).or(saved.get(key).map(String::as_str));
        let number = text.map(str::parse).transpose();
        number.with_context(|| format!("the annotation {key} of {owner} is not a number"))
    };
    Ok([read(MIN)?, read(MAX)?])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_has_the_label_that_cluster_api_gives_it() {
        assert_eq!(label_value(&"machineSetName".repeat(12)), "hash_FR_ghQ_z");
        assert_eq!(label_value(&"a".repeat(63)), "a".repeat(63));
    }
}
