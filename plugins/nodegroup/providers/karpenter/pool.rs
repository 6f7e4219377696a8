//! How a NodePool and its NodeClaims read as a group, and the patches that change it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};
use teardown::conditions::{Conditions, Truth};
use teardown::object::Object;

use crate::model::{
    AUTO_MODE, DO_NOT_DISRUPT, GroupState, Headroom, Launches, Member, Node, Resize, Size,
};
use crate::providers::objects::{FROZEN, annotate, noted};

/// Karpenter has no minimum, so only this plugin honours this one.
const MINIMUM: &str = "teardown/min-size";
/// The machines that are being deleted and that `spec.replicas` still counts.
const SHRINKING: &str = "teardown/shrinking";

/// Quantities, which may be numbers or strings. Null stands for no limit.
type Limits = BTreeMap<String, Value>;

#[derive(Default)]
pub struct KarpenterObjects {
    /// It goes before its claims do.
    pub pool: Option<Arc<Object>>,
    pub claims: Vec<Arc<Object>>,
}

impl KarpenterObjects {
    pub fn state(&self) -> Result<Option<GroupState>> {
        let mut members: Vec<_> = self.claims.iter().map(|claim| member(claim)).try_collect()?;
        let Some(object) = &self.pool else {
            // Claims that were orphaned on purpose stay until someone deletes them.
            let deleting = self.claims.iter().all(|claim| !is_orphan(claim));
            let status = if deleting { "Deleting" } else { "its NodePool has gone" }.into();
            let state = GroupState { members, status, deleting, ..GroupState::default() };
            return Ok(if self.claims.is_empty() { None } else { Some(state) });
        };
        let pool = NodePool::of(object)?;
        // They count as staying, even once gone, so that a rerun lowers the size for them.
        members.retain(|member| !pool.shrinking.contains(&member.id));
        for id in &pool.shrinking {
            members.push(Member { id: id.clone(), status: "Deleting".into(), ..Member::default() });
        }
        let deleting = object.meta.is_terminating();
        let status = match pool.replicas {
            _ if deleting => "Deleting",
            Some(_) => "Static",
            None => "Dynamic",
        };
        Ok(Some(GroupState {
            size: pool.size(),
            members,
            status: status.into(),
            deleting,
            launches: match pool.shrinking.is_empty() {
                true => Launches::of(pool.frozen.is_some(), true),
                false => Launches::Shrinking,
            },
            headroom: Headroom::RaisedMaximum,
            ..GroupState::default()
        }))
    }

    /// Whether Karpenter is replacing a node of a static pool, or removing one of its own choice.
    pub fn is_disrupting(&self) -> Result<bool> {
        let Some(state) = self.state()? else { return Ok(false) };
        let Some(size) = state.size else { return Ok(false) };
        let live = self.claims.iter().filter(|claim| !claim.meta.is_terminating());
        let statuses: Vec<ClaimStatus> = live.map(|claim| claim.status()).try_collect()?;
        Ok(state.staying().count() > size.target
            || statuses.iter().any(|status| status.conditions.has("DisruptionReason")))
    }
}

