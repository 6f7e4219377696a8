//! The labels, annotations and taints that an add-on's programs have left on a Node or a Namespace.

use itertools::Itertools;
use k8s_openapi::api::core::v1::{Node, NodeSpec, Taint};
use serde_json::Value;
use teardown::kubectl::Kubectl;
use teardown::object::Object;

use super::{Evidence, finalizers};

#[derive(Clone, Default)]
pub struct Traces {
    pub labels: Vec<String>,
    pub annotations: Vec<String>,
    pub taints: Vec<String>,
    /// Taints that may be its own. The server records only who last wrote the whole list.
    pub doubtful_taints: Vec<String>,
}

impl Traces {
    pub fn on(object: &Object, evidence: &Evidence) -> Self {
        if !may_write(evidence, &object.resource) {
            return Self::default();
        }
        let entries = object.managers().into_iter();
        let entries = entries.filter_map(|it| Some((it.manager?, it.fields_v1?.0))).collect_vec();
        let wrote = |pointer: &str, key: &str| {
            let field = format!("f:{key}");
            let has_it =
                |fields: &Value| fields.pointer(pointer).and_then(|it| it.get(&field)).is_some();
            entries
                .iter()
                .filter(|(_, fields)| has_it(fields))
                .map(|(manager, _)| manager)
                .collect_vec()
        };
        let are_own = |managers: &[&String], key: &str| {
            let is_own = |manager: &&String| {
                evidence.program_behind(manager).is_some()
                    || (evidence.may_be_program(manager) && evidence.owns_key(key))
            };
            !managers.is_empty() && managers.iter().all(is_own) && !is_kubernetes_own(key)
        };
        let own = |place: &str, keys: Vec<&String>| {
            let pointer = format!("/f:metadata/f:{place}");
            keys.into_iter().filter(|key| are_own(&wrote(&pointer, key), key)).cloned().collect()
        };
        let mut traces = Self {
            labels: own("labels", object.meta.labels.keys().collect()),
            annotations: own("annotations", object.meta.annotations.keys().collect()),
            ..Self::default()
        };
        let writers = wrote("/f:spec", "taints");
        for Taint { key, .. } in taints(object) {
            match (are_own(&writers, &key), evidence.owns_key(&key)) {
                (true, true) => traces.taints.push(key),
                (false, false) => {}
                _ => traces.doubtful_taints.push(key),
            }
        }
        traces
    }

    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.annotations.is_empty() && self.taints.is_empty()
    }
}

pub fn may_write(evidence: &Evidence, kind: &teardown::object::Resource) -> bool {
    evidence.edits.cover(kind) || evidence.edits.name_status_of(kind)
}

pub fn untaint<'a>(key: &str, nodes: impl IntoIterator<Item = &'a str>) -> Kubectl {
    Kubectl::new(["taint", "nodes"]).args(nodes).args([format!("{key}-")])
}

pub fn taints(object: &Object) -> Vec<Taint> {
    let spec = object.is::<Node>().then(|| object.spec::<NodeSpec>().ok()).flatten();
    spec.and_then(|spec| spec.taints).unwrap_or_default()
}

/// Whoever wrote such a key, it describes the node or the namespace. Feature discovery has a subdomain to itself.
pub fn is_kubernetes_own(key: &str) -> bool {
    let is_within = |parent| finalizers::is_within(finalizers::domain(key), parent);
    (is_within("kubernetes.io") || is_within("k8s.io"))
        && !is_within("feature.node.kubernetes.io")
        && !is_within("nfd.node.kubernetes.io")
}
