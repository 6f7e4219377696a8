//! What a pod requires of the pods around it.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::{PodAffinityTerm, PodSpec, TopologySpreadConstraint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Expression, Selector, SelectorExt};
use teardown::object::{Labels, Meta};

/// Only what is required: a preference leaves no pod Pending.
#[derive(Default, PartialEq)]
pub struct PeerRules {
    pub affinity: Vec<Term>,
    pub anti_affinity: Vec<Term>,
    pub spread: Vec<Spread>,
}

/// Some pods, and the node label that says what counts as being together with them.
#[derive(PartialEq)]
pub struct Term {
    pub topology_key: String,
    /// Without one it matches no pod.
    pub selector: Option<Selector>,
    pub namespaces: Vec<String>,
    pub namespace_selector: Option<Selector>,
}

#[derive(PartialEq)]
pub struct Spread {
    pub term: Term,
    pub max_skew: usize,
    pub min_domains: usize,
    pub honours_affinity: bool,
    pub honours_taints: bool,
}

impl PeerRules {
    /// None for most pods.
    pub fn of(meta: &Meta, spec: &PodSpec) -> Option<Box<Self>> {
        let terms = |terms: Option<&Vec<PodAffinityTerm>>| {
            terms.into_iter().flatten().map(|term| Term::of(term, meta)).collect()
        };
        let affinity = spec.affinity.as_ref();
        let (near, apart) = (
            affinity.and_then(|it| it.pod_affinity.as_ref()),
            affinity.and_then(|it| it.pod_anti_affinity.as_ref()),
        );
        let spread = spec.topology_spread_constraints.iter().flatten();
        let rules = Self {
            affinity: terms(
                near.and_then(|it| it.required_during_scheduling_ignored_during_execution.as_ref()),
            ),
            anti_affinity: terms(
                apart
                    .and_then(|it| it.required_during_scheduling_ignored_during_execution.as_ref()),
            ),
            spread: spread
                .filter(|it| it.when_unsatisfiable == "DoNotSchedule")
                .map(|it| Spread::of(it, meta))
                .collect(),
        };
        (rules != Self::default()).then(|| rules.into())
    }
}

impl Term {
    /// The API server has merged its `matchLabelKeys` into its selector.
    fn of(term: &PodAffinityTerm, meta: &Meta) -> Self {
        let mut namespaces = term.namespaces.clone().unwrap_or_default();
        if namespaces.is_empty() && term.namespace_selector.is_none() {
            namespaces.extend(meta.namespace.clone());
        }
        Self {
            topology_key: term.topology_key.clone(),
            selector: selector(&term.label_selector),
            namespaces,
            namespace_selector: selector(&term.namespace_selector),
        }
    }

    pub fn matches(&self, pod: &Meta, namespaces: &Namespaces) -> bool {
        let namespace = pod.namespace.as_deref().unwrap_or_default();
        let is_there = self.namespaces.iter().any(|name| name == namespace)
            || self
                .namespace_selector
                .as_ref()
                .is_some_and(|selector| namespaces.matches(selector, namespace));
        is_there && self.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
    }
}

impl Spread {
    fn of(constraint: &TopologySpreadConstraint, meta: &Meta) -> Self {
        let keys = constraint.match_label_keys.iter().flatten();
        let own =
            keys.filter_map(|key| Some(Expression::Equal(key.clone(), meta.label(key)?.into())));
        let mut selector = selector(&constraint.label_selector);
        if let Some(selector) = &mut selector {
            selector.extend(own);
        }
        let (topology_key, namespaces) =
            (constraint.topology_key.clone(), Vec::from_iter(meta.namespace.clone()));
        let count = |number: i32| usize::try_from(number).unwrap_or_default();
        Self {
            term: Term { topology_key, selector, namespaces, namespace_selector: None },
            max_skew: count(constraint.max_skew),
            min_domains: count(constraint.min_domains.unwrap_or(1)),
            honours_affinity: constraint.node_affinity_policy.as_deref() != Some("Ignore"),
            honours_taints: constraint.node_taints_policy.as_deref() == Some("Honor"),
        }
    }
}

pub fn selector(written: &Option<LabelSelector>) -> Option<Selector> {
    written.clone()?.try_into().ok()
}

/// The labels of each namespace.
#[derive(Default)]
pub struct Namespaces(pub HashMap<String, Labels>);

impl Namespaces {
    /// Of one that was not read, only the label with its name is known.
    pub fn matches(&self, selector: &Selector, name: &str) -> bool {
        match self.0.get(name) {
            Some(labels) => selector.matches(labels),
            None => selector.matches(&[("kubernetes.io/metadata.name".into(), name.into())].into()),
        }
    }
}

/// A port that a pod takes on its node.
#[derive(Clone, PartialEq)]
pub struct HostPort {
    number: i32,
    protocol: String,
    /// None for all of the node's.
    address: Option<String>,
}

impl HostPort {
    pub fn all_of(spec: &PodSpec) -> Vec<Self> {
        let sidecars = spec
            .init_containers
            .iter()
            .flatten()
            .filter(|it| it.restart_policy.as_deref() == Some("Always"));
        let ports = spec
            .containers
            .iter()
            .chain(sidecars)
            .flat_map(|container| container.ports.iter().flatten());
        let taken = ports.filter_map(|port| {
            Some(Self {
                number: port.host_port.filter(|number| *number > 0)?,
                protocol: port.protocol.clone().unwrap_or("TCP".into()),
                address: port
                    .host_ip
                    .clone()
                    .filter(|address| !["", "0.0.0.0"].contains(&address.as_str())),
            })
        });
        taken.collect()
    }

    pub fn clashes_with(&self, other: &Self) -> bool {
        (self.number, &self.protocol) == (other.number, &other.protocol)
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}