pub fn is_orphan(claim: &Object) -> bool {
    claim.meta.owner_references.is_empty() && !claim.meta.is_terminating()
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClaimStatus {
    #[serde(rename = "providerID")]
    provider_id: String,
    conditions: Conditions,
}

impl ClaimStatus {
    pub fn launch_failure(&self) -> Option<&str> {
        let launched = self.conditions.get("Launched")?;
        let has_failed = launched.status != Truth::True && !launched.message.is_empty();
        if has_failed { Some(&launched.message) } else { None }
    }
}

pub fn member(claim: &Object) -> Result<Member> {
    let (status, leaving) = (claim.status::<ClaimStatus>()?, claim.meta.is_terminating());
    let (id, phase) = match Node::machine_in(&status.provider_id) {
        "" => (format!("nodeclaim/{}", claim.name()), "Launching"),
        machine => (machine.into(), "Launched"),
    };
    Ok(Member {
        id,
        zone: claim.meta.label("topology.kubernetes.io/zone").map(Into::into),
        status: if leaving { "Deleting" } else { phase }.into(),
        leaving,
        protected: claim.meta.annotation(DO_NOT_DISRUPT) == Some("true"),
        outdated: Some(status.conditions.has("Drifted")),
    })
}

pub struct NodePool {
    /// Only a static pool has it.
    pub replicas: Option<usize>,
    limits: Limits,
    min: usize,
    /// What the limits that we zeroed were.
    frozen: Option<Limits>,
    pub shrinking: BTreeSet<String>,
    /// A disruption budget keeps Karpenter from replacing drifted nodes, if only at times.
    pub holds_drift: bool,
    /// One of EKS Auto Mode's own, which nobody else can edit.
    pub is_built_in: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Disruption {
    budgets: Vec<DisruptionBudget>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DisruptionBudget {
    nodes: String,
    reasons: Vec<String>,
}

impl DisruptionBudget {
    fn holds_drift(&self) -> bool {
        ["0", "0%"].contains(&self.nodes.as_str())
            && (self.reasons.is_empty() || self.reasons.iter().any(|reason| reason == "Drifted"))
    }
}

impl NodePool {
    pub fn of(object: &Object) -> Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            replicas: Option<usize>,
            limits: Limits,
            disruption: Disruption,
            template: Value,
        }
        let Spec { replicas, limits, disruption, template } = object.spec()?;
        let is_auto_mode = template["spec"]["nodeClassRef"]["group"] == AUTO_MODE;
        Ok(Self {
            replicas,
            limits,
            holds_drift: disruption.budgets.iter().any(DisruptionBudget::holds_drift),
            is_built_in: object.meta.label("app.kubernetes.io/managed-by") == Some("eks")
                || (is_auto_mode && ["general-purpose", "system"].contains(&object.name())),
            min: noted(object, MINIMUM)?.unwrap_or_default(),
            frozen: noted(object, FROZEN)?,
            shrinking: noted(object, SHRINKING)?.unwrap_or_default(),
        })
    }

    fn size(&self) -> Option<Size> {
        let limit = self.frozen.as_ref().unwrap_or(&self.limits).get("nodes");
        let max = limit.and_then(|limit| limit.to_string().trim_matches('"').parse().ok());
        Some(Size { target: self.replicas?, min: self.min, max, step: 1 })
    }

    /// A static pool may limit only its nodes, which older versions cannot do for the others.
    pub fn freeze(&self) -> Option<Value> {
        let key = if self.replicas.is_some() { "nodes" } else { "cpu" };
        let saved = json!({key: self.limits.get(key)}).to_string();
        let patch =
            json!({"metadata": {"annotations": {FROZEN: saved}}, "spec": {"limits": {key: "0"}}});
        if self.frozen.is_none() { Some(patch) } else { None }
    }

    /// A limit that someone has set since stays.
    pub fn thaw(&self) -> Option<Value> {
        let is_zero =
            |key: &String| self.limits.get(key).is_some_and(|limit| limit == "0" || limit == 0);
        let saved = self.frozen.as_ref()?.iter().filter(|(key, _)| is_zero(key));
        let limits: BTreeMap<_, _> = saved.collect();
        let annotations = json!({FROZEN: null, SHRINKING: null});
        Some(json!({"metadata": {"annotations": annotations}, "spec": {"limits": limits}}))
    }

    /// Keeps Karpenter from replacing the claims between their deletion and [`Self::end_shrinking`].
    pub fn begin_shrinking(&self, machines: &[Member]) -> Value {
        let mut all = self.shrinking.clone();
        all.extend(machines.iter().map(|member| member.id.clone()));
        let mut patch = self.freeze().unwrap_or_default();
        patch["metadata"]["annotations"][SHRINKING] = json!(all).to_string().into();
        patch
    }

    /// One write, so the size falls exactly once.
    pub fn end_shrinking(&self) -> Option<Value> {
        if self.shrinking.is_empty() {
            return None;
        }
        let mut patch = self.thaw()?;
        patch["spec"]["replicas"] = self.replicas?.saturating_sub(self.shrinking.len()).into();
        Some(patch)
    }
}

/// Adds the limits of `resize` to `patch`.
pub fn set_limits(patch: &mut Option<Value>, resize: Resize) {
    if let Some(min) = resize.min {
        annotate(patch, MINIMUM, min);
    }
    if let Some(max) = resize.max {
        patch.get_or_insert_default()["spec"]["limits"]["nodes"] = max.to_string().into();
    }
}
