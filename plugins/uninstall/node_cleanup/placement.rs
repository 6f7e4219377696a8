//! Moves a helper between running nowhere and running where it is needed.

use std::collections::BTreeSet;

use anyhow::Result;
use k8s_openapi::api::apps::v1::DaemonSet;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use teardown::object::Object;

use super::helper::{AFFINITY, PARKED, REQUIRED};
use crate::model::cleanup::{HELPER_LABEL, original_of};

/// Where a helper runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Placement {
    Parked,
    /// A DaemonSet's: wherever the original would run, but for these nodes.
    Except(BTreeSet<String>),
    /// A Deployment's, once on each of these nodes.
    On(BTreeSet<String>),
    Replicas(usize),
}

impl Placement {
    /// The merge patch that brings it about. None if `helper` is so placed already.
    pub fn patch_for(&self, helper: &Object) -> Result<Option<Value>> {
        // A term on a field takes one value, as in the DaemonSet controller's own.
        let by_name = |operator, node| json!({"key": "metadata.name", "operator": operator, "values": [node]});
        let original =
            helper.meta.annotation(AFFINITY).and_then(|terms| serde_json::from_str(terms).ok());
        let mut terms: Vec<Value> = original.unwrap_or_default();
        let mut apart = Value::Null;
        let mut spec = match self {
            Self::Parked if helper.is::<DaemonSet>() => {
                json!({"template": {"spec": {"nodeSelector": {PARKED: "true"}}}})
            }
            Self::Parked => json!({"replicas": 0}),
            Self::Replicas(count) => json!({"replicas": count}),
            Self::Except(nodes) => {
                if !nodes.is_empty() {
                    if terms.is_empty() {
                        terms.push(json!({}));
                    }
                    for term in &mut terms {
                        let own = term["matchFields"].as_array().into_iter().flatten().cloned();
                        term["matchFields"] =
                            own.chain(nodes.iter().map(|node| by_name("NotIn", node))).collect();
                    }
                }
                json!({"template": {"spec": {"nodeSelector": {PARKED: null}}}})
            }
            Self::On(nodes) => {
                terms = nodes
                    .iter()
                    .map(|node| json!({"matchFields": [by_name("In", node)]}))
                    .collect();
                let own = json!({"matchLabels": {HELPER_LABEL: original_of(&helper.meta)}});
                apart = json!({REQUIRED: [{"labelSelector": own, "topologyKey": "kubernetes.io/hostname"}]});
                json!({"replicas": nodes.len()})
            }
        };
        if *self != Self::Parked {
            let nodes = if terms.is_empty() {
                Value::Null
            } else {
                json!({REQUIRED: {"nodeSelectorTerms": terms}})
            };
            spec["template"]["spec"]["affinity"] =
                json!({"nodeAffinity": nodes, "podAntiAffinity": apart});
        }
        Ok(if is_applied(&spec, &helper.spec()?) { None } else { Some(json!({"spec": spec})) })
    }
}

fn is_applied(patch: &Value, current: &Value) -> bool {
    let all_applied =
        |fields: &Map<_, _>| fields.iter().all(|(name, value)| is_applied(value, &current[name]));
    patch.as_object().map_or(patch == current, all_applied)
}

/// How many pods a DaemonSet should have. None until its controller has seen its latest change.
pub fn pods_expected(helper: &Object) -> Result<Option<usize>> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Status {
        observed_generation: Option<i64>,
        desired_number_scheduled: usize,
    }
    let status: Status = helper.status()?;
    let is_current = status.observed_generation >= helper.meta.generation;
    Ok(if is_current { Some(status.desired_number_scheduled) } else { None })
}
